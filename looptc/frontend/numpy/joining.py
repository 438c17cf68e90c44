"""Functions that join, split and repeat arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import at_least, expand_dims, flatten, reshaped_copy
from looptc.frontend.numpy.slicing import along
from looptc.frontend.numpy.ufuncs import apply, deliver
from looptc.frontend.tracer.array import Tracer, new_array
from looptc.frontend.tracer.broadcasting import stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_axis,
    as_dim,
    as_dtype,
    as_int,
    as_operand,
    as_sequence,
    as_shape,
    is_sequence,
    is_weak,
    node_of_type,
    result_type,
    size_as,
)
from looptc.frontend.tracer.scalars import python_int
from looptc.graph.dtypes import BOOL, INT64
from looptc.symbolic.dims import Dim, Shape, element_count, floor_divide


def _parts(arrays: Any) -> list[Tracer]:
    parts = [as_array(part) for part in arrays]
    if not parts:
        raise ShapeError(explain("need at least one array to join"))
    return parts


def _require_agreement(parts: Sequence[Tracer], free_axis: int | None) -> None:
    shapes, first = current().shapes, parts[0]
    for part in parts[1:]:
        pairs = enumerate(zip(first.dims, part.dims, strict=False))
        if part.ndim != first.ndim or not all(
            k == free_axis or shapes.presume(a, "==", b) for k, (a, b) in pairs
        ):
            cause = (
                f"shapes {shapes.show_shape(first.dims)} and {shapes.show_shape(part.dims)} cannot be joined"
            )
            rule = "be equal" if free_axis is None else f"agree on every axis but {free_axis}"
            raise ShapeError(explain(cause, f"They must {rule}."))


def _with_extent(shape: Shape, axis: int, extent: Dim) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    given, builder = [as_operand(part) for part in arrays], current().builder
    parts = _parts(given)
    if axis is None:
        common = result_type(*given)
        parts = [new_array(node_of_type(part, common)) if is_weak(part) else part for part in given]
        parts, axis = [flatten(part) for part in parts], 0
    axis = as_axis(axis, parts[0].ndim)
    _require_agreement(parts, axis)
    if out is not None and dtype is not None:
        raise TraceError(explain("a join takes `out` or `dtype`, not both"))
    dtype = (
        as_array(out).dtype if out is not None else result_type(*parts) if dtype is None else as_dtype(dtype)
    )
    for part in parts:
        if not np.can_cast(part.dtype, dtype, casting):
            raise TraceError(explain(f"{part.dtype} cannot be cast to {dtype} with casting {casting!r}"))
    nodes = [
        builder.conform(node_of_type(part, dtype), _with_extent(parts[0].dims, axis, part.dims[axis]))
        for part in parts
    ]
    return deliver(new_array(builder.concatenate(nodes, axis), *parts), out, casting)


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    parts = _parts(arrays)
    _require_agreement(parts, None)
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tracer:
    parts = [at_least(part, 1) for part in _parts(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tracer:
    return concatenate([at_least(part, 2) for part in tup], dtype=dtype, casting=casting)


@implements(np.column_stack)
def column_stack(tup: Any) -> Tracer:
    return concatenate([x if x.ndim > 1 else expand_dims(at_least(x, 1), 1) for x in _parts(tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Tracer:
    return concatenate(_parts([arr, values]), axis)


@implements(np.split, folds=False)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    array, shapes = as_array(ary), current().shapes
    axis = as_axis(axis, array.ndim)
    if is_sequence(indices_or_sections):
        cuts = [0, *indices_or_sections, None]
    else:
        sections, extent = as_int(indices_or_sections), array.dims[axis]
        if sections < 1 or not shapes.presume(floor_divide(extent, sections) * sections, "==", extent):
            cause = f"axis {axis} of shape {shapes.show_shape(array.dims)} has no {sections} equal parts"
            raise ShapeError(explain(cause, "Give the positions of the cuts as a list."))
        cuts = [python_int(floor_divide(extent, sections) * k) for k in range(sections + 1)]
    return [array[along(axis, slice(start, stop))] for start, stop in pairwise(cuts)]


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    array, builder = as_array(a), current().builder
    if axis is None:
        return reshaped_copy(roll(flatten(array), shift, 0), array.dims)
    shifts, axes = as_sequence(shift), [as_axis(k, array.ndim) for k in as_sequence(axis)]
    shifts, axes = (
        shifts * (len(axes) if len(shifts) == 1 else 1),
        axes * (len(shifts) if len(axes) == 1 else 1),
    )
    if len(shifts) != len(axes):
        raise ShapeError(explain(f"np.roll cannot pair {len(shifts)} shifts with {len(axes)} axes"))
    result = array
    for distance, k in zip(map(as_dim, shifts), axes, strict=True):
        cut = _cut(distance, array.dims[k])
        if cut is not None:
            pieces = [
                result[along(k, slice(python_int(cut), None))],
                result[along(k, slice(python_int(cut)))],
            ]
            result = new_array(builder.conform(concatenate(pieces, k).node, array.dims))
    return new_array(result.node, array)


def _cut(shift: Dim, extent: Dim) -> Dim | None:
    """Where the rolled axis starts. A shift within the extent needs no remainder, and so stays affine."""
    shapes = current().shapes
    if shapes.is_scoped(shift) or shapes.is_scoped(extent):
        if shapes.equal(extent, 0):
            return None
        length = shapes.maximum(extent, 1)
        rest = apply(np.remainder, size_as(-shift, INT64), size_as(length, INT64))
        return current().builder.let(rest.node, "cut", 0, length - 1)
    cut = extent - shift if shapes.presume(shift, ">=", 0) else -shift
    if shapes.presume(cut, ">=", 0) and shapes.presume(extent, ">=", cut):
        return cut
    size = shapes.concrete(extent)
    return -shapes.concrete(shift) % size if size else None


def repeated(array: Tracer, counts: Shape, inner: bool) -> Tracer:
    """Gives each axis a neighbour that repeats it, inside or outside, and merges the two."""
    builder = current().builder
    pairs = [(dim, count) if inner else (count, dim) for dim, count in zip(array.dims, counts, strict=True)]
    shape: list[Dim] = []
    axes = []
    for pair, count in zip(pairs, counts, strict=True):
        axes.append(len(shape) + (count != 1 and not inner))
        shape += pair if count != 1 else [element_count(pair)]
    node = builder.broadcast(array.node, tuple(shape), axes)
    return new_array(builder.reshape(node, tuple(map(element_count, pairs))), array)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tracer:
    counts = as_shape(reps)
    array = at_least(A, len(counts))
    return repeated(array, (1,) * (array.ndim - len(counts)) + counts, inner=False)


@implements(np.diff, folds=False)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Tracer:
    array, order = as_array(a), as_int(n)
    if order < 0:
        raise ValueError(explain(f"the order of a difference cannot be negative, as {order} is"))
    if order == 0:
        return array
    axis = as_axis(axis, array.ndim)
    parts = [as_array(part) for part in (prepend, array, append) if part is not None]
    edge = _with_extent(array.dims, axis, 1)
    array = concatenate([part if part.ndim else new_array(stretch(part.node, edge)) for part in parts], axis)
    difference = np.not_equal if array.dtype == BOOL else np.subtract
    for _ in range(order):
        array = apply(difference, array[along(axis, slice(1, None))], array[along(axis, slice(-1))])
    return array
