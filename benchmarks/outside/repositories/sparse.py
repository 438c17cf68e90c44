"""Kernels over compressed and coordinate matrices."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import LONGER, WIDER, sparsity

ROWS, TERMS, COLUMNS = 11 * LONGER, 13 * LONGER, 9 * WIDER
MANY = LONGER * WIDER


def two_patterns(rng):
    (left, left_starts), (right, right_starts) = (
        sparsity(rng, ROWS, TERMS, 30 * MANY),
        sparsity(rng, TERMS, COLUMNS, 25 * MANY),
    )
    return (ROWS, COLUMNS), left, right, left_starts, right_starts


def columns_and_dense(rng):
    return (
        (ROWS, TERMS),
        (TERMS, COLUMNS),
        np.zeros(COLUMNS + 1, int),
        *sparsity(rng, TERMS, ROWS, 30 * MANY),
        rng.normal(size=(TERMS, COLUMNS)).clip(0),
    )


def rows_and_dense(rng):
    return (
        (ROWS, COLUMNS),
        np.zeros(ROWS + 1, int),
        *sparsity(rng, ROWS, TERMS, 30 * MANY),
        rng.normal(size=(TERMS, COLUMNS)).clip(0),
    )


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
            "_match_arrays": lambda rng: tuple(np.sort(rng.integers(20 * MANY, size=(2, 15 * MANY))))
        },
    },
)
