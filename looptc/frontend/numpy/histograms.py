"""`np.bincount`, and histograms."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, ShapeError, TraceError, explain
from looptc.frontend.numpy.boolean_masks import Selected, are_selected_vectors
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.gathers import known_below
from looptc.frontend.numpy.namespace import as_vector, is_empty, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.searching import element_at
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_int,
    as_operand,
    as_shape,
    float_type,
    has_traced,
    is_sequence,
    require_data,
    result_type,
)
from looptc.frontend.tracer.positions import FAR
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph.dtypes import FLOAT64, INT64

# A float32 quotient finds the place among this many equal bins, to within one.
_MOST_ESTIMATED = 1 << 20


def _require_weights(samples: Any, weights: Any) -> None:
    if weights is None or are_selected_vectors(samples, weights):
        return
    if not shapes_agree(operand(samples).dims, operand(weights).dims):
        raise ShapeError(explain("there must be one weight for each element"))


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    labels, (least,) = as_vector(x, "x"), as_shape(minlength)
    if labels.dtype.kind not in "biu":
        raise TraceError(explain(f"np.bincount counts integers, not {labels.dtype}"))
    added = operand(1) if weights is None else as_vector(weights, "weights")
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
    if not isinstance(labels, Selected) and current().shapes.equal(labels.dims[0], 0):
        return counts.astype(INT64)
    call(np.add.at, counts, labels, added)
    return counts


def _equal_edges(samples: Any, count: int, ends: Any) -> Any:
    """NumPy's edges to the bit, since samples often lie on them."""
    if count < 1:
        raise ValueError(explain(f"a histogram cannot have {count} bins"))
    if ends is None:
        samples, has_none = samples.astype(float_type(samples.dtype)), xp.equal(samples.size, 0)
        low = xp.where(has_none, 0, xp.min(samples, initial=np.inf))
        high = xp.where(has_none, 1, xp.max(samples, initial=-np.inf))
    else:
        dtype = float_type(result_type(*map(as_operand, ends), 0.0))
        low, high = (operand(end).astype(dtype) for end in ends)
    is_range = xp.isfinite(low) & xp.isfinite(high) & (low <= high)
    fail_where(~is_range, ValueError, "the range of a histogram must be finite, and must not decrease")
    low, high = xp.where(low == high, low - 0.5, low), xp.where(low == high, high + 0.5, high)
    return xp.linspace(low, high, count + 1)


def _edges_by_formula(edges: Any, positions: Any) -> Any:
    """As `linspace` computes all but the last, which in vector lanes is quicker than to look them up."""
    return positions.astype(edges.dtype) * ((edges[-1] - edges[0]) / (edges.shape[0] - 1)) + edges[0]


def _follow_the_formula(edges: Any, ends: Any) -> bool:
    """Edges between given ends may have been computed in a wider type, and then rounded."""
    if ends is None or has_traced(ends):
        return ends is None
    known = current().evaluator.value(edges.node)
    with np.errstate(all="ignore"):
        return np.array_equal(_edges_by_formula(known, np.arange(len(known) - 1)), known[:-1])


def _slots_among_equal(samples: Any, edges: Any, edges_at: Callable[[Any, Any], Any]) -> Any:
    """One more than each sample's bin, or 0. A division is right to within one bin, and edges settle it."""
    samples, last = samples.astype(np.result_type(samples.dtype, edges.dtype)), edges.shape[0] - 2
    low, high = edges[0], edges[-1]
    # Halves keep a span that is wider than the type's range finite.
    scale = xp.where(high / 2 - low / 2 < np.finfo(samples.dtype).max / 4, 1, 0.5).astype(samples.dtype)
    share = (samples * scale - low * scale) / (high * scale - low * scale)
    is_inside = (samples >= low) & (samples <= high)
    guess = xp.where(is_inside, share * (last + 1), 0).astype(np.int32)
    guess = xp.clip(guess, 0, last)
    is_past = (samples >= edges_at(edges, guess + 1)) & (guess != last)
    slots = xp.where(is_inside, guess + 1 - (samples < edges_at(edges, guess)) + is_past, 0).astype(INT64)
    return known_below(slots, edges.dims[0] + 1)


def _slots(samples: Any, edges: Any, are_equal: bool, ends: Any = None) -> Any:
    """One more than each sample's bin. The two ends collect what is out of range."""
    last = edges.shape[0] - 1
    can_estimate = are_equal and edges.dtype.itemsize > 2 and last <= _MOST_ESTIMATED
    if can_estimate and not isinstance(samples, Selected):
        edges_at = _edges_by_formula if _follow_the_formula(edges, ends) else element_at
        return _slots_among_equal(samples, edges, edges_at)
    # The last bin has both of its edges.
    return xp.where(samples == edges[-1], last, xp.searchsorted(edges, samples, "right"))


def _samples_of(a: Any, bins: Any) -> Any:
    samples = operand(a).flatten()
    if isinstance(bins, str) or samples.dtype.kind == "c":
        cause = "a histogram compiles for real samples, and no rule that finds the number of bins"
        raise NoGraphForm(explain(cause, "Give the number or the edges, and convert with `.astype`."))
    return samples.astype(np.uint8) if samples.dtype.kind == "b" else samples


def _given_edges(bins: Any) -> Any:
    edges = as_vector(bins, "bins")
    fail_where(edges[:-1] > edges[1:], ValueError, "the bins must increase")
    return edges


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    samples = _samples_of(a, bins)
    if xp.ndim(bins):
        return _given_edges(bins)
    if range is not None and not has_traced(range):
        return operand(np.histogram_bin_edges(np.zeros(0, samples.dtype), as_int(bins), range))
    dtype = float_type(
        result_type(operand(samples.dtype.type(0)), *map(as_operand, () if range is None else range))
    )
    edges = _equal_edges(samples, as_int(bins), range).astype(dtype)
    fail_where(edges[:-1] >= edges[1:], ValueError, "there are too many bins for the range of the samples")
    return edges


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    samples, edges = _samples_of(a, bins), histogram_bin_edges(a, bins, range)
    _require_weights(a, weights)
    added = operand(1) if weights is None else operand(weights).flatten()
    counts = xp.zeros(edges.shape[0] + 1, np.result_type(added.dtype, INT64))
    call(np.add.at, counts, _slots(samples, edges, not xp.ndim(bins), range), added)
    counts = counts[1:-1].astype(added.dtype)
    return counts / xp.diff(edges).astype(FLOAT64) / counts.sum() if density else counts, edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    is_table = isinstance(sample, np.ndarray) and sample.ndim == 2
    columns = [*(operand(sample).T if is_table else xp.atleast_2d(sample))]
    each = bins if is_sequence(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not 0 < len(columns) == len(each) == len(ranges) or columns[0].ndim != 1:
        raise ValueError(
            explain("a histogram needs a vector of samples, bins and a range for each dimension")
        )
    _require_weights(columns[0], weights)
    edges, slots = [], []
    for column, given, ends in zip(columns, each, ranges, strict=True):
        samples = _samples_of(column, given)
        if ends is None and float_type(samples.dtype) != FLOAT64 and not xp.ndim(given):
            # The edges around no samples are float64, whatever the samples' type.
            if current().shapes.is_scoped(samples.dims[0]):
                fail_where(xp.equal(samples.size, 0), NeedsPython, "a histogram has no samples")
            elif is_empty(samples.size):
                ends = 0, 1
        edges.append(_given_edges(given) if xp.ndim(given) else _equal_edges(samples, as_int(given), ends))
        slots.append(_slots(samples, edges[-1], are_equal=False))
    counts = xp.zeros([line.shape[0] + 1 for line in edges])
    call(
        np.add.at,
        counts,
        tuple(slots),
        1 if weights is None else operand(weights).astype(FLOAT64, casting="safe"),
    )
    counts = counts[(slice(1, -1),) * len(edges)].copy()
    if density:
        counts = reduce(xp.divide, xp.ix_(*map(xp.diff, edges)), counts) / counts.sum()
    return counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    are_edges = is_sequence(bins) and len(bins) > 2
    counts, edges = histogramdd([x, y], [bins] * 2 if are_edges else bins, range, density, weights)
    return counts, *edges
