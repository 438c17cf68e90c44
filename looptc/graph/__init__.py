"""Tensor operations over symbolic shapes."""
