"""Turns a graph and its fused groups into a loop program."""
