"""Traces Python functions into tensor graphs."""
