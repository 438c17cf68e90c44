"""Runs other people's functions under `lt.kernel`. Run `python -m benchmarks.outside --help`."""
