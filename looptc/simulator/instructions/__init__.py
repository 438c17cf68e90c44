"""What each instruction of PTX means. A decoder turns one into an action, or refuses it."""
