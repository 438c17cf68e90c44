"""Lists, deques, dicts and sets in native memory, for the loops and branches that change them."""
