"""Symbolic dimensions, what is known of them, and integer index arithmetic."""
