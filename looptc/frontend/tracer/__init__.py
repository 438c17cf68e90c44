"""Traced values, and the state of the trace that they belong to."""
