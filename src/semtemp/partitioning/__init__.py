"""Building partitions."""
