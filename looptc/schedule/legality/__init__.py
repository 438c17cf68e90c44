"""What primitives are written with: the draft that they edit, and the checks that refuse them."""
