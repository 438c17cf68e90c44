"""looptc compiles NumPy functions into fused native kernels."""
