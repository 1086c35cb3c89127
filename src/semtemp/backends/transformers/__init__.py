"""Models that transformers can load."""
