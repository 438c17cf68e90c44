"""Reads at subscripts that are arrays. Each subscript is proved in range, or checked and clamped."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.numpy.elementwise import astype
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import flatten
from looptc.frontend.numpy.slicing import position
from looptc.frontend.numpy.ufuncs import apply, deliver
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.broadcasting import broadcast_shape, stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import as_array, as_axis, size_as
from looptc.frontend.tracer.positions import require_elements
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph import nodes
from looptc.graph.dtypes import BOOL, INT64, is_float
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim, Shape, element_count


def gather(
    array: Tracer, subscripts: Mapping[int, Tracer], place: int, labels: Mapping[int, int] | None = None
) -> Node:
    """Indexes some axes with arrays, whose common shape goes after `place` of the other axes.

    `labels` gives the number by which the user knows an axis, where that differs.
    """
    builder = current().builder
    common = common_shape([subscript.dims for subscript in subscripts.values()])
    kept = [axis for axis in range(array.ndim) if axis not in subscripts]
    shape = (*(array.dims[k] for k in kept[:place]), *common, *(array.dims[k] for k in kept[place:]))
    safe = [
        _in_range(subscripts[axis], array.dims[axis], (labels or {}).get(axis, axis), common)
        for axis in sorted(subscripts)
    ]
    if 0 in shape or any(node is None for node in safe):
        return builder.full(shape, array.dtype.type(0))
    followed = {axis: k if k < place else k + len(common) for k, axis in enumerate(kept)}
    block = range(place, place + len(common))
    placed = [builder.broadcast(stretch(node, common), shape, block) for node in safe if node]
    return builder.gather(array.node, [followed.get(axis) for axis in range(array.ndim)], placed)


def common_shape(subscripts: list[Shape]) -> Shape:
    try:
        return broadcast_shape(*subscripts)
    except ShapeError as error:
        raise SubscriptShapeError(f"in a subscript, {error}") from None


class SubscriptShapeError(ShapeError, IndexError):
    """Subscripts that do not broadcast, for which NumPy raises an IndexError."""


def _in_range(subscript: Tracer, extent: Dim, axis: int, common: Shape) -> Node | None:
    """The subscript as int64 in `[0, extent)`. None if nothing is read."""
    node, is_safe = checked_subscript(subscript, extent, axis, common)
    if node is None or is_safe:
        return node
    builder = current().builder
    safe = builder.from_start(node, extent)
    # One that needed no clamp may be the user's own array, for which this extent is not the least bound.
    return safe if builder.is_inside(node, extent) else known_below(new_array(safe), extent).node


def checked_subscript(
    subscript: Tracer, extent: Dim, axis: int, common: Shape, verifies: bool = True
) -> tuple[Node | None, bool]:
    """The subscript as int64, and whether it is sure to lie in `[0, extent)`. None if it selects nothing."""
    context = current()
    shapes, count = context.shapes, element_count(common)
    if shapes.equal(count, 0):
        return None, True
    # As in NumPy, a uint64 of 2**63 or more wraps to a negative subscript.
    subscript = astype(subscript, INT64)
    root = subscript.node
    while isinstance(root.operation, nodes.View):
        root = root.inputs[0]
    bound = root.shape[0] if isinstance(root.operation, nodes.Iota) else context.bounds.get(root)
    is_open = context.builder.scope.is_conditional or any(map(shapes.is_scoped, (extent, count)))
    if bound is not None and (
        shapes.ensure(extent - bound) if is_open else shapes.require(extent, ">=", bound)
    ):
        return subscript.node, True
    if is_open:
        if shapes.equal(extent, 0):
            shapes.demand(-count, IndexError, explain(f"axis {axis} is indexed, but has size 0"))
            return None, True
        if shapes.proves(count - 1) or shapes.ensure(extent - 1):
            require_elements(extent, axis)
        else:
            # An empty axis is no fault while there is no subscript.
            message = explain(f"every index is out of bounds for axis {axis} with size 0")
            context.builder.guard(((extent - 1,), (-count,)), IndexError, message)
    elif not shapes.presume(extent, ">=", 1):
        if shapes.presume(count, "==", 0):
            return None, True
        raise IndexError(explain(f"every index is out of bounds for axis {axis} with size 0"))
    if subscript.origin in (Provenance.INDEX, Provenance.CAPTURED):
        values = context.evaluator.value(subscript.node)
        lowest, highest = int(values.min()), int(values.max())
        counted = position(lowest, extent, axis), position(highest, extent, axis)
        if counted == (lowest, highest) and isinstance(root.operation, nodes.Constant | nodes.Literal):
            return subscript.node, True
    elif verifies:
        context.builder.verify(context.builder.check_subscripts(subscript.node, extent, axis))
    return subscript.node, False


def known_below(subscript: Tracer, extent: Dim) -> Tracer:
    """Records that the subscript lies in `[0, extent)`."""
    current().bounds[subscript.node] = extent
    return subscript


def as_subscript(value: Any) -> Tracer:
    if isinstance(value, tuple | list) and not value:
        value = np.zeros(0, INT64)
    subscript = as_array(value)
    if is_float(subscript.dtype):
        cause = f"arrays used as indices must be of integer or boolean type, not {subscript.dtype}"
        raise IndexError(explain(cause, "Convert it with `.astype(np.int64)`."))
    return subscript


@implements(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Tracer:
    array, subscript = as_array(a), astype(as_subscript(indices), INT64)
    if axis is None:
        array, axis = flatten(array), 0
    axis = as_axis(axis, array.ndim)
    extent = array.dims[axis]
    if mode not in ("raise", "clip", "wrap"):
        raise NoGraphForm(explain(f"np.take has no mode {mode!r}", "The modes are raise, clip and wrap."))
    if mode == "clip" and current().shapes.presume(extent, ">=", 1):
        subscript = known_below(new_array(current().builder.clamp(subscript.node, 0, extent - 1)), extent)
    elif mode == "wrap" and current().shapes.presume(extent, ">=", 1):
        subscript = known_below(apply(np.remainder, subscript, size_as(extent, INT64)), extent)
    return deliver(new_result(gather(array, {axis: subscript}, axis)), out)


def axis_of_subscripts(function: str, array: Tracer, subscript: Tracer, axis: Any) -> int:
    """Checks the arguments of `take_along_axis` or `put_along_axis`."""
    if subscript.dtype == BOOL:
        raise IndexError(explain("`indices` must be an integer array"))
    if subscript.ndim != array.ndim:
        both = " and ".join(current().shapes.show_shape(x.dims) for x in (array, subscript))
        advice = "Add the missing axis to the indices, as in `labels[:, None]`."
        raise ShapeError(explain(f"np.{function} needs equal ranks, but the shapes are {both}", advice))
    return as_axis(axis, array.ndim)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    array, subscript, builder = as_array(arr), as_subscript(indices), current().builder
    if axis is None:
        array, axis = flatten(array), 0
    axis = axis_of_subscripts("take_along_axis", array, subscript, axis)
    shape = common_shape([(*array.dims[:axis], 1, *array.dims[axis + 1 :]), subscript.dims])
    safe = _in_range(subscript, array.dims[axis], axis, shape)
    if safe is None:
        return new_array(builder.full(shape, array.dtype.type(0)))
    source = stretch(array.node, (*shape[:axis], array.dims[axis], *shape[axis + 1 :]))
    followed = [None if k == axis else k for k in range(array.ndim)]
    return new_array(builder.gather(source, followed, [stretch(safe, shape)]), array, subscript)
