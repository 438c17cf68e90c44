"""Functions that make arrays. What can be computed from the index is never stored as a constant."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.numpy.assignment import assigned_node, fitted
from looptc.frontend.numpy.elementwise import astype, in_c_order, where
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.joining import stack
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import at_least, moveaxis
from looptc.frontend.numpy.ufuncs import apply
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.broadcasting import broadcast_shape, stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_dim,
    as_dtype,
    as_operand,
    as_shape,
    float_type,
    for_unsafe_cast,
    has_traced,
    is_weak,
    node_of_type,
    positions,
    require_c_order,
    result_type,
    size_as,
)
from looptc.frontend.tracer.scalars import concrete_number
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import DType, Literal
from looptc.symbolic.dims import floor_divide


@implements(np.full, folds=False)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Tracer:
    require_c_order(order)
    dtype = as_array(fill_value).dtype if dtype is None else as_dtype(dtype)
    return new_array(fitted(assigned_node(for_unsafe_cast(fill_value), dtype), as_shape(shape)))


@implements(np.zeros, folds=False)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Tracer:
    return full(shape, 0, as_dtype(dtype), order)


@implements(np.empty, folds=False)
def empty(shape: Any, dtype: Any = None, order: Any = "C") -> Tracer:
    require_c_order(order)
    dtype = as_dtype(dtype)
    unset = current().builder.node(Literal(bytes(dtype.itemsize), is_unset=True), (), (), dtype)
    return new_array(fitted(unset, as_shape(shape)))


@implements(np.ndarray, folds=False)
def new_ndarray(shape: Any, dtype: Any = None, *, order: Any = None) -> Tracer:
    return empty(shape, dtype, order)


@implements(np.ones, folds=False)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Tracer:
    return full(shape, 1, as_dtype(dtype), order)


@implements(np.full_like, folds=False)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Tracer:
    require_c_order(order, "CK")
    model = as_array(a)
    result = full(
        model.shape if shape is None else shape, fill_value, model.dtype if dtype is None else dtype
    )
    return new_array(result.node, model if order == "K" else None)


@implements(np.empty_like, folds=False)
def empty_like(a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None) -> Tracer:
    return full_like(a, empty((), as_array(a).dtype if dtype is None else dtype), dtype, order, subok, shape)


@implements(np.zeros_like, folds=False)
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None) -> Tracer:
    return full_like(a, 0, dtype, order, subok, shape)


@implements(np.ones_like, folds=False)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None) -> Tracer:
    return full_like(a, 1, dtype, order, subok, shape)


@implements(np.array, folds=False)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: Any = 0
) -> Tracer:
    require_c_order(order, "CK")
    # SciPy passes NumPy's own enumeration.
    copy = None if copy is None or copy is np._CopyMode.IF_NEEDED else bool(copy)
    if isinstance(object, np.ndarray):
        source = as_array(object)
        dtype = source.dtype if dtype is None else dtype
        result = astype(source, dtype, order or "K", copy=bool(copy))
        if copy is False and result is not source:
            raise ValueError(explain("this conversion needs a copy, but copy=False", "Use np.asarray."))
    else:
        result = new_array(_from_values(object, None if dtype is None else as_dtype(dtype)).node)
    return at_least(result, int(ndmin))


def _from_values(value: Any, dtype: DType | None) -> Tracer:
    """Each element is converted to `dtype` by itself, and not by way of the elements' common type."""
    if not has_traced(value):
        return as_array(np.array(value, dtype))
    if dtype is None:
        return as_array(value)
    if isinstance(value, tuple | list):
        return stack([_from_values(item, dtype) for item in value])
    return new_result(node_of_type(as_operand(value), dtype))


@implements(np.asarray, np.asanyarray, folds=False)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Tracer:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray, folds=False)
def ascontiguousarray(a: Any, dtype: Any = None) -> Tracer:
    return at_least(in_c_order(asarray(a, dtype)), 1)


@implements(np.asarray_chkfinite, folds=False)
def asarray_chkfinite(a: Any, dtype: Any = None) -> Tracer:
    result = asarray(a, dtype)
    fail_where(
        apply(np.logical_not, apply(np.isfinite, result)), ValueError, "array must not contain infs or NaNs"
    )
    return result


def convert(scalar_type: type, value: Any = 0, /) -> Any:
    """`np.float32(value)` and its relatives."""
    if not has_traced(value) and not np.ndim(value):
        with np.errstate(over="ignore"):
            return scalar_type(value)
    result = asarray(value, scalar_type)
    return result if result.ndim else new_result(result.node)


@implements(np.arange, folds=False)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Tracer:
    if stop is None:
        start, stop = None, start
    bounds = [0 if start is None else start, stop, 1 if step is None else step]
    natural = np.result_type(INT64, *(as_array(bound).dtype for bound in bounds))
    dtype = as_dtype(natural if dtype is None else dtype)
    if natural != INT64 or dtype.kind == "b":
        return _inexact_range(bounds, dtype)
    shapes = current().shapes
    first, last, stride = as_dim(bounds[0]), as_dim(bounds[1]), shapes.concrete(as_dim(bounds[2]))
    if stride == 0:
        raise ZeroDivisionError(explain("the step of np.arange cannot be zero"))
    span = shapes.maximum(last - first if stride > 0 else first - last, 0)
    values = positions(floor_divide(span + (abs(stride) - 1), abs(stride)), 0, 1)
    values = values if stride == 1 else apply(np.multiply, values, stride)
    return astype(values if first == 0 else apply(np.add, values, size_as(first, INT64)), dtype)


def _inexact_range(bounds: list[Any], dtype: DType) -> Tracer:
    """NumPy steps by the difference of the first two elements, as they are in the result's type."""
    advice = "Scale `np.arange(n)`, or use np.linspace, whose length is given."
    start, stop, step = (
        x.concrete("the length of np.arange", advice)[()] if isinstance(x, Tracer) else concrete_number(x)
        for x in bounds
    )
    if dtype.kind == "b":
        raise NoGraphForm(explain("np.arange of bools cannot be compiled", "Write the list."))
    first, second = dtype.type(start), dtype.type(start + step)
    steps = astype(positions(max(math.ceil((stop - start) / step), 0), 0, 1), dtype)
    return apply(np.add, apply(np.multiply, steps, second - first), first)


@implements(np.linspace, folds=False)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    shapes, (count,) = current().shapes, as_shape(num)
    ends = [as_operand(start), as_operand(stop)]
    working = float_type(result_type(*ends, 0.0))
    first, last = (new_result(node_of_type(end, working)) for end in ends)
    span = apply(np.subtract, last, first)
    index = positions(count, 0, span.ndim + 1)
    intervals = count - 1 if endpoint else count
    has_step = shapes.presume(intervals, ">=", 1)
    step = apply(np.divide, span, size_as(intervals, working)) if has_step else span
    values = apply(np.add, apply(np.multiply, astype(index, working), step), first)
    if endpoint and has_step:
        values = where(apply(np.equal, index, size_as(count - 1, INT64)), last, values)
    if dtype is not None:
        values = astype(apply(np.floor, values) if as_dtype(dtype).kind in "iu" else values, dtype)
    values = moveaxis(values, 0, axis)
    return (values, step if has_step else math.nan) if retstep else values


def _diagonal_test(comparison: np.ufunc, rows: Any, columns: Any, k: Any) -> Tracer:
    """Compares each element's `column - row` with `k`."""
    height, width = as_shape((rows, rows if columns is None else columns))
    row, offset = positions(height, 0, 2), as_dim(k)
    row = row if offset == 0 else apply(np.add, row, size_as(offset, INT64))
    return apply(comparison, positions(width, 1, 2), row)


@implements(np.eye, folds=False)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tracer:
    return astype(_diagonal_test(np.equal, N, M, k), dtype)


@implements(np.identity, folds=False)
def identity(n: Any, dtype: Any = None) -> Tracer:
    return eye(n, dtype=dtype)


@implements(np.tri, folds=False)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tracer:
    return astype(_diagonal_test(np.less_equal, N, M, k), dtype)


def _triangle(comparison: np.ufunc, m: Any, k: Any) -> Tracer:
    matrix = as_array(m)
    if not matrix.ndim:
        raise ShapeError(explain("an array of shape () has no triangle"))
    kept = _diagonal_test(comparison, matrix.shape[-2:][0], matrix.shape[-1], k)
    return where(kept, matrix, matrix.dtype.type(0))


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Tracer:
    return _triangle(np.less_equal, m, k)


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Tracer:
    return _triangle(np.greater_equal, m, k)


@implements(np.meshgrid, folds=False)
def meshgrid(*xi: Any, indexing: str = "xy", sparse: Any = False, copy: Any = True) -> tuple[Tracer, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(explain(f"np.meshgrid's indexing is 'xy' or 'ij', not {indexing!r}"))
    if not copy:
        raise NoGraphForm(explain("np.meshgrid with copy=False cannot be compiled", "Give `sparse=True`."))
    builder, rank = current().builder, len(xi)
    axes = [1, 0, *range(2, rank)] if indexing == "xy" and rank > 1 else range(rank)
    lines = [
        builder.reshape(line.node, tuple(as_dim(line.size) if k == axis else 1 for k in range(rank)))
        for line, axis in zip(map(as_array, xi), axes, strict=True)
    ]
    shape = broadcast_shape(*(line.shape for line in lines))
    return tuple(new_array(line if sparse else stretch(line, shape)) for line in lines)


def _type_query(function: Any) -> None:
    """Registers a function that looks only at its operands' types."""

    def model(value: Any) -> Any:
        if isinstance(value, Tracer):
            return value.dtype.type(0) if value.is_scalar else np.zeros((1,) * value.ndim, value.dtype)
        return value.__class__(0) if is_weak(value) else value

    implements(function, folds=False)(lambda *args, **kwargs: function(*map(model, args), **kwargs))


for _function in (np.result_type, np.can_cast, np.isscalar, np.iscomplexobj, np.isrealobj, np.iterable):
    _type_query(_function)
