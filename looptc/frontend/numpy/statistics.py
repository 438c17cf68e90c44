"""Means, variances and the other statistics that are sums."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.boolean_masks import are_selected_vectors
from looptc.frontend.numpy.elementwise import astype
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import conjugated, is_empty, operand, squared_magnitude, xp
from looptc.frontend.numpy.reductions import reduced_axes, total
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.ufuncs import apply, deliver
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_axes, as_int, size_as
from looptc.graph.dtypes import BOOL, FLOAT64, INT64
from looptc.graph.nodes import DType
from looptc.symbolic.dims import element_count


def count_of(array: Tracer, axis: Any, keepdims: Any, where: Any) -> Any:
    """How many elements go into each result: an int if that is sure, and otherwise an int64 array."""
    if where is not True:
        return total(xp.broadcast_to(astype(where, BOOL), array.shape), axis, keepdims=keepdims)
    count = element_count(array.dims[k] for k in reduced_axes(array, axis))
    return count if isinstance(count, int) else size_as(count, INT64)


def divided(summed: Any, count: Any) -> Tracer:
    """The quotient in the type of the sum. float16 cannot hold a count."""
    dtype = np.finfo(np.result_type(summed.dtype, np.float32)).dtype if summed.dtype.kind in "fc" else FLOAT64
    divisor = size_as(count, dtype) if type(count) is int else astype(count, dtype)
    return astype(apply(np.divide, summed, divisor), summed.dtype)


def degrees_of_freedom(count: Any, ddof: Any, correction: Any) -> Any:
    if correction is not None and not (type(ddof) is int and ddof == 0):
        raise ValueError(explain("ddof and correction are two names for one parameter", "Give one of them."))
    lost = ddof if correction is None else correction
    if type(lost) is int and (lost == 0 or type(count) is int):
        return max(count - lost, 0) if lost else count
    return apply(np.maximum, apply(np.subtract, as_array(count), lost), 0)


def _sum_type(array: Tracer, dtype: Any) -> DType | None:
    return FLOAT64 if dtype is None and array.dtype.kind in "biu" else dtype


def _like(out: Any) -> Any:
    """NumPy leaves the sum in `out` before it divides, so the sum takes that type."""
    return None if out is None else xp.empty_like(out)


@implements(np.mean, np.ndarray.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Tracer:
    array = as_array(a)
    is_half = dtype is None and array.dtype == np.float16
    working = np.float32 if is_half else _sum_type(array, dtype)
    summed = total(array, axis, working, _like(out), keepdims, where=where)
    result = divided(summed, count_of(array, axis, keepdims, where))
    return deliver(astype(result, array.dtype) if is_half and out is None else result, out, "unsafe")


@implements(np.var, np.ndarray.var)
def variance(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Tracer:
    array = as_array(a)
    dtype = _sum_type(array, dtype)
    if mean is None:
        summed = total(array, axis, dtype, keepdims=True, where=where)
        mean = divided(summed, count_of(array, axis, True, where))
    centred = apply(np.subtract, array, mean)
    squares = total(squared_magnitude(centred), axis, dtype, _like(out), keepdims, where=where)
    freedom = degrees_of_freedom(count_of(array, axis, keepdims, where), ddof, correction)
    return deliver(divided(squares, freedom), out, "unsafe")


def square_root_of(squared: Callable[..., Tracer]) -> Callable[..., Tracer]:
    """The standard deviation that goes with a variance, whose parameters it takes."""

    @wraps(squared)
    def deviation(
        a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **kwargs: Any
    ) -> Tracer:
        result = squared(a, axis, dtype, out, *args, **kwargs)
        # The root has the variance's own type, which for an array must be able to hold it.
        if result.is_scalar:
            return astype(apply(np.sqrt, result), result.dtype)
        return as_array(xp.sqrt(result, out=result if out is None else out))

    return deviation


implements(np.std, np.ndarray.std)(square_root_of(variance))


@implements(np.ptp)
def peak_to_peak(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return xp.subtract(xp.max(a, axis, keepdims=keepdims), xp.min(a, axis, keepdims=keepdims), out=out)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    array = operand(a)
    if weights is None:
        result = xp.mean(array, axis, keepdims=keepdims)
        if not returned:
            return result
        scale = astype(count_of(array, axis, keepdims, True), result.dtype)
    else:
        weights = _aligned_weights(array, operand(weights), axis)
        dtype = np.result_type(array.dtype, weights.dtype, *[FLOAT64] * (array.dtype.kind in "biu"))
        scale = xp.sum(weights, axis, dtype, keepdims=keepdims)
        fail_where(xp.equal(scale, 0), ZeroDivisionError, "the weights sum to zero")
        result = xp.sum(xp.multiply(array, weights, dtype=dtype), axis, keepdims=keepdims) / scale
    return (result, xp.full(result.shape, scale)[()]) if returned else result


def _aligned_weights(array: Any, weights: Any, axis: Any) -> Any:
    if are_selected_vectors(array, weights):
        return weights
    shapes, axes = current().shapes, as_axes(axis, array.ndim)
    for covered in (tuple(range(array.ndim)), axes):
        if weights.ndim == len(covered) and weights.shape == tuple(array.shape[k] for k in covered):
            ordered = weights.transpose(sorted(range(len(covered)), key=covered.__getitem__))
            return xp.expand_dims(ordered, [k for k in range(array.ndim) if k not in covered])
    cause = f"weights of shape {shapes.show_shape(weights.dims)} do not fit {shapes.show_shape(array.dims)}"
    error = TraceError if axis is None else ShapeError
    raise error(explain(cause, "They need the shape of the array, or of the axes that `axis` gives."))


@implements(np.cov)
def covariance(
    m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None, *, dtype: Any = None
) -> Any:
    given = [operand(m), *([] if y is None else [operand(y)])]
    if any(array.ndim > 2 for array in given):
        raise ShapeError(explain("np.cov takes vectors and matrices"))
    dtype = np.result_type(*(array.dtype for array in given), FLOAT64) if dtype is None else dtype
    rows = [xp.atleast_2d(array.astype(dtype)) for array in given]
    if not rowvar:
        # A second operand of one row stays a row. Whether the first does depends on NumPy's version.
        keeps_row = given[0].ndim < 2 or (rows[0].shape[0] == 1 and _keeps_single_row())
        rows = [rows[0] if keeps_row else rows[0].T, *(x if x.shape[0] == 1 else x.T for x in rows[1:])]
    if is_empty(rows[0].shape[0]):
        return xp.zeros((0, 0))
    samples = xp.concatenate(rows)
    centred = samples - samples.mean(axis=1, keepdims=True)
    lost = int(not bias) if ddof is None else as_int(ddof)
    freedom = xp.maximum(samples.shape[1] - lost, 0)
    products = centred @ conjugated(centred).T
    products *= xp.divide(1, freedom)
    return products.squeeze()


def _keeps_single_row() -> bool:
    return not np.cov(np.ones((1, 2)), rowvar=False, bias=True).ndim


@implements(np.corrcoef)
def correlation(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    matrix = covariance(x, y, rowvar, dtype=dtype)
    if not matrix.ndim:
        return matrix / matrix
    deviation = xp.sqrt(xp.diagonal(matrix).real)
    result = matrix / deviation[:, None] / deviation
    if result.dtype.kind == "c":
        return xp.clip(result.real, -1, 1) + 1j * xp.clip(result.imag, -1, 1)
    return xp.clip(result, -1, 1)
