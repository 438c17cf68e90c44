"""Linear systems, inverses, determinants and Cholesky factors. Small real matrices get code of their own."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import SlogdetResult

from looptc.errors import ShapeError, explain
from looptc.frontend.numpy.lapack import lapack, real_type, square_matrices, widened
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.small_matrices import is_small, listed, reshaped, settle
from looptc.frontend.routines import factorisations
from looptc.frontend.tracer.array import new_result
from looptc.frontend.tracer.broadcasting import broadcast_shape, shapes_agree, stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_axes, as_int
from looptc.frontend.tracer.traced import call
from looptc.graph.dtypes import FLOAT64

_SINGULAR, _INDEFINITE = "Singular matrix", "Matrix is not positive definite"


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    dtype, left, right = widened(square_matrices(a), operand(b))
    is_vector = right.ndim == 1
    right = right[:, None] if is_vector else right
    if right.ndim < 2 or not shapes_agree(left.dims[-1:], right.dims[-2:-1]):
        shapes = " and ".join(current().shapes.show_shape(operand(x).dims) for x in (a, b))
        raise ShapeError(explain(f"the shapes {shapes} are not those of a system of equations"))
    batch = broadcast_shape(left.dims[:-2], right.dims[:-2])
    x = _solved(*(new_result(stretch(y.node, (*batch, *y.dims[-2:])), y) for y in (left, right)))
    return (x[..., 0] if is_vector else x).astype(dtype)


def _solved(a: Any, b: Any) -> Any:
    def in_lapack(a: Any, b: Any, is_rare: bool = False) -> list[Any]:
        core = b.dims[-2:]
        return lapack("solve", [a, b], [(core, a.dtype)], a.dims[:-2], core, _SINGULAR, is_rare=is_rare)

    if not is_small(b):
        return in_lapack(a, b)[0]
    left, right = listed(a), listed(b)
    x, shares = factorisations.solve(left, right)
    settle([x], shares, lambda k: in_lapack(left[k], right[k], is_rare=True), _SINGULAR)
    return reshaped(x, b.dims, a, b)


@implements(np.linalg.inv)
def inverse(a: Any) -> Any:
    dtype, array = widened(square_matrices(a))
    if is_small(array):
        identity = new_result(stretch(xp.eye(array.shape[-1]).node, array.dims))
        return _solved(array, identity).astype(dtype)
    return inverse_in_lapack(array, _SINGULAR).astype(dtype)


def inverse_in_lapack(array: Any, failure: str = "") -> Any:
    """With no `failure`, that of a singular matrix is NaN."""
    batch, core = array.dims[:-2], array.dims[-2:]
    return lapack("inv", [array], [(core, array.dtype)], batch, core[:1], failure)[0]


def _from_pivots(name: str, a: Any, formula: Callable[[Any], list[Any]]) -> list[Any]:
    """The results of `det` or `slogdet`."""
    dtype, array = widened(square_matrices(a))
    kinds = [array.dtype, FLOAT64] if name == "slogdet" else [array.dtype]

    def in_lapack(x: Any, is_rare: bool = False) -> list[Any]:
        return lapack(name, [x], [((), kind) for kind in kinds], x.dims[:-2], x.dims[-1:], is_rare=is_rare)

    if is_small(array):
        flat = listed(array)
        pivots, shares = factorisations.pivots(flat)
        results = formula(pivots)
        # A product may leave the range of floats on the way.
        is_in_range = xp.isfinite(results[-1]) & (results[0] != 0)
        settle(results, xp.where(is_in_range, shares, 0), lambda k: in_lapack(flat[k], is_rare=True))
        results = [reshaped(result, array.dims[:-2], array) for result in results]
    else:
        results = in_lapack(array)
    return [result.astype(kind) for result, kind in zip(results, (dtype, real_type(dtype)), strict=False)]


@implements(np.linalg.det)
def determinant(a: Any) -> Any:
    return _from_pivots("det", a, lambda pivots: [pivots.prod(axis=-1) + 0.0])[0]


@implements(np.linalg.slogdet)
def signed_log_determinant(a: Any) -> Any:
    def formula(pivots: Any) -> list[Any]:
        return [xp.sign(pivots).prod(axis=-1) + 0.0, xp.log(abs(pivots)).sum(axis=-1)]

    return SlogdetResult(*_from_pivots("slogdet", a, formula))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    (dtype, array), is_upper = widened(square_matrices(a)), bool(upper)

    def in_lapack(x: Any, name: str, is_rare: bool = False) -> list[Any]:
        core = x.dims[-2:]
        return lapack(name, [x], [(core, x.dtype)], x.dims[:-2], core[:1], _INDEFINITE, is_rare=is_rare)

    name = "cholesky_up" if is_upper else "cholesky_lo"
    if not is_small(array):
        return in_lapack(array, name)[0].astype(dtype)
    flat = listed(array)
    factors, shares = factorisations.cholesky(flat.mT if is_upper else flat)
    factors = factors.mT if is_upper else factors
    settle([factors], shares, lambda k: in_lapack(flat[k], name, is_rare=True), _INDEFINITE)
    return reshaped(factors, array.dims, array).astype(dtype)


@implements(np.linalg.tensorsolve)
def tensor_solve(a: Any, b: Any, axes: Any = None) -> Any:
    left, right = operand(a), operand(b)
    if axes is not None:
        moved = as_axes(axes, left.ndim)
        left = xp.moveaxis(left, moved, range(left.ndim - len(moved), left.ndim))
    shape = left.shape[right.ndim - left.ndim :]
    side = prod(shape)
    if left.size != side * side:
        cause = "Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])"
        raise LinAlgError(explain(cause))
    return call(np.linalg.solve, left.flatten().reshape(side, side), right.flatten()).reshape(shape)


@implements(np.linalg.tensorinv)
def tensor_inverse(a: Any, ind: Any = 2) -> Any:
    array, rank = operand(a), as_int(ind)
    if rank <= 0:
        raise ValueError(explain("Invalid ind argument."))
    first, last = array.shape[:rank], array.shape[rank:]
    return call(np.linalg.inv, array.flatten().reshape(prod(last), -1)).reshape((*last, *first))
