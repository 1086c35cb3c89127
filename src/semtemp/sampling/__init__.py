"""The sampler, the rules that act before it, and its kernels."""
