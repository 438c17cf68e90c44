"""Reverse-mode differentiation of recorded statements. `recording.py` is the way in."""
