"""Random inputs that several repositories need."""

import numpy as np


def walk(rng, *shape):
    """Random walks along the first axis, which stay positive as prices do."""
    return 100 * np.exp(0.02 * rng.normal(size=shape).cumsum(axis=0))


def with_gaps(rng, array):
    return np.where(rng.random(array.shape) < 0.1, np.nan, array)


def distributions(rng, *shape):
    """The last axis sums to 1."""
    return rng.dirichlet(np.ones(shape[-1]), shape[:-1])


def distinct(rng, count, below):
    """Sorted, like the indices of a sparse vector."""
    return np.sort(rng.choice(below, count, replace=False))


def sparsity(rng, rows, columns, count):
    """The `indices` and `indptr` of a matrix with compressed rows and `count` elements."""
    row, indices = np.divmod(distinct(rng, count, rows * columns), columns)
    return indices, np.searchsorted(row, np.arange(rows + 1))
