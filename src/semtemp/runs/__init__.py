"""Prompt files, result files and resuming."""
