"""Runs other people's functions under `lt.jit`. Run `python -m benchmarks.outside --help`."""
