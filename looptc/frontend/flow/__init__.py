"""Compiled loops and branches, and the values that pass through them."""
