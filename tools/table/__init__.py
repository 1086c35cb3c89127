"""Learning the built-in categories. `make table` runs it."""
