"""Random draws as inline code, on the state of NumPy's and the standard library's own generators."""
