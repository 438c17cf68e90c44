"""Measures a compiled call nest by nest, and the limits of this machine."""
