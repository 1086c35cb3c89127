"""Plumbing that knows nothing of language models."""
