"""Kernels over compressed and coordinate matrices."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import sparsity


def two_patterns(rng):
    (left, left_starts), (right, right_starts) = sparsity(rng, 11, 13, 30), sparsity(rng, 13, 9, 25)
    return (11, 9), left, right, left_starts, right_starts


def columns_and_dense(rng):
    return (11, 13), (13, 9), np.zeros(10, int), *sparsity(rng, 13, 11, 30), rng.normal(size=(13, 9)).clip(0)


def rows_and_dense(rng):
    return (11, 9), np.zeros(12, int), *sparsity(rng, 11, 13, 30), rng.normal(size=(13, 9)).clip(0)


REPOSITORY = Repository(
    "https://github.com/pydata/sparse",
    "90ecf60e0568fc9616dad44d841ea3e82c825be4",
    {
        "sparse.numba_backend._common": {
            "_csr_csr_count_nnz": two_patterns,
            "_csc_ndarray_count_nnz": columns_and_dense,
            "_csr_ndarray_count_nnz": rows_and_dense,
        },
        "sparse.numba_backend._umath": {
            "_match_arrays": lambda rng: tuple(np.sort(rng.integers(20, size=(2, 15))))
        },
    },
)
