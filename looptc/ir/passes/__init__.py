"""Functions from a loop program to a loop program."""
