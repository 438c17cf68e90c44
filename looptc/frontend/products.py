"""Matrix products, each as the sum of a product of broadcasts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.array import Tracer, new_array, new_result
from looptc.frontend.broadcasting import aligned_shape, broadcast_shape
from looptc.frontend.context import current
from looptc.frontend.dtypes import BOOL
from looptc.frontend.operands import as_array, as_axes, as_dtype, as_int, node_of_type, result_type
from looptc.frontend.registry import implements
from looptc.frontend.ufuncs import apply, call_ufunc, deliver
from looptc.graph.nodes import DType, Node
from looptc.shapes.dims import Shape, element_count


def _placed(array: Tracer, dtype: DType, shape: Shape, axes: Sequence[int]) -> Node:
    """The array broadcast to `shape`, with its axis `k` at `axes[k]`."""
    builder = current().builder
    node = builder.conform(
        node_of_type(array, dtype), aligned_shape(array.dims, tuple(shape[k] for k in axes))
    )
    order = sorted(range(len(axes)), key=axes.__getitem__)
    return builder.broadcast(builder.transpose(node, order), shape, sorted(axes))


def _sum_of_products(left: Node, right: Node, axes: Sequence[int]) -> Node:
    builder = current().builder
    multiply, add = ("bitwise_and", "max") if left.dtype == BOOL else ("multiply", "sum")
    return builder.reduce(add, builder.elementwise(multiply, [left, right], left.dtype), axes)


def _require_equal(left: Tracer, left_axis: int, right: Tracer, right_axis: int) -> None:
    shapes = current().shapes
    if not shapes.presume(left.dims[left_axis], "==", right.dims[right_axis]):
        cause = (
            f"shapes {shapes.show_shape(left.dims)} and {shapes.show_shape(right.dims)} cannot be multiplied"
        )
        advice = f"Axis {left_axis} of the first and axis {right_axis} of the second must have one extent."
        raise ShapeError(explain(cause, advice))


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Tracer:
    left, right = as_array(x1), as_array(x2)
    if not left.ndim or not right.ndim:
        raise ShapeError(explain("an operand of a matrix product has shape ()", "Scale with `*`."))
    _require_equal(left, left.ndim - 1, right, max(right.ndim - 2, 0))
    try:
        batch = broadcast_shape(left.dims[:-2], right.dims[:-2])
    except ShapeError:
        both = " and ".join(current().shapes.show_shape(operand.dims) for operand in (left, right))
        advice = "The axes before the last two must broadcast."
        raise ShapeError(explain(f"shapes {both} cannot be multiplied", advice)) from None
    rows, columns = left.dims[-2:-1], right.dims[-1:] if right.ndim > 1 else ()
    # The summed axis lies between rows and columns, so that neither operand is transposed.
    shape = (*batch, *rows, left.dims[-1], *columns)
    summed = len(batch) + len(rows)
    left_axes = range(summed + 1 - left.ndim, summed + 1)
    right_axes = [*range(len(batch) - len(right.dims[:-2]), len(batch)), *range(summed, len(shape))]
    dtype = result_type(left, right) if dtype is None else as_dtype(dtype)
    factors = _placed(left, dtype, shape, left_axes), _placed(right, dtype, shape, right_axes)
    return deliver(new_result(_sum_of_products(*factors, [summed]), *((left, right) if batch else ())), out)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    left, right = as_array(a), as_array(b)
    if not isinstance(axes, tuple | list):
        axes = range(-as_int(axes), 0), range(as_int(axes))
    left_summed, right_summed = as_axes(axes[0], left.ndim), as_axes(axes[1], right.ndim)
    if len(left_summed) != len(right_summed):
        raise ShapeError(explain(f"np.tensordot cannot pair the axes {left_summed} with {right_summed}"))
    for left_axis, right_axis in zip(left_summed, right_summed, strict=True):
        _require_equal(left, left_axis, right, right_axis)
    right_kept = [axis for axis in range(right.ndim) if axis not in right_summed]
    shape = (*left.dims, *(right.dims[axis] for axis in right_kept))
    place = dict(
        zip((*right_summed, *right_kept), (*left_summed, *range(left.ndim, len(shape))), strict=True)
    )
    dtype = result_type(left, right)
    left_node = _placed(left, dtype, shape, range(left.ndim))
    right_node = _placed(right, dtype, shape, [place[axis] for axis in range(right.ndim)])
    return new_array(_sum_of_products(left_node, right_node, left_summed))


def _along(a: Any, b: Any, from_end: int) -> Tracer:
    """The product over the last axis of `a` and the axis of `b` that lies `from_end` places from its end."""
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return apply(np.multiply, left, right)
    return new_result(tensordot(left, right, (-1, max(right.ndim - from_end, 0))).node)


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any, out: Any = None) -> Tracer:
    return deliver(_along(a, b, 2), out, "no")


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Tracer:
    return _along(a, b, 1)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Tracer:
    builder = current().builder
    left, right = as_array(a), as_array(b)
    column = new_array(builder.reshape(left.node, (element_count(left.dims), 1)))
    row = new_array(builder.reshape(right.node, (element_count(right.dims),)))
    return call_ufunc(np.multiply, column, row, out=out)
