"""Questions about a loop program, which change nothing."""
