"""Schedule blocks under loops, modelled in isl."""
