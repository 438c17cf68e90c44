"""Decides which values are stored and which loops are shared."""
