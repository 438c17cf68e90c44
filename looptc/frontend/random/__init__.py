"""Random numbers: the methods of the real generators, which give their streams bit for bit."""
