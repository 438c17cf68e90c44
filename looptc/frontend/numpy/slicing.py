"""Basic indexing: what Python's slices and integers select from an axis that may be symbolic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from looptc.errors import explain
from looptc.frontend.numpy.reshaping import with_unit_axes
from looptc.frontend.tracer.array import Layout, Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_dim, as_int
from looptc.frontend.tracer.positions import FAR, checked_position, clamped_bound, data_integer, from_start
from looptc.graph.nodes import Node
from looptc.graph.views import Sliced
from looptc.symbolic.dims import Dim, floor_divide


def basic_view(array: Tracer, items: Sequence[Any]) -> Tracer:
    """`items` holds a slice or an integer for each axis, and None for each new one."""
    runs: list[tuple[Dim, int, Dim]] = []
    shape: list[Dim] = []
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            runs.append(_run(item, array.dims[len(runs)]))
            shape.append(runs[-1][2])
        else:
            runs.append(
                (position(data_integer(item) or as_dim(item), array.dims[len(runs)], len(runs)), 1, 1)
            )
    starts, steps, lengths = zip(*runs, strict=True) if runs else ((), (), ())
    step = Sliced(starts, steps, lengths)
    view = array.through(
        step, array.layout if _stays_dense(array, step) else min(array.layout, Layout.ORDERED)
    )
    return view if tuple(shape) == step.shape else with_unit_axes(view, tuple(shape))


def _stays_dense(array: Tracer, step: Sliced) -> bool:
    """Single positions, then at most one plain range, then whole axes."""
    shapes = current().shapes
    axes = [axis for axis, dim in enumerate(step.shape) if not shapes.equal(dim, 1)]
    later = range(axes[0] + 1, array.ndim) if axes else ()
    return all(step.steps[k] == 1 for k in axes) and all(
        shapes.equal(step.shape[k], array.dims[k]) for k in later
    )


def position(subscript: Dim | Node, extent: Dim, axis: int) -> Dim:
    """The subscript counted from the start. An IndexError if it is out of range."""
    shapes = current().shapes
    if isinstance(subscript, Node) or _is_open(subscript, extent):
        return checked_position(subscript, extent, axis)
    counted = subscript if shapes.presume(subscript, ">=", 0) else subscript + extent
    if not (shapes.presume(counted, ">=", 0) and shapes.presume(extent, ">=", counted + 1)):
        index, size = shapes.show_value(subscript), shapes.show_value(extent)
        raise IndexError(explain(f"index {index} is out of bounds for axis {axis} with size {size}"))
    return counted


def _is_open(*dims: Dim) -> bool:
    """Whether the examples cannot speak for them: they change as the function runs, or may not be reached."""
    builder = current().builder
    return builder.scope.is_conditional or any(map(builder.shapes.is_scoped, dims))


def _run(item: slice, extent: Dim) -> tuple[Dim, int, Dim]:
    """The start, the step and the length.

    A bound is clamped only on the side where that matters, which keeps symbolic lengths simple: past
    the other side the length is 0, and the start is never used.
    """
    shapes = current().shapes
    step = 1 if item.step is None else max(-FAR, min(as_int(item.step), FAR))
    if step == 0:
        raise ValueError(explain("slice step cannot be zero"))

    first = -(step < 0)

    def counted(bound: Any) -> Dim:
        dim = data_integer(bound) or _limited(bound)
        if not isinstance(dim, Node) and not _is_open(dim):
            return dim if shapes.presume(dim, ">=", 0) else dim + extent
        known = None if isinstance(dim, Node) else from_start(dim, extent)
        return clamped_bound(dim, extent, first) if known is None else known

    def lower(bound: Any) -> Dim:
        return first if bound is None else shapes.maximum(counted(bound), first)

    def upper(bound: Any) -> Dim:
        return extent + first if bound is None else shapes.minimum(counted(bound), extent + first)

    if step > 0:
        start = lower(item.start)
        span = upper(item.stop) - start
    else:
        start = upper(item.start)
        span = start - lower(item.stop)
    length = floor_divide(shapes.maximum(span, 0) + (abs(step) - 1), abs(step))
    if length == 0:
        return 0, 1, 0
    return shapes.simplify(start), 1 if length == 1 else step, length


def _limited(bound: Any) -> Dim:
    dim = as_dim(bound)
    return max(-FAR, min(dim, FAR)) if isinstance(dim, int) else dim


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The subscript that applies `item` to one axis."""
    return (*(slice(None),) * axis, item)
