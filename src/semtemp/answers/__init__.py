"""Whole answers: drawing candidates, grouping them by meaning, and choosing among them."""
