"""Records that fit a schema, and the memory that keeps a run from repeating itself."""
