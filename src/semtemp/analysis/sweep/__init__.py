"""Sweeps: drawing samples under many settings, measuring them, and choosing the best."""
