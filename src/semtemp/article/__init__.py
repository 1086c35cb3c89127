"""The experiments behind the method."""
