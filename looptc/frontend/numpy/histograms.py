"""`np.bincount` and `np.histogram`."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.boolean_masks import Selected, are_selected_vectors
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import as_vector, known, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.searching import element_at
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_int, as_shape, float_type, require_data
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


def _slots_among_equal(samples: Any, edges: Any) -> Any:
    """One more than each sample's bin, or 0. A division is right to within one bin, and edges settle it."""
    samples, last = samples.astype(np.result_type(samples.dtype, edges.dtype)), edges.shape[0] - 2
    low, high = edges[0], edges[-1]
    # Halves keep a span that is wider than the type's range finite.
    scale = xp.where(high / 2 - low / 2 < np.finfo(samples.dtype).max / 4, 1, 0.5).astype(samples.dtype)
    share = (samples * scale - low * scale) / (high * scale - low * scale)
    is_inside = (samples >= low) & (samples <= high)
    guess = xp.where(is_inside, share * (last + 1), 0).astype(np.int32)
    guess = xp.clip(guess, 0, last).astype(INT64)
    is_past = (samples >= element_at(edges, guess + 1)) & (guess != last)
    return xp.where(is_inside, guess + 1 - (samples < element_at(edges, guess)) + is_past, 0)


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
        edges = as_vector(bins, "bins")
        fail_where(edges[:-1] > edges[1:], ValueError, "the bins must increase")
    elif range is None:
        edges = _edges_around(samples, as_int(bins))
    else:
        edges = operand(np.histogram_bin_edges(np.zeros(0, samples.dtype), *known((bins, range), "bins")))
    last = edges.shape[0] - 1
    # The two ends collect what is out of range. The last bin has both of its edges.
    can_estimate = not xp.ndim(bins) and edges.dtype.itemsize > 2 and last <= _MOST_ESTIMATED
    if can_estimate and not isinstance(samples, Selected):
        slots = _slots_among_equal(samples, edges)
    else:
        slots = xp.where(samples == edges[-1], last, xp.searchsorted(edges, samples, "right"))
    added = operand(1) if weights is None else operand(weights).flatten()
    counts = xp.zeros(last + 2, np.result_type(added.dtype, INT64))
    call(np.add.at, counts, slots, added)
    counts = counts[1:-1].astype(added.dtype)
    return counts / xp.diff(edges).astype(FLOAT64) / counts.sum() if density else counts, edges
