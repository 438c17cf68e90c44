"""Mathematical functions that are written with others: angles, differences, integrals."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.differentiable import sinc_near_zero, with_slopes
from looptc.frontend.numpy.namespace import has_shape, inexact, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.slicing import along
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_axes, as_axis, as_operand, result_type
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.support.numpy_changes import UNWRAP_CONVERTS_FIRST


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * operand(x)
    return with_slopes(xp.where(angle == 0, 1, xp.sin(angle) / angle), lambda: sinc_near_zero(angle))[()]


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return xp.trunc(x, out=out)


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    array = operand(z)
    radians = xp.arctan2(array.imag, array.real) if array.dtype.kind == "c" else xp.arctan2(0, array)
    return radians * (180 / np.pi) if deg else radians


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return operand(x).imag == 0


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return operand(x).imag != 0


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    values = operand(y)
    k = as_axis(axis, values.ndim)
    if x is None:
        widths = dx
    elif xp.ndim(x) == 1:
        widths = xp.diff(x)[(..., *(None,) * (values.ndim - 1 - k))]
    else:
        widths = xp.diff(x, axis=axis)
    return (widths * (values[along(k, slice(1, None))] + values[along(k, slice(-1))]) / 2.0).sum(axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    phases = operand(p)
    dtype = result_type(phases, as_operand(period))
    if dtype.kind != "f":
        raise NoGraphForm(explain("np.unwrap compiles for floats", "Give the period as a float."))
    if UNWRAP_CONVERTS_FIRST:
        phases, discont = phases.astype(dtype), None if discont is None else operand(discont).astype(dtype)
    jumps, half = xp.diff(phases, axis=axis), period / 2
    wrapped = (jumps + half) % period - half
    wrapped = xp.where((wrapped == -half) & (jumps > 0), half, wrapped)
    turns = xp.where(abs(jumps) < (half if discont is None else discont), 0, wrapped - jumps)
    result = phases.astype(wrapped.dtype)
    result[along(as_axis(axis, phases.ndim), slice(1, None))] += xp.cumsum(turns, axis)
    return result


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    given = operand(f)
    if given.dtype.kind == "b":
        raise TraceError(explain("bools have no gradient", "Convert them with `.astype`."))
    values, axes = inexact(given), as_axes(axis, given.ndim)
    spacings = varargs or (1.0,)
    spacings = spacings * len(axes) if len(spacings) == 1 and not xp.ndim(spacings[0]) else spacings
    if len(spacings) != len(axes):
        raise TraceError(explain(f"np.gradient has {len(spacings)} spacings for {len(axes)} axes"))
    if edge_order not in (1, 2):
        raise ValueError(explain(f"the edge order is 1 or 2, not {edge_order}"))
    slopes = tuple(_slope(values, k, step, int(edge_order)) for k, step in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _slope(values: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    if not current().shapes.presume(values.dims[axis], ">=", edge_order + 1):
        raise ShapeError(explain(f"this gradient needs {edge_order + 1} elements along axis {axis}"))

    def part(start: int | None, stop: int | None, source: Any = values) -> Any:
        return source[along(axis, slice(start, stop))]

    if xp.ndim(spacing):
        points = inexact(spacing)
        if not has_shape(points, [values.shape[axis]]):
            raise ShapeError(explain(f"the coordinates of axis {axis} must be a vector of its length"))
        gaps = xp.expand_dims(xp.diff(points), [k for k in range(values.ndim) if k != axis])
        rises = (part(1, None) - part(0, -1)) / gaps
        before, after = part(0, -1, gaps), part(1, None, gaps)
        uneven = (part(0, -1, rises) * after + part(1, None, rises) * before) / (before + after)
        # Over even gaps, a NaN or an infinity does not reach its own place.
        even = (part(2, None) - part(0, -2)) / (before + after)
        middle = with_slopes(xp.where(before == after, even, uneven), lambda: uneven)
    else:
        gaps = as_operand(spacing)
        rises = (part(1, None) - part(0, -1)) / gaps
        middle = (part(2, None) - part(0, -2)) / (2.0 * gaps)
    first, last = part(0, 1, rises), part(-1, None, rises)
    if edge_order == 2:
        # The slope of a parabola is linear, and the rise over a gap is its value at the gap's centre.
        first, last = 2 * first - part(0, 1, middle), 2 * last - part(-1, None, middle)
    return xp.concatenate([x.astype(values.dtype) for x in (first, middle, last)], axis)
