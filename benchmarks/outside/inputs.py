"""Random inputs that several repositories need."""

import os
from pkgutil import resolve_name

import numpy as np

# The inputs of loops are small enough for a quick comparison, unless they are to be timed.
GROWTH_VARIABLE = "OUTSIDE_GROWTH"
# What multiplies each side of a table, and the length of a series.
WIDER = int(os.environ.get(GROWTH_VARIABLE, 1))
LONGER = WIDER**2


def new(name, /, *args, **kwargs):
    """An object of the clone's class `module:Class`."""
    return resolve_name(name)(*args, **kwargs)


def after(instance, method, /, *args, **kwargs):
    """The object, once it has had that call."""
    getattr(instance, method)(*args, **kwargs)
    return instance


def blobs(rng, rows, columns, classes=3):
    """Points around one centre for each class, and their labels."""
    labels = rng.permutation(rows) % classes
    return rng.normal(size=(rows, columns)) + 2 * np.eye(classes, columns)[labels], labels


def regression(rng, rows=500, columns=12):
    features = rng.normal(size=(rows, columns))
    return features, features @ rng.normal(size=columns) + rng.normal(size=rows)


def covariance(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T / size + np.eye(size)


def stable(rng, size):
    """A matrix whose powers tend to zero."""
    return rng.normal(size=(size, size)) / (2 * size**0.5)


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
