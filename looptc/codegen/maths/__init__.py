"""Inline vector maths functions, shared by all back ends."""
