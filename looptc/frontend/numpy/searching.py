"""Binary search, and what it serves: `np.digitize` and `np.interp`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import ge
from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.numpy.differentiable import with_slopes
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.gathers import known_below
from looptc.frontend.numpy.namespace import as_vector, has_shape, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import reshaped_copy
from looptc.frontend.routines.searches import bisect, search_in_blocks
from looptc.frontend.routines.sorting_networks import sorts_before
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import FLOAT64, INT64
from looptc.graph.nodes import DType
from looptc.symbolic.dims import Dim, element_count

# The steps of a search are unrolled, so that it runs in vector lanes. For a symbolic size their number is
# rounded up to a multiple of this, and one variant serves all the sizes that it covers.
_STEP_GROUP = 4
_MOST_STEPS = 48
# From these sizes on, keys are searched for in blocks, whose loops fuse with nothing and are more to compile.
_LONG_TABLE, _MANY_KEYS = 8, 4096


def _search_steps(extent: Dim) -> int:
    if isinstance(extent, int):
        return extent.bit_length()
    shapes = current().shapes
    counts = range(2 * _STEP_GROUP, _MOST_STEPS, _STEP_GROUP)
    if shapes.example(extent) is None:
        # A size that is data may still have a bound, as that of `np.unique` has.
        return next((count for count in counts if shapes.proves(2**count - 1 - extent)), _MOST_STEPS)
    return next((count for count in counts if shapes.require(2**count - 1, ">=", extent)), _MOST_STEPS)


def element_at(table: Any, subscripts: Any) -> Any:
    """For subscripts that are sure to be in range."""
    return xp.take(table, known_below(as_array(subscripts).astype(INT64), table.dims[0]))


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, keys = as_vector(a, "a"), operand(v)
    if side not in ("left", "right"):
        raise ValueError(explain(f"the side is 'left' or 'right', not {side!r}"))
    dtype = np.result_type(table.dtype, keys.dtype)
    if dtype.kind == "c":
        raise NoGraphForm(explain("a search among complex numbers cannot be compiled", "Take their `.real`."))
    if sorter is not None and not has_shape(operand(sorter), table.shape):
        raise ShapeError(explain("the sorter needs one position for each element"))
    table = table if sorter is None else xp.take(table, sorter)
    return _search(table, keys.astype(dtype), side, lambda _, counts: counts, INT64)


def _search(table: Any, keys: Any, side: str, finish: Callable[[Any, Any], Any], dtype: DType) -> Any:
    """`finish(keys, counts)`, of this type, where each count is that of the entries before its key."""
    context, size, extent = current(), table.shape[0], table.dims[0]
    sizes = (context.shapes.example(element_count(x.dims)) or 0 for x in (table, keys))
    are_many = all(map(ge, sizes, (_LONG_TABLE, _MANY_KEYS)))
    # One key has no use for lanes, and a slice whose bounds are data is often short.
    is_walked = not keys.ndim and context.shapes.example(extent) is None and context.part(Lessons).can_grow
    may_be_empty = not (is_walked or context.shapes.ensure(extent - 1))
    table = xp.pad(table, (0, 1)) if may_be_empty else table

    def is_passed(at: Any, keys: Any) -> Any:
        entry = element_at(table, at).astype(keys.dtype)
        return sorts_before(entry, keys) if side == "left" else ~sorts_before(keys, entry)

    if is_walked:
        return finish(keys, bisect(keys[()], np.int64(0), size, is_passed))[()]
    # A GPU, whose memory cannot grow, has a thread for each key and so no use for blocks.
    if are_many and Provenance.DATA in keys.origin and context.part(Lessons).can_grow:
        result = xp.empty(keys.size, dtype)
        search_in_blocks(keys.flatten(), size, is_passed, finish, result)
        return reshaped_copy(result, keys.dims)
    count = xp.zeros(keys.shape, INT64)
    for bit in reversed(range(_search_steps(extent))):
        trial = xp.minimum(count + 2**bit, size)
        at = xp.maximum(trial - 1, 0) if may_be_empty else trial - 1
        count = xp.where(is_passed(at, keys), trial, count)
    return finish(keys, count)[()]


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges, side = as_vector(bins, "bins"), "left" if right else "right"
    rises, falls = xp.any(edges[1:] > edges[:-1]), xp.any(edges[1:] < edges[:-1])
    fail_where(rises & falls, ValueError, "the bins must increase or decrease")
    found = searchsorted(xp.where(falls, edges[::-1], edges), x, side)
    return xp.where(falls, edges.shape[0] - found, found)[()]


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    knots, values = as_vector(xp, "xp"), as_vector(fp, "fp")
    if "c" in (knots.dtype.kind, values.dtype.kind, operand(x).dtype.kind):
        raise NoGraphForm(explain("np.interp of complex numbers cannot be compiled", "Take each part."))
    shapes = current().shapes
    if not (shapes.presume(knots.dims[0], "==", values.dims[0]) and shapes.presume(knots.dims[0], ">=", 1)):
        raise ShapeError(explain("`xp` and `fp` must have one length, of at least 1"))
    given = operand(x).astype(FLOAT64), knots.astype(FLOAT64), values.astype(FLOAT64)
    return _interpolated(*given, left, right) if period is None else _periodic(*given, period)


def _periodic(points: Any, knots: Any, values: Any, period: Any) -> Any:
    fail_where(xp.equal(period, 0), ValueError, "period must be a non-zero value")
    period = abs(period)
    order = xp.argsort(knots % period)
    knots, values = (knots % period)[order], values[order]
    knots = xp.concatenate([knots[-1:] - period, knots, knots[:1] + period])
    return _interpolated(points % period, knots, xp.pad(values, 1, "wrap"), None, None)


def _interpolated(points: Any, knots: Any, values: Any, left: Any, right: Any) -> Any:
    ends = [end if end is None else operand(end).astype(FLOAT64).reshape(()) for end in (left, right)]
    return _search(knots, points, "right", partial(_between_knots, knots, values, ends), FLOAT64)


def _between_knots(knots: Any, values: Any, ends: list[Any], points: Any, passed: Any) -> Any:
    last = knots.shape[0] - 1
    low, high = xp.maximum(passed - 1, 0), xp.minimum(passed, last)
    (x0, y0), (x1, y1) = ((element_at(knots, k), element_at(values, k)) for k in (low, high))
    slope = (y1 - y0) / (x1 - x0)
    # Beside an infinite value, the line from one end may be NaN while that from the other is not.
    from_low, from_high = slope * (points - x0) + y0, slope * (points - x1) + y1
    inside = xp.where(xp.isnan(from_low), xp.where(xp.isnan(from_high) & (y0 == y1), y0, from_high), from_low)
    cases = [
        xp.isnan(points) & (last > 0),
        points < knots[0],
        points > knots[-1],
        (points == x0) | (low == high),
    ]
    at_knot = with_slopes(y0, lambda: from_low)
    return xp.select(cases, [points, *(y0 if end is None else end for end in ends), at_knot], inside)
