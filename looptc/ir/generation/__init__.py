"""Loop generation: turns a loop tree into `for` and `if` statements."""
