"""Factorisations of a batch of small matrices. Nothing branches, so each matrix may have a vector lane.

Each also gives its pivots' smallest share of what they were computed from. Where that is near 0, rounding
decides whether the matrix counts as singular.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.frontend.tracer.routines import routine


@routine
def _eliminate(rows: Any) -> tuple[Any, Any]:
    """Gaussian elimination with partial pivoting, in place. Gives the permutation's sign, and the share."""
    n, width = rows.shape
    sign: Any = np.float64(1)
    share = sign
    sizes = np.abs(rows[:, :n]).max(axis=0)
    for k in range(n):
        for i in range(k + 1, n):
            is_larger = abs(rows[i, k]) > abs(rows[k, k])
            sign = np.where(is_larger, -sign, sign)[()]
            for j in range(k, width):
                upper, lower = rows[k, j], rows[i, j]
                rows[k, j], rows[i, j] = np.where(is_larger, lower, upper), np.where(is_larger, upper, lower)
        pivot = rows[k, k]
        share = np.minimum(share, np.where(pivot == 0, 0, abs(pivot) / sizes[k]))
        for i in range(k + 1, n):
            factor = np.where(pivot == 0, 0, rows[i, k] / pivot)
            for j in range(k + 1, width):
                rows[i, j] -= factor * rows[k, j]
    return sign, share


@routine
def solve(a: Any, b: Any) -> tuple[Any, Any]:
    count, n, columns = b.shape
    x, shares = np.empty((count, n, columns)), np.empty(count)
    for matrix in range(count):
        rows = np.empty((n, n + columns))
        rows[:, :n], rows[:, n:] = a[matrix], b[matrix]
        shares[matrix] = _eliminate(rows)[1]
        for back in range(n):
            k = n - 1 - back
            for j in range(n, n + columns):
                rows[k, j] /= rows[k, k]
                for i in range(k):
                    rows[i, j] -= rows[i, k] * rows[k, j]
        x[matrix] = rows[:, n:]
    return x, shares


@routine
def pivots(a: Any) -> tuple[Any, Any]:
    """Their product is the determinant."""
    count, n, _ = a.shape
    found, shares = np.empty((count, n)), np.empty(count)
    for matrix in range(count):
        rows = np.empty((n, n))
        rows[...] = a[matrix]
        sign, shares[matrix] = _eliminate(rows)
        rows[0, 0] *= sign
        for k in range(n):
            found[matrix, k] = rows[k, k]
    return found, shares


@routine
def cholesky(a: Any) -> tuple[Any, Any]:
    """The lower factor, from the lower triangle. The share is 0 if the matrix is not positive definite."""
    count, n, _ = a.shape
    factors, shares = np.empty((count, n, n)), np.empty(count)
    for matrix in range(count):
        rows = np.empty((n, n))
        share: Any = np.float64(1)
        rows[...] = a[matrix]
        for k in range(n):
            pivot = rows[k, k]
            share = np.where(pivot <= 0, 0, np.minimum(share, pivot / a[matrix, k, k]))[()]
            rows[k, k] = np.sqrt(pivot)
            for i in range(k + 1, n):
                rows[i, k] /= rows[k, k]
                rows[k, i] = 0
                for j in range(k + 1, i + 1):
                    rows[i, j] -= rows[i, k] * rows[j, k]
        factors[matrix], shares[matrix] = rows, share
    return factors, shares


@routine
def unit_scale(largest: Any) -> Any:
    """A power of two, which scales exactly. It brings `largest` near 1, so that squares stay in range."""
    return np.ldexp(1.0, np.clip(-np.frexp(largest)[1], -1000, 1000))


@routine
def reflectors(a: Any) -> tuple[Any, Any, Any]:
    """Householder's QR in LAPACK's form: R with each reflector below its diagonal, and their factors.

    Where the share is near 0, rounding decides the sign of a row of R.
    """
    count, m, n = a.shape
    packed, factors, shares = np.empty((count, m, n)), np.empty((count, min(m, n))), np.empty(count)
    for matrix in range(count):
        scales = unit_scale(np.abs(a[matrix]).max(axis=0))
        rows = a[matrix] * scales
        share: Any = np.float64(np.isfinite(rows).all())
        for k in range(min(m, n)):
            top, below = rows[k, k], np.float64(0)
            for i in range(k + 1, m):
                below += rows[i, k] * rows[i, k]
            share = np.minimum(share, np.minimum(abs(top), np.where(k + 1 < m, np.sqrt(below), 1)))
            diagonal = np.where(below == 0, top, -np.copysign(np.sqrt(top * top + below), top))
            factor = np.where(below == 0, 0, (diagonal - top) / diagonal)
            rows[k, k], factors[matrix, k] = diagonal, factor
            for i in range(k + 1, m):
                rows[i, k] /= np.where(below == 0, 1, top - diagonal)
            for j in range(k + 1, n):
                _reflect(rows, j, rows, k, factor)
        packed[matrix], shares[matrix] = rows / np.where(np.tri(m, n, -1, dtype=bool), 1, scales), share
    return packed, factors, shares


@routine
def orthogonal_factor(packed: Any, factors: Any, columns: Any) -> Any:
    """The first columns of the product of the reflectors."""
    (count, m, _), steps = packed.shape, factors.shape[1]
    q = np.empty((count, m, columns))
    for matrix in range(count):
        rows = np.eye(m, columns)
        for back in range(steps):
            k = steps - 1 - back
            for j in range(k, columns):
                _reflect(rows, j, packed[matrix], k, factors[matrix, k])
        q[matrix] = rows
    return q


@routine
def _reflect(rows: Any, j: int, packed: Any, k: int, factor: Any) -> None:
    """Applies reflector `k`, whose first element is a 1 that is not stored, to column `j`."""
    along = rows[k, j]
    for i in range(k + 1, len(rows)):
        along += packed[i, k] * rows[i, j]
    rows[k, j] -= factor * along
    for i in range(k + 1, len(rows)):
        rows[i, j] -= factor * along * packed[i, k]
