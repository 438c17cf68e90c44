"""Checked loop transformations, and the automatic scheduler that uses them."""
