"""NumPy's functions, ufuncs and indexing as graph nodes, with a file for each topic."""
