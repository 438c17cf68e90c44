"""Sums, products and extremes, whose elements may be combined in any order."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.elementwise import astype, where
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.ufuncs import apply, deliver
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.broadcasting import stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_axes,
    as_axis,
    as_dtype,
    as_operand,
    node_of_type,
    positions,
    size_as,
)
from looptc.frontend.tracer.scalars import SymbolicInt
from looptc.graph.dtypes import BOOL, INT64
from looptc.graph.nodes import DType, Node
from looptc.graph.operations import REDUCTIONS
from looptc.symbolic.dims import element_count

REDUCTION_OF: dict[np.ufunc, str] = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_or: "max",
    np.logical_and: "min",
    np.bitwise_and: "bitwise_and",
    np.bitwise_or: "bitwise_or",
    np.bitwise_xor: "bitwise_xor",
}
_ON_BOOLS = {"sum": "max", "prod": "min", "bitwise_or": "max", "bitwise_and": "min"}


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    """`ufunc.reduce`, for a key of `REDUCTION_OF`."""
    source, builder = as_array(array), current().builder
    axes = reduced_axes(source, axis)
    dtype, _ = loop_types(ufunc, source, dtype, out)
    name = REDUCTION_OF[ufunc]
    name = _ON_BOOLS.get(name, name) if dtype == BOOL else name
    if ufunc.identity is None and initial is None:
        if where is not True:
            raise ValueError(explain(f"a {ufunc.__name__} with `where=` needs `initial=` as well"))
        _require_elements(source, axes, ufunc.__name__)
    node = node_of_type(source, dtype)
    if where is not True:
        mask = stretch(node_of_type(as_array(where), BOOL), source.dims)
        identity = builder.full(source.dims, REDUCTIONS[name].identity(dtype))
        node = builder.apply("where", mask, node, identity)
    result = new_result(with_kept_axes(builder.reduce(name, node, axes), source, axes, keepdims), source)
    if initial is not None:
        result = apply(ufunc, result, new_result(node_of_type(as_operand(initial), dtype)))
    return deliver(result, out, "unsafe")


def outputs(out: Any) -> list[Tracer]:
    return [as_array(x) for x in (out if type(out) is tuple else (out,)) if x is not None]


def loop_types(ufunc: np.ufunc, source: Tracer, dtype: Any, out: Any) -> tuple[DType, DType]:
    """The type of the running value, and the type in which it meets each element."""
    given = (next((x.dtype for x in outputs(out)), None), source.dtype, None)
    signature = (None if dtype is None else np.dtype(dtype), None, None)
    if (ufunc.nin, ufunc.nout, ufunc.signature) != (2, 1, None):
        raise ValueError(explain(f"np.{ufunc.__name__} does not combine two numbers into one"))
    try:
        running, element, _ = ufunc.resolve_dtypes(
            given, signature=signature, reduction=True, casting="unsafe"
        )
    except TypeError as error:
        cause = f"NumPy cannot reduce {source.dtype} with np.{ufunc.__name__}: {error}"
        raise TraceError(explain(cause, "Convert the operand with `.astype`.")) from None
    return as_dtype(running), as_dtype(element)


def reduced_axes(array: Tracer, axis: Any) -> tuple[int, ...]:
    if not array.ndim and type(axis) is int and axis in (0, -1):
        return ()
    return as_axes(axis, array.ndim)


def _require_elements(array: Tracer, axes: tuple[int, ...], operation: str) -> None:
    shapes = current().shapes
    for axis in axes:
        if not shapes.presume(array.dims[axis], ">=", 1):
            shape = shapes.show_shape(array.dims)
            cause = f"zero-size array to reduction operation {operation}: axis {axis} of {shape} is empty"
            raise ShapeError(explain(cause, "Test the size first; `max` and `min` also take `initial=`."))


def with_kept_axes(node: Node, source: Tracer, axes: tuple[int, ...], keepdims: Any) -> Node:
    if not keepdims:
        return node
    return current().builder.reshape(node, tuple(1 if k in axes else d for k, d in enumerate(source.dims)))


def _accumulated(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    plain = all(x is None for x in (axis, dtype, out, initial)) and where is True and not keepdims
    is_shape = type(a) in (tuple, list) and a and all(type(x) in (int, SymbolicInt) for x in a)
    if ufunc is np.multiply and plain and is_shape:
        # `np.prod(x.shape[1:])` stays a symbolic size.
        return size_as(element_count(x.dim if isinstance(x, SymbolicInt) else x for x in a), INT64)
    return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extreme(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _truth(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Tracer:
    return reduce(ufunc, a, axis, BOOL, out, keepdims, None, where)


def _position_of(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Tracer:
    """The first position of the extreme, or of a NaN."""
    context, array = current(), as_array(a)
    if axis is None or not array.ndim:
        values, along = new_result(context.builder.reshape(array.node, (element_count(array.dims),))), 0
    else:
        values, along = array, as_axis(axis, array.ndim)
    _require_elements(values, (along,), f"arg{REDUCTION_OF[ufunc]}")
    extent = values.dims[along]
    found = apply(np.equal, values, reduce(ufunc, values, along, keepdims=True))
    if array.dtype.kind in "fc":
        found = apply(np.bitwise_or, found, apply(np.not_equal, values, values))
    # The last position stands for "not here", which keeps the result in range whatever the data.
    # Narrow positions fill twice the lanes, and AVX2 has no minimum of 64-bit ones.
    counter = np.dtype(np.int32) if isinstance(extent, int) and extent < 2**31 else INT64
    places = astype(positions(extent, along, values.ndim), counter)
    candidates = where(found, places, size_as(extent - 1, counter))
    first = astype(reduce(np.minimum, candidates, along), INT64).node
    context.bounds[first] = extent
    axes = (along,) if values is array else tuple(range(array.ndim))
    return deliver(new_result(with_kept_axes(first, array, axes, keepdims)), out)


total = implements(np.sum, np.ndarray.sum)(partial(_accumulated, np.add))
product = implements(np.prod, np.ndarray.prod)(partial(_accumulated, np.multiply))
implements(np.max, np.amax, np.ndarray.max)(partial(_extreme, np.maximum))
implements(np.min, np.amin, np.ndarray.min)(partial(_extreme, np.minimum))
implements(np.any, np.ndarray.any)(partial(_truth, np.logical_or))
implements(np.all, np.ndarray.all)(partial(_truth, np.logical_and))
implements(np.argmax, np.ndarray.argmax)(partial(_position_of, np.maximum))
implements(np.argmin, np.ndarray.argmin)(partial(_position_of, np.minimum))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Tracer:
    return total(astype(a, BOOL), axis, keepdims=keepdims)
