"""The numba kernels that run on a Forest."""
