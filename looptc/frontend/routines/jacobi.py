"""Jacobi's methods for the eigenvalues and the singular values of a batch of small matrices.

Every matrix gets the same sweeps of plane rotations and nothing branches, so each may have a vector lane.
The values are in no order, and whether they have converged is given beside them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.frontend.routines.factorisations import unit_scale
from looptc.frontend.tracer.routines import routine

_EPSILON = 2.0**-52
# The rounding of a product of two rows, as a share of their lengths.
_ORTHOGONAL = 8 * _EPSILON
# In a scaled matrix, the square of anything larger is a normal number.
_NEGLIGIBLE = 2.0**-500


@routine
def _rotation(first: Any, last: Any, off: Any) -> tuple[Any, Any]:
    """The tangent and the cosine of the least turn that makes `[[first, off], [off, last]]` diagonal."""
    # Rotating by less would change nothing, and lead to subnormal numbers, which are slow.
    is_idle = abs(off) <= _EPSILON**2 * (abs(first) + abs(last)) + _NEGLIGIBLE
    gap, twice = np.where(is_idle, 1, last - first), np.where(is_idle, 0, 2 * off)
    tangent = twice / (gap + np.copysign(np.sqrt(gap * gap + twice * twice), gap))
    return tangent, 1 / np.sqrt(1 + tangent * tangent)


@routine
def _turned(x: Any, y: Any, tangent: Any, cosine: Any) -> tuple[Any, Any]:
    return cosine * (x - tangent * y), cosine * (y + tangent * x)


@routine
def eigenvalues(a: Any, sweeps: int) -> tuple[Any, Any]:
    """Of the symmetric matrices that have these lower triangles."""
    count, n, _ = a.shape
    values, converged = np.empty((count, n)), np.empty(count)
    for matrix in range(count):
        rows = np.where(np.tri(n, dtype=bool), a[matrix], a[matrix].T)
        scale = unit_scale(largest := np.abs(rows).max())
        rows *= scale
        for _ in range(sweeps):
            for p in range(n):
                for q in range(p + 1, n):
                    first, last, off = rows[p, p], rows[q, q], rows[p, q]
                    tangent, cosine = _rotation(first, last, off)
                    for k in range(n):
                        x, y = _turned(rows[k, p], rows[k, q], tangent, cosine)
                        rows[k, p], rows[p, k], rows[k, q], rows[q, k] = x, x, y, y
                    rows[p, p], rows[q, q] = first - tangent * off, last + tangent * off
                    rows[p, q], rows[q, p] = 0, 0
        is_done: Any = np.float64(np.isfinite(largest))
        for p in range(n):
            values[matrix, p] = rows[p, p] / scale
            for q in range(p + 1, n):
                is_done *= abs(rows[p, q]) <= _EPSILON * (abs(rows[p, p]) + abs(rows[q, q])) + _NEGLIGIBLE
        converged[matrix] = is_done
    return values, converged


@routine
def orthogonalised(a: Any, length: int, sweeps: int) -> tuple[Any, Any, Any]:
    """Rotates pairs of rows until their first `length` columns are orthogonal, and makes those unit vectors.

    The singular values are the lengths that they had. An identity beside them collects the rotations.
    """
    count, n, width = a.shape
    turned, values, converged = np.empty((count, n, width)), np.empty((count, n)), np.empty(count)
    for matrix in range(count):
        scale = unit_scale(largest := np.abs(a[matrix, :, :length]).max())
        rows = a[matrix] * np.where(np.arange(width) < length, scale, 1)
        for _ in range(sweeps):
            for p in range(n):
                for q in range(p + 1, n):
                    tangent, cosine = _rotation(*_products(rows[p, :length], rows[q, :length]))
                    for k in range(width):
                        rows[p, k], rows[q, k] = _turned(rows[p, k], rows[q, k], tangent, cosine)
        is_done: Any = np.float64(np.isfinite(largest))
        for p in range(n):
            for q in range(p + 1, n):
                first, last, off = _products(rows[p, :length], rows[q, :length])
                is_done *= abs(off) <= _ORTHOGONAL * (np.sqrt(first * last) + _ORTHOGONAL)
            size = np.sqrt((rows[p, :length] ** 2).sum())
            values[matrix, p] = size / scale
            for k in range(width):
                turned[matrix, p, k] = rows[p, k] / np.where((k < length) & (size != 0), size, 1)
        converged[matrix] = is_done
    return turned, values, converged


def _products(x: Any, y: Any) -> tuple[Any, Any, Any]:
    return (x * x).sum(), (y * y).sum(), (x * y).sum()
