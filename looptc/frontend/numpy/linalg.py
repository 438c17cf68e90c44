"""Norms, and the products that are not matrix products."""

from __future__ import annotations

from functools import reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.numpy.decompositions import singular_values
from looptc.frontend.numpy.lapack import square_matrices
from looptc.frontend.numpy.namespace import conjugated, inexact, operand, squared_magnitude, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.ufuncs import deliver
from looptc.frontend.tracer.array import new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_axes, as_int
from looptc.frontend.tracer.scalars import concrete_number
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.symbolic.dims import element_count


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array, order = inexact(x), concrete_number(ord)
    axes = as_axes(axis, array.ndim)
    if len(axes) not in (1, 2) and not (axis is None and order is None):
        raise ShapeError(explain(f"a norm is over one axis or two, not {len(axes)}"))
    if order is None or order in ((2,) if len(axes) == 1 else ("fro", "f")):
        return xp.sqrt(xp.sum(squared_magnitude(array), axes, keepdims=keepdims))
    if len(axes) == 1:
        return _vector_norm(array, order, axes, keepdims)
    if order in (2, -2, "nuc"):
        values = singular_values(xp.moveaxis(array, axes, (-2, -1)))
        result = values.sum(axis=-1) if order == "nuc" else _extreme(values, order > 0, (-1,), False)
        return xp.expand_dims(result, axes) if keepdims else result
    if order not in (1, -1, np.inf, -np.inf):
        raise ValueError(explain(f"{order!r} is not the order of a matrix norm"))
    sums = xp.sum(abs(array), axes[abs(order) != 1], keepdims=True)
    return _extreme(sums, order > 0, axes, keepdims)


def _extreme(magnitudes: Any, is_largest: bool, axes: tuple[int, ...], keepdims: Any) -> Any:
    if is_largest:
        return xp.max(magnitudes, axes, keepdims=keepdims, initial=0)
    return xp.min(magnitudes, axes, keepdims=keepdims)


def _vector_norm(array: Any, order: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    if isinstance(order, str):
        raise ValueError(explain(f"{order!r} is not the order of a vector norm"))
    magnitudes = abs(array)
    if order in (np.inf, -np.inf):
        return _extreme(magnitudes, order > 0, axes, keepdims)
    if order == 0:
        return xp.sum((array != 0).astype(magnitudes.dtype), axes, keepdims=keepdims)
    if order == 1:
        return xp.sum(magnitudes, axes, keepdims=keepdims)
    powers = (magnitudes**order).astype(magnitudes.dtype)
    return xp.sum(powers, axes, keepdims=keepdims) ** (1 / magnitudes.dtype.type(order))


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    array, order = inexact(x), concrete_number(ord)
    axes = as_axes(axis, array.ndim)
    if order in (None, 2):
        return xp.sqrt(xp.sum(squared_magnitude(array), axes, keepdims=keepdims))
    return _vector_norm(array, order, axes, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return xp.dot(conjugated(operand(a)).flatten(), operand(b).flatten())


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: Any = -1, keepdims: Any = False) -> Any:
    left, right = (xp.moveaxis(x, axis, -1) for x in (conjugated(operand(x1)), operand(x2)))
    result = (left[..., None, :] @ right[..., None])[..., 0, 0][()]
    return deliver(as_array(xp.expand_dims(result, axis) if keepdims else result), out)


def _matrix_times_vector(x1: Any, x2: Any, /, out: Any = None) -> Any:
    matrix, vector = _of_ranks(x1, 2, x2, 1)
    return deliver((matrix @ vector[..., None])[..., 0], out)


def _vector_times_matrix(x1: Any, x2: Any, /, out: Any = None) -> Any:
    vector, matrix = _of_ranks(x1, 1, x2, 2)
    return deliver((conjugated(vector)[..., None, :] @ matrix)[..., 0, :], out)


def _of_ranks(x1: Any, first: int, x2: Any, second: int) -> tuple[Any, Any]:
    left, right = operand(x1), operand(x2)
    if left.ndim < first or right.ndim < second:
        raise ShapeError(explain(f"the operands need at least {first} and {second} axes"))
    return left, right


if hasattr(np, "matvec"):  # NumPy 2.2 added them.
    implements(np.matvec)(_matrix_times_vector)
    implements(np.vecmat)(_vector_times_matrix)


@implements(np.linalg.outer)
def vector_outer(x1: Any, x2: Any, /) -> Any:
    if xp.ndim(x1) != 1 or xp.ndim(x2) != 1:
        raise ShapeError(explain("np.linalg.outer takes two vectors"))
    return xp.outer(x1, x2)


@implements(np.linalg.tensordot)
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return xp.tensordot(x1, x2, axes)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    """np.einsum chooses the order of the products."""
    factors = [operand(array) for array in arrays]
    if len(factors) == 2:
        return xp.dot(*factors, out=out)
    dtypes = {factor.dtype for factor in factors}
    if len(dtypes) > 1 and sum(factor.dtype.kind in "biu" for factor in factors) > 1:
        cause = "in np.linalg.multi_dot of mixed types, the order decides which integer products overflow"
        raise NoGraphForm(explain(cause, "Convert the matrices to one type with `.astype`."))
    labels = [[k, k + 1] for k in range(len(factors))]
    ends = [0, len(factors)]
    for end in (0, -1) if len(factors) > 2 else ():
        if factors[end].ndim == 1:
            ends.remove(labels[end].pop(end))
    if len(factors) < 2 or any(x.ndim != len(axes) for x, axes in zip(factors, labels, strict=True)):
        raise np.linalg.LinAlgError(explain("np.linalg.multi_dot takes matrices, or vectors at the ends"))
    if not all(current().shapes.presume(a.dims[-1], "==", b.dims[0]) for a, b in pairwise(factors)):
        raise ShapeError(explain("the matrices of np.linalg.multi_dot cannot be multiplied"))
    return xp.einsum(*chain.from_iterable(zip(factors, labels, strict=True)), ends, out=out)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    left, right = operand(a), operand(b)
    rank = max(left.ndim, right.ndim)
    left, right = (x[(None,) * (rank - x.ndim)] for x in (left, right))
    product = left[(slice(None), None) * rank] * right[(None, slice(None)) * rank]
    shape = tuple(element_count(pair) for pair in zip(left.dims, right.dims, strict=True))
    return new_result(current().builder.reshape(as_array(product).node, shape), left, right)


@implements(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    left, right = xp.moveaxis(operand(a), axisa, -1), xp.moveaxis(operand(b), axisb, -1)
    if not all(current().shapes.presume(x.dims[-1], "==", 3) for x in (left, right)):
        advice = "For vectors in the plane, write `a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]`."
        error = NoGraphForm if {left.shape[-1], right.shape[-1]} <= {2, 3} else ShapeError
        raise error(explain("a cross product needs vectors of 3 elements", advice))
    parts = [left[..., j] * right[..., k] - left[..., k] * right[..., j] for j, k in ((1, 2), (2, 0), (0, 1))]
    return xp.moveaxis(xp.stack(parts, -1), -1, axisc)


@implements(np.linalg.cross)
def cross_along(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return cross(x1, x2, axis=axis)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    matrix, exponent = square_matrices(a), as_int(n)
    if exponent < 0:
        matrix, exponent = call(np.linalg.inv, matrix), -exponent
    if exponent == 0:
        return xp.full(matrix.shape, xp.eye(matrix.shape[-1], dtype=matrix.dtype))
    squares = [matrix]
    while len(squares) < exponent.bit_length():
        squares.append(squares[-1] @ squares[-1])
    return reduce(xp.matmul, (square for bit, square in enumerate(squares) if exponent >> bit & 1))
