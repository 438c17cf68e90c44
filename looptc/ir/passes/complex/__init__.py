"""Complex numbers as pairs of reals. Nothing after `split` sees a complex type."""
