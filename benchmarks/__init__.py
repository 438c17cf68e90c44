"""Times looptc beside NumPy, JAX, PyTorch and Numba. Run `python -m benchmarks --help`."""
