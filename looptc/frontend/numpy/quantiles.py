"""Medians, quantiles and percentiles, and their forms that leave NaN out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, TraceError, explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.gathers import known_below
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import reshaped_copy
from looptc.frontend.numpy.sorting import (
    LONGEST_SELECTION_NETWORK,
    MOST_SELECTED_RANKS,
    fixed_length,
    greatest_extent,
    rows_along,
    sorted_rows,
)
from looptc.frontend.numpy.ufuncs import deliver
from looptc.frontend.routines.quickselect import select_from_rows
from looptc.frontend.routines.sorting_networks import (
    columns_of,
    count_nan,
    has_nan,
    through_network,
    without_nan,
)
from looptc.frontend.tracer.array import new_array, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import as_axes, as_operand, float_type, is_weak, require_data
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.builder import working_type
from looptc.graph.dtypes import FLOAT64, INT64
from looptc.graph.nodes import DType
from looptc.support.numpy_changes import QUANTILE_CONVERTS_NUMBERS
from looptc.symbolic.dims import element_count

# Hyndman and Fan's alpha and beta, for the methods that interpolate between plotting positions.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _longest_sorted(dtype: DType) -> int:
    """Up to this length NumPy's vectorised sort beats quickselect. A GPU or an export has no NumPy."""
    return 1024 if dtype.itemsize >= 4 and current().can_restart else 0


def _padded_columns(windows: Any, first_axis: int) -> list[Any]:
    """The elements of windows whose extents change but stay small, filled up with a value that sorts last."""
    dims = windows.dims[first_axis:]
    bounds: list[int] = []
    if not any(map(current().shapes.is_scoped, dims)):
        return []
    for dim in dims:
        if (bound := greatest_extent(dim, windows, LONGEST_SELECTION_NETWORK // prod(bounds))) is None:
            return []
        bounds.append(bound)
    dtype = windows.dtype
    last = np.inf if dtype.kind == "f" else True if dtype.kind == "b" else np.iinfo(dtype).max
    widths = [(0, bound - extent) for bound, extent in zip(bounds, windows.shape[first_axis:], strict=True)]
    padded = xp.pad(windows, [(0, 0)] * first_axis + widths, constant_values=dtype.type(last))
    return [padded[(..., *place)] for place in np.ndindex(*bounds)]


class _Samples:
    """An array with the reduced axes as one, the last. Each row's statistic comes from `count` numbers."""

    def __init__(self, a: Any, axis: Any, skips_nan: bool) -> None:
        array = operand(a)
        self.axes = as_axes(axis, array.ndim)
        kept = [k for k in range(array.ndim) if k not in self.axes]
        shape = (*(array.dims[k] for k in kept), element_count(array.dims[k] for k in self.axes))
        windows = array.transpose(*kept, *self.axes)
        self.rows = rows_along(reshaped_copy(windows, shape), -1)[0]
        self.skips_nan = skips_nan and array.dtype.kind == "f"
        is_short = fixed_length(self.rows, LONGEST_SELECTION_NETWORK) is not None
        self.columns = columns_of(self.rows) if is_short else _padded_columns(windows, len(kept))
        self.count = operand(self.rows.shape[-1])
        if self.skips_nan:
            missing = count_nan(self.columns) if self.columns else xp.isnan(self.rows).sum(-1)
            self.count = self.count - missing

    def at(self, ranks: Sequence[Any]) -> list[Any]:
        """For each array of ranks, the values that sorted rows have there. Its last axes are the batch's."""
        ranks = [xp.clip(x, 0, xp.maximum(self.count - 1, 0)) for x in ranks]
        each = element_count(ranks[0].dims[: max(ranks[0].ndim - self.rows.ndim + 1, 0)])
        if self.columns and each == 1:
            return self._from_network(ranks)
        rows, batch = self.rows, self.rows.shape[:-1]
        require_data(rows.node)
        shape = xp.broadcast_shapes(ranks[0].shape, batch)
        spread = xp.stack([xp.broadcast_to(x, shape) for x in ranks], -1)
        # The ranks of one quantile stay neighbours, since the second then costs little.
        extra = range(len(shape) - len(batch))
        wanted = xp.moveaxis(spread, extra, [k + len(batch) for k in extra])
        flat = reshaped_copy(wanted, (*rows.dims[:-1], each * len(ranks)))
        is_few = isinstance(each, int) and 1 <= each * len(ranks) <= MOST_SELECTED_RANKS
        if 0 in rows.dims or (is_few and not self.columns and current().is_for_cpu):
            found = xp.zeros(flat.shape, rows.dtype)
            if 0 not in rows.dims:
                select_from_rows(rows, flat, found, _longest_sorted(rows.dtype))
        else:
            # A row of no elements gets one, at which its ranks point.
            ordered = sorted_rows(rows)
            if not current().shapes.ensure(rows.dims[-1] - 1):
                ordered = xp.concatenate([ordered, xp.zeros((*batch, 1), rows.dtype)], -1)
            found = xp.take_along_axis(ordered, known_below(flat, ordered.dims[-1]), -1)
        values = xp.moveaxis(reshaped_copy(found, wanted.dims), [k + len(batch) for k in extra], extra)
        return [values[..., k] for k in range(len(ranks))]

    def _from_network(self, ranks: Sequence[Any]) -> list[Any]:
        columns = without_nan(self.columns) if self.skips_nan else self.columns
        if all(
            x.origin in (Provenance.INDEX, Provenance.CAPTURED) and element_count(x.dims) == 1 for x in ranks
        ):
            places = [current().evaluator.value(x.node).item() for x in ranks]
            found = through_network(columns, places)
            return [found[k] for k in places]
        found = through_network(columns, range(len(columns)))
        return [reduce(lambda rest, k: xp.where(x == k, found[k], rest), found, found[0]) for x in ranks]

    def finish(self, result: Any, leading: Sequence[Any], dtype: DType, out: Any, keepdims: Any) -> Any:
        """A row with no numbers, or with a NaN that counts, gives NaN."""
        if dtype.kind == "f":
            is_lost = self.count == 0
            if self.rows.dtype.kind == "f" and not self.skips_nan:
                is_lost |= has_nan(self.columns) if self.columns else xp.isnan(self.rows).any(-1)
            result = xp.where(is_lost, np.nan, result)
        result = xp.broadcast_to(result.astype(dtype), (*leading, *self.rows.shape[:-1]))
        if keepdims:
            result = xp.expand_dims(result, [len(leading) + k for k in self.axes])
        return deliver((new_array if keepdims else new_result)(result.node, self.rows), out)


def _median(
    skips_nan: bool,
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    keepdims: Any = False,
) -> Any:
    samples = _Samples(a, axis, skips_nan)
    count, dtype, length = samples.count, float_type(samples.rows.dtype), samples.rows.dims[-1]
    if isinstance(length, int) and length % 2 and not samples.skips_nan:
        (middle,) = samples.at([count >> 1])
    else:
        low, high = (x.astype(working_type(dtype)) for x in samples.at([(count - 1) >> 1, count >> 1]))
        middle = xp.where(count & 1, low, (low + high) / 2)
    return samples.finish(middle, (), dtype, out, keepdims)


def _position(method: str, count: Any, q: Any) -> Any:
    """Where the quantile lies among the ranks, in NumPy's order of operations, since it is then rounded."""
    size, scaled = count.astype(q.dtype), (count - 1).astype(q.dtype) * q
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        return size * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "closest_observation":
        between = size * q - 1 - 0.5
        return xp.floor(between) + ~((between == xp.floor(between)) & (between % 2 == 1))
    positions: dict[str, Callable[[], Any]] = {
        "linear": lambda: scaled,
        "lower": lambda: xp.floor(scaled),
        "higher": lambda: xp.ceil(scaled),
        "nearest": lambda: xp.rint(scaled),
        "midpoint": lambda: 0.5 * (xp.floor(scaled) + xp.ceil(scaled)),
        "inverted_cdf": lambda: xp.ceil(size * q - 1),
        "averaged_inverted_cdf": lambda: size * q - 1,
    }
    return positions[method]()


def _interpolated(samples: _Samples, method: str, position: Any, dtype: DType) -> Any:
    below = xp.floor(position)
    low, high = samples.at([below.astype(INT64), below.astype(INT64) + 1])
    share = position - below
    if method == "averaged_inverted_cdf":
        share = xp.where(share == 0, 0.5, 1).astype(share.dtype)
    # From the nearer end, so that both ends are met exactly.
    step = high - low
    return xp.where(share < 0.5, low + step * share.astype(dtype), high - step * (1 - share).astype(dtype))


def _result_type(function: Any, data: DType, q: Any, method: Any) -> DType:
    """NumPy is asked, since its rules have changed from release to release."""
    like = q.__class__(0) if is_weak(q) else np.zeros((1,) * q.ndim, q.dtype)
    try:
        dtype: DType = function(np.zeros(1, data), like, method=method).dtype
    except (TypeError, ValueError) as error:
        raise (ValueError if isinstance(error, ValueError) else TraceError)(explain(str(error))) from None
    return dtype


def _quantile(
    function: Any,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    method: Any = "linear",
    keepdims: Any = False,
) -> Any:
    skips_nan, whole = function.__name__.startswith("nan"), 100 if "percent" in function.__name__ else 1
    dtype = _result_type(function, operand(a).dtype, given := as_operand(q), method)
    samples, shares = _Samples(a, axis, skips_nan), operand(q)
    data = samples.rows.dtype
    if QUANTILE_CONVERTS_NUMBERS and data.kind == "f":
        shares = shares.astype(data) if is_weak(given) else shares
        shares = shares / data.type(whole) if whole > 1 else shares
    elif whole > 1:
        shares = shares / whole
    fail_where(~((shares >= 0) & (shares <= 1)), ValueError, f"`q` must be in the range [0, {whole}]")
    if skips_nan and 0 in samples.rows.dims:
        return xp.nanmean(a, axis, out=out, keepdims=keepdims)
    _refuse_empty(samples, shares, skips_nan)
    if samples.skips_nan and dtype != data and current().can_restart:
        # NumPy's result takes its type from the first row, which for NaNs alone is the data's.
        fail_where(samples.count.flatten()[:1] == 0, NeedsPython, "the first row of a quantile is all NaN")
    is_discrete = method in ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
    if shares.dtype.kind != "f":
        is_discrete, shares = is_discrete or method == "linear", shares.astype(FLOAT64)
    position = _position(method, samples.count, shares[(..., *[None] * (samples.rows.ndim - 1))])
    result = (
        samples.at([position.astype(INT64)])[0]
        if is_discrete
        else _interpolated(samples, method, position, dtype)
    )
    return samples.finish(result, shares.shape, dtype, out, keepdims)


def _refuse_empty(samples: _Samples, shares: Any, skips_nan: bool) -> None:
    """With no elements, NumPy's `nanquantile` is its `nanmean`, which has another shape and type."""
    rows = samples.rows
    if 0 in shares.dims:
        raise NoGraphForm(explain("an empty list of quantiles cannot be compiled"))
    if not skips_nan:
        fail_where(xp.equal(rows.shape[-1], 0), IndexError, "an axis of size 0 has no quantile")
    elif shares.ndim or rows.dtype.kind != "f":
        fail_where(xp.equal(rows.size, 0), NeedsPython, "an array of no elements has no quantiles")


implements(np.median)(partial(_median, False))
implements(np.nanmedian)(partial(_median, True))
for _function in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile):
    implements(_function)(partial(_quantile, _function))
