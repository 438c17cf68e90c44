"""A module for each public repository, which defines `REPOSITORY`. None holds that repository's code."""
