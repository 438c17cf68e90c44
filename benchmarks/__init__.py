"""Times looptc beside NumPy, JAX and PyTorch. Run `python -m benchmarks --help`."""
