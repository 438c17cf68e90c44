"""Library routines in plain Python. See `tracer/routines.py`."""
