"""Ways to see what a sampler does: one step explained, and sweeps."""
