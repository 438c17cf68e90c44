"""Binary search, and what it serves: interpolation, bins and counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.boolean_masks import Selected, are_selected_vectors
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.gathers import known_below
from looptc.frontend.numpy.namespace import has_shape, known, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.sequential import require_data
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_int, as_shape, float_type
from looptc.frontend.tracer.positions import FAR
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph.dtypes import FLOAT64, INT64
from looptc.symbolic.dims import Dim

# The steps of a search are unrolled, so that it runs in vector lanes. For a symbolic size their number is
# rounded up to a multiple of this, and one variant serves all the sizes that it covers.
_STEP_GROUP = 4
_MOST_STEPS = 48


def _search_steps(extent: Dim) -> int:
    if isinstance(extent, int):
        return extent.bit_length()
    shapes = current().shapes
    counts = () if shapes.example(extent) is None else range(2 * _STEP_GROUP, _MOST_STEPS, _STEP_GROUP)
    return next((count for count in counts if shapes.require(2**count - 1, ">=", extent)), _MOST_STEPS)


def _vector(value: Any, name: str) -> Any:
    array = operand(value)
    if array.ndim != 1:
        raise ShapeError(explain(f"`{name}` must be a vector, not an array of rank {array.ndim}"))
    return array


def _at(table: Any, subscripts: Any) -> Any:
    """For subscripts that are sure to be in range."""
    return xp.take(table, known_below(as_array(subscripts), table.dims[0]))


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, keys = _vector(a, "a"), operand(v)
    if side not in ("left", "right"):
        raise ValueError(explain(f"the side is 'left' or 'right', not {side!r}"))
    dtype = np.result_type(table.dtype, keys.dtype)
    if dtype.kind == "c":
        raise NoGraphForm(explain("a search among complex numbers cannot be compiled", "Take their `.real`."))
    if sorter is not None and not has_shape(operand(sorter), table.shape):
        raise ShapeError(explain("the sorter needs one position for each element"))
    table, keys = table if sorter is None else xp.take(table, sorter), keys.astype(dtype)
    size, count, steps = table.shape[0], xp.zeros(keys.shape, INT64), _search_steps(table.dims[0])
    may_be_empty = not current().shapes.ensure(table.dims[0] - 1)
    table = xp.pad(table, (0, 1)) if may_be_empty else table
    for bit in reversed(range(steps)):
        trial = xp.minimum(count + 2**bit, size)
        entry = _at(table, xp.maximum(trial - 1, 0) if may_be_empty else trial - 1).astype(dtype)
        count = xp.where(
            _sorts_before(entry, keys) if side == "left" else ~_sorts_before(keys, entry), trial, count
        )
    return count[()]


def _sorts_before(left: Any, right: Any) -> Any:
    """NaN sorts last."""
    return ~(left >= right) & (left == left) if left.dtype.kind == "f" else left < right


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges, side = _vector(bins, "bins"), "left" if right else "right"
    rises, falls = xp.any(edges[1:] > edges[:-1]), xp.any(edges[1:] < edges[:-1])
    fail_where(rises & falls, ValueError, "the bins must increase or decrease")
    found = searchsorted(xp.where(falls, edges[::-1], edges), x, side)
    return xp.where(falls, edges.shape[0] - found, found)[()]


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, values = _vector(xp, "xp"), _vector(fp, "fp")
    if "c" in (knots.dtype.kind, values.dtype.kind, operand(x).dtype.kind):
        raise NoGraphForm(explain("np.interp of complex numbers cannot be compiled", "Take each part."))
    shapes = current().shapes
    if not (shapes.presume(knots.dims[0], "==", values.dims[0]) and shapes.presume(knots.dims[0], ">=", 1)):
        raise ShapeError(explain("`xp` and `fp` must have one length, of at least 1"))
    return _interpolated(
        operand(x).astype(FLOAT64), knots.astype(FLOAT64), values.astype(FLOAT64), left, right
    )


def _interpolated(points: Any, knots: Any, values: Any, left: Any, right: Any) -> Any:
    passed, last = searchsorted(knots, points, "right"), knots.shape[0] - 1
    low, high = xp.maximum(passed - 1, 0), xp.minimum(passed, last)
    (x0, y0), (x1, y1) = ((_at(knots, k), _at(values, k)) for k in (low, high))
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
    ends = [y0 if end is None else operand(end).astype(FLOAT64).reshape(()) for end in (left, right)]
    return xp.select(cases, [points, *ends, y0], inside)[()]


def _require_weights(samples: Any, weights: Any) -> None:
    if weights is None or are_selected_vectors(samples, weights):
        return
    if not shapes_agree(operand(samples).dims, operand(weights).dims):
        raise ShapeError(explain("there must be one weight for each element"))


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    labels, (least,) = _vector(x, "x"), as_shape(minlength)
    if labels.dtype.kind not in "biu":
        raise TraceError(explain(f"np.bincount counts integers, not {labels.dtype}"))
    added = operand(1) if weights is None else _vector(weights, "weights")
    if weights is not None and not np.can_cast(added.dtype, FLOAT64):
        raise TraceError(explain(f"the weights of np.bincount are real, not {added.dtype}"))
    _require_weights(labels, weights)
    if not isinstance(labels, Selected):
        require_data(labels.node, added.node)
    labels = labels.astype(INT64) if labels.dtype in (np.bool_, np.uint64) else labels
    # As an unsigned number, a negative one is the largest. So one pass finds it too.
    highest = xp.max(labels.astype(f"u{labels.dtype.itemsize}"), initial=0).astype(labels.dtype)
    fail_where(highest < 0, ValueError, "np.bincount cannot count a negative number")
    length = xp.maximum(
        xp.minimum(highest.astype(INT64), FAR) + xp.minimum(labels.size, 1), python_int(least)
    )
    size = current().builder.let(as_array(xp.minimum(length, FAR)).node, "size", least, FAR)
    counts = xp.zeros(python_int(size), INT64 if weights is None else FLOAT64)
    call(np.add.at, counts, labels, added)
    return counts


def _edges_around(samples: Any, count: int) -> Any:
    """NumPy's edges to the bit, since samples often lie on them."""
    if count < 1:
        raise ValueError(explain(f"a histogram cannot have {count} bins"))
    samples, is_empty = samples.astype(float_type(samples.dtype)), xp.equal(samples.size, 0)
    low = xp.where(is_empty, 0, xp.min(samples, initial=np.inf))
    high = xp.where(is_empty, 1, xp.max(samples, initial=-np.inf))
    fail_where(~(xp.isfinite(low) & xp.isfinite(high)), ValueError, "the range of the samples is not finite")
    low, high = xp.where(low == high, low - 0.5, low), xp.where(low == high, high + 0.5, high)
    # The maximum keeps the product and the sum from becoming one rounded operation.
    offsets = xp.maximum(xp.arange(count).astype(low.dtype) * ((high - low) / count), 0)
    edges = xp.append(offsets + low, high)
    fail_where(edges[:-1] >= edges[1:], ValueError, "there are too many bins for the range of the samples")
    return edges


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    samples = operand(a).flatten()
    if samples.dtype.kind == "b":
        samples = samples.astype(np.uint8)
    if isinstance(bins, str) or samples.dtype.kind == "c":
        cause = "np.histogram compiles for real samples, and no rule that finds the number of bins"
        raise NoGraphForm(explain(cause, "Give the number or the edges, and convert with `.astype`."))
    _require_weights(a, weights)
    if xp.ndim(bins):
        edges = _vector(bins, "bins")
        fail_where(edges[:-1] > edges[1:], ValueError, "the bins must increase")
    elif range is None:
        edges = _edges_around(samples, as_int(bins))
    else:
        edges = operand(np.histogram_bin_edges(np.zeros(0, samples.dtype), *known((bins, range), "bins")))
    last = edges.shape[0] - 1
    # The two ends collect what is out of range. The last bin has both of its edges.
    slots = xp.where(samples == edges[-1], last, xp.searchsorted(edges, samples, "right"))
    added = operand(1) if weights is None else operand(weights).flatten()
    counts = xp.zeros(last + 2, np.result_type(added.dtype, INT64))
    call(np.add.at, counts, slots, added)
    counts = counts[1:-1].astype(added.dtype)
    return counts / xp.diff(edges).astype(FLOAT64) / counts.sum() if density else counts, edges
