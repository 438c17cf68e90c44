"""Basic indexing: what Python's slices and integers select from an axis that may be symbolic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from looptc.errors import explain
from looptc.frontend.array import Layout, Tracer
from looptc.frontend.context import current
from looptc.frontend.operands import as_dim, as_int
from looptc.frontend.shaping import with_unit_axes
from looptc.frontend.views import Sliced
from looptc.shapes.dims import Dim, floor_divide

# Beyond any extent, and small enough that index arithmetic on it cannot overflow.
_FAR = 2**60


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
            runs.append((position(as_dim(item), array.dims[len(runs)], len(runs)), 1, 1))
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


def position(subscript: Dim, extent: Dim, axis: int) -> Dim:
    """The subscript counted from the start. An IndexError if it is out of range."""
    shapes = current().shapes
    counted = subscript if shapes.presume(subscript, ">=", 0) else subscript + extent
    if not (shapes.presume(counted, ">=", 0) and shapes.presume(extent, ">=", counted + 1)):
        index, size = shapes.show_value(subscript), shapes.show_value(extent)
        raise IndexError(explain(f"index {index} is out of bounds for axis {axis} with size {size}"))
    return counted


def _run(item: slice, extent: Dim) -> tuple[Dim, int, Dim]:
    """The start, the step and the length.

    A bound is clamped only on the side where that matters, which keeps symbolic lengths simple: past
    the other side the length is 0, and the start is never used.
    """
    shapes = current().shapes
    step = 1 if item.step is None else max(-_FAR, min(as_int(item.step), _FAR))
    if step == 0:
        raise ValueError(explain("slice step cannot be zero"))

    def lower(bound: Any, least: int) -> Dim:
        if bound is None:
            return least
        dim = _limited(bound)
        return dim if shapes.presume(dim, ">=", 0) else shapes.maximum(dim + extent, least)

    def upper(bound: Any, most: Dim) -> Dim:
        if bound is None:
            return most
        dim = _limited(bound)
        return shapes.minimum(dim, most) if shapes.presume(dim, ">=", 0) else dim + extent

    if step > 0:
        start = lower(item.start, 0)
        span = upper(item.stop, extent) - start
    else:
        start = upper(item.start, extent - 1)
        span = start - lower(item.stop, -1)
    length = floor_divide(shapes.maximum(span, 0) + (abs(step) - 1), abs(step))
    if length == 0:
        return 0, 1, 0
    return shapes.simplify(start), 1 if length == 1 else step, length


def _limited(bound: Any) -> Dim:
    dim = as_dim(bound)
    return max(-_FAR, min(dim, _FAR)) if isinstance(dim, int) else dim


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The subscript that applies `item` to one axis."""
    return (*(slice(None),) * axis, item)
