"""Subscripts, slice bounds and sizes that depend on a loop's counter or on data.

Each becomes index arithmetic that is sure to be in range: by proof, or by a check and a clamp.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import LimitError, explain
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.scalars import DataInt
from looptc.graph import nodes
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim, floor_divide

# Beyond any extent, and small enough that index arithmetic on it cannot overflow.
FAR = 2**60


def data_integer(value: Any) -> Node | None:
    """The node of an integer that is data."""
    if isinstance(value, Node | DataInt):
        return value if isinstance(value, Node) else value.node
    if not isinstance(value, Tracer) or value.ndim or value.dtype.kind not in "iu":
        return None
    is_data = Provenance.DATA in value.origin and not isinstance(value.node.operation, nodes.SizeValue)
    return value.node if is_data else None


def data_size(node: Node) -> Dim:
    """The integer as a symbol."""
    builder, bound = current().builder, current().bounds.get(node)
    if bound is not None:
        return builder.let(node, "size", 0, bound - 1)
    if node.dtype.itemsize < INT64.itemsize:
        limits = np.iinfo(node.dtype)
        return builder.let(builder.cast(node, INT64), "size", limits.min, limits.max)
    wide = as_int64(node)
    near = builder.clamp(wide, -FAR, FAR)
    if near not in builder.scope.lets:
        message = explain("a size or a loop bound is beyond 2**60")
        builder.fail_if(builder.apply("not_equal", wide, near), LimitError, message)
    return builder.let(near, "size", -FAR, FAR)


def checked_position(subscript: Dim | Node, extent: Dim, axis: int) -> Dim:
    """The subscript counted from the start. If it is out of range, the call raises an IndexError."""
    context = current()
    shapes, builder = context.shapes, context.builder
    if isinstance(subscript, Node):
        node = builder.cast(subscript, INT64)
        is_unsigned = subscript.dtype.kind == "u" and subscript.dtype.itemsize < INT64.itemsize
        bound = np.iinfo(subscript.dtype).max + 1 if is_unsigned else context.bounds.get(subscript)
        if bound is not None and shapes.ensure(extent - bound):
            return builder.let(node, "position", 0, bound - 1)
        is_in_range = False
    else:
        counted = from_start(subscript, extent)
        if counted is not None and shapes.ensure(counted) and shapes.ensure(extent - 1 - counted):
            return counted
        is_in_range = shapes.ensure(subscript + extent) and shapes.ensure(extent - 1 - subscript)
        if is_in_range and isinstance(extent, int):
            return subscript - extent * floor_divide(subscript, extent)
        node = builder.size_value(subscript)
    require_elements(extent, axis)
    safe = builder.from_start(node, extent)
    if not is_in_range and safe not in builder.scope.lets:
        context.builder.verify(builder.check_subscripts(node, extent, axis))
    return builder.let(safe, "position", 0, extent - 1)


def require_elements(extent: Dim, axis: int) -> None:
    message = explain(f"every index is out of bounds for axis {axis} with size 0")
    current().shapes.demand(extent - 1, IndexError, message)


def from_start(subscript: Dim, extent: Dim) -> Dim | None:
    """Counts a negative subscript from the end. None if it may have either sign."""
    shapes = current().shapes
    for holds in (shapes.proves, shapes.ensure):
        if holds(subscript):
            return subscript
        if holds(-subscript - 1):
            return subscript + extent
    return None


def clamped_bound(bound: Dim | Node, extent: Dim, least: int) -> Dim:
    """A slice's bound of either sign, counted from the start, in `[least, extent + least]`."""
    builder = current().builder
    node = as_int64(bound) if isinstance(bound, Node) else builder.size_value(bound)
    return builder.let(builder.from_start(node, extent, least, least + 1), "bound", least, extent + least)


def as_int64(node: Node) -> Node:
    """A uint64 that int64 cannot hold stays large."""
    builder = current().builder
    if node.dtype == np.uint64:
        node = builder.apply("minimum", node, 2 * FAR)
    return builder.cast(node, INT64)
