"""The evidence for records and for varied names."""
