"""Index expressions (`lt.compute`), and the symbolic arrays that stand for them outside a trace."""
