"""Diagonals and sliding windows: read-only views whose axes overlap or share a subscript."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.namespace import has_shape, is_empty, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.tracer.array import Layout
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_axis, as_dim, as_sequence, as_shape
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import BOOL
from looptc.graph.views import Diagonal, Windows


@implements(np.diagonal, np.ndarray.diagonal, folds=False)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    array, shapes = operand(a), current().shapes
    if array.ndim < 2:
        raise ShapeError(explain(f"an array of rank {array.ndim} has no diagonal"))
    shift = as_dim(offset)
    row, column = (python_int(shapes.maximum(start, 0)) for start in (-shift, shift))
    corner = xp.moveaxis(array, (axis1, axis2), (-2, -1))[..., row:, column:]
    return corner.through(Diagonal((*corner.dims[:-2], shapes.minimum(*corner.dims[-2:]))), Layout.UNKNOWN)


@implements(np.trace, np.ndarray.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Any:
    return xp.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.diagonal, folds=False)
def last_diagonal(x: Any, /, *, offset: Any = 0) -> Any:
    return diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def last_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diagonal_or_matrix(v: Any, k: Any = 0) -> Any:
    array, shapes = operand(v), current().shapes
    if array.ndim == 2:
        return diagonal(array, k)
    if array.ndim != 1:
        raise ShapeError(explain(f"np.diag needs an array of rank 1 or 2, not {array.ndim}"))
    shift = as_dim(k)
    by_column = xp.pad(array, [python_int(shapes.maximum(width, 0)) for width in (shift, -shift)])
    return xp.where(xp.eye(by_column.shape[0], k=k, dtype=BOOL), by_column, array.dtype.type(0))


@implements(np.diagflat)
def flat_to_matrix(v: Any, k: Any = 0) -> Any:
    return diagonal_or_matrix(operand(v).flatten(), k)


@implements(np.fill_diagonal, folds=False)
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    array, shapes = operand(a), current().shapes
    if array.ndim < 2 or (array.ndim > 2 and not has_shape(array, array.shape[:1] * array.ndim)):
        shape = shapes.show_shape(array.dims)
        raise ShapeError(explain(f"np.fill_diagonal needs a matrix or a cube, not shape {shape}"))
    if wrap and array.shape[0] > array.shape[1]:
        raise NoGraphForm(explain("np.fill_diagonal with `wrap` cannot be compiled", "Fill each block."))
    if getattr(val, "storage", None) is array.storage:
        raise TraceError(
            explain("np.fill_diagonal cannot take its values from the array", "Give it a `.copy()`.")
        )
    steps = xp.arange(python_int(shapes.minimum(*array.dims[:2])))
    if not xp.ndim(val):
        array[(steps,) * array.ndim] = val
    elif not is_empty(xp.size(val)):
        values = xp.array(val, array.dtype).flatten()
        array[(steps,) * array.ndim] = xp.take(values, steps, mode="wrap")


@implements(np.lib.stride_tricks.sliding_window_view, folds=False)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: Any = False, writeable: Any = False
) -> Any:
    array, shapes, widths = as_array(x), current().shapes, as_shape(window_shape)
    if writeable:
        advice = "Write to slices of the array itself."
        raise NoGraphForm(explain("sliding windows that can be written to cannot be compiled", advice))
    axes = range(array.ndim) if axis is None else [as_axis(k, array.ndim) for k in as_sequence(axis)]
    if len(axes) != len(widths):
        raise ShapeError(explain(f"a window of rank {len(widths)} cannot slide along {len(axes)} axes"))
    counts = list(array.dims)
    for k, width in zip(axes, widths, strict=True):
        if not shapes.presume(counts[k], ">=", width):
            both = shapes.show_shape(widths), shapes.show_shape(array.dims)
            raise ShapeError(explain("a window of shape {} does not fit in shape {}".format(*both)))
        counts[k] = shapes.simplify(counts[k] - width + 1)
    return array.through(Windows(tuple(axes), (*counts, *widths)), Layout.UNKNOWN)
