"""Python itself: its syntax, its objects and state, and the regions of a function that runs partly in it."""
