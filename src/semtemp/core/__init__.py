"""The formula in NumPy, and what it is stated in: partitions, vocabularies, prompts and settings."""
