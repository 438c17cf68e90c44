"""`np.pad`."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.numpy.gathers import known_below
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.slicing import along
from looptc.frontend.tracer.array import Tracer, new_array
from looptc.frontend.tracer.broadcasting import stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_axis,
    as_sequence,
    as_shape,
    is_sequence,
    node_of_type,
)
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.traced import NoGraphForm, Traced
from looptc.graph.nodes import DType, Node
from looptc.symbolic.dims import Dim

_MODES = "constant", "edge", "reflect", "symmetric", "wrap", "empty"


def _per_side(value: Any, rank: int) -> list[list[Any]]:
    """np.pad's spellings of a value for the two sides of each axis."""
    rows = as_sequence(value)
    pairs = [as_sequence(row) for row in rows] if rows and is_sequence(rows[0]) else [rows]
    if len(pairs) not in (1, rank) or any(len(pair) not in (1, 2) for pair in pairs):
        advice = "Give one value, one (before, after) pair, or a pair for each axis."
        raise ShapeError(explain(f"np.pad cannot apply {value!r} to an array of rank {rank}", advice))
    return [[pair[0], pair[-1]] for pair in pairs] * (rank if len(pairs) == 1 else 1)


@implements(np.pad)
def pad(
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = None,
    reflect_type: Any = None,
) -> Tracer:
    if mode not in _MODES or reflect_type == "odd":
        advice = f"The supported modes are {', '.join(_MODES)}. Concatenate slices for the others."
        raise NoGraphForm(explain(f"np.pad with {reflect_type or mode!r} cannot be compiled", advice))
    if (constant_values is not None and mode != "constant") or (
        reflect_type is not None and mode not in ("reflect", "symmetric")
    ):
        raise ValueError(explain(f"np.pad was given a keyword that mode {mode!r} does not take"))
    source, builder = as_array(array), current().builder
    if isinstance(pad_width, dict):
        given = {as_axis(axis, source.ndim): as_sequence(width) for axis, width in pad_width.items()}
        pad_width = [given.get(axis, [0]) for axis in range(source.ndim)]
    result = source
    fills = _per_side(0 if constant_values is None else constant_values, source.ndim)
    for axis, widths in enumerate(map(as_shape, _per_side(pad_width, source.ndim))):
        if widths == (0, 0):
            continue
        if mode in ("constant", "empty"):
            sides = [_fill(fill, source.dtype) for fill in fills[axis]]
        elif builder.shapes.presume(source.dims[axis], ">=", 1):
            sides = [_border(result, axis, mode, width, end) for end, width in enumerate(widths)]
        elif all(builder.shapes.presume(width, "==", 0) for width in widths):
            continue
        else:
            raise ShapeError(explain(f"the empty axis {axis} has no elements to pad with"))
        before, after = (
            stretch(side, (*result.dims[:axis], width, *result.dims[axis + 1 :]))
            for side, width in zip(sides, widths, strict=True)
        )
        result = new_array(builder.concatenate([before, result.node, after], axis))
    return new_array(result.node, source)


def _fill(value: Any, dtype: DType) -> Node:
    """NumPy assigns a constant as a NumPy scalar, so a signed integer refuses a NaN."""
    if not isinstance(value, Traced):
        cell = np.empty(1, dtype)
        with np.errstate(all="ignore"):
            cell[:] = np.asarray(value)[()]
        value = cell[0]
    return node_of_type(as_array(value), dtype)


def _border(array: Tracer, axis: int, mode: str, width: Dim, is_after: int) -> Node:
    """What lies before the start of an axis that has elements, or after its end."""
    shapes, extent = current().shapes, array.dims[axis]
    if mode == "edge":
        return as_array(array[along(axis, slice(-1, None) if is_after else slice(1))]).node
    skipped = int(mode == "reflect")
    if shapes.ensure(extent - skipped - width):
        start = extent - skipped - width if bool(is_after) != (mode == "wrap") else skipped
        part = array[along(axis, slice(python_int(start), python_int(start + width)))]
        return as_array(part if mode == "wrap" else xp.flip(part, axis)).node
    # The border is wider than the array, which repeats in it.
    size: Any = python_int(extent)
    at = xp.arange(python_int(width)) + (size if is_after else python_int(-width))
    if mode == "wrap":
        at = at % size
    else:
        period = xp.maximum(2 * (size - skipped), 1)
        at = xp.minimum(at % period, period - 1 + skipped - at % period)
    return as_array(xp.take(array, known_below(as_array(at), extent), axis)).node
