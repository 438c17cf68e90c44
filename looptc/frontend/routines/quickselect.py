"""Quickselect: puts given ranks of a row in their places, in linear time. NaN goes last.

Each pass is Lomuto's partition without a branch. As in Floyd and Rivest's algorithm, the pivot comes from a
sample, a little beyond the wanted rank, so that the part which remains is small.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.frontend.routines.sorting_networks import choice
from looptc.frontend.tracer.operands import up_to
from looptc.frontend.tracer.routines import routine

# To order a sample takes its size squared, so a shorter range has the median of three instead.
_SAMPLE = 24
_MARGIN = 1.5
# Steps of the golden ratio fall evenly, and in step with no period that the data may have.
_SHARES = (0.5 + np.arange(_SAMPLE) * (5**0.5 - 1) / 2) % 1
_THREE_SHARES = tuple(_SHARES[:3])


def _sampled(row: Any, low: Any, length: Any, share: Any) -> Any:
    value = row[up_to(low + (share * length).astype(np.int64), row.shape[0] - 1)]
    return np.fmin(value, np.inf) if row.dtype.kind == "f" else value


@routine
def _pivot(row: Any, low: Any, high: Any, rank: Any) -> Any:
    """One of `row[low:high]`, but infinity for a NaN."""
    length = high - low
    a, b, c = [_sampled(row, low, length, share) for share in _THREE_SHARES]
    pivot = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    if length >= _SAMPLE * _SAMPLE:
        sample = np.empty(_SAMPLE, row.dtype)
        for k in range(_SAMPLE):
            sample[k] = _sampled(row, low, length, _SHARES[k])
        share = (rank - low) / length
        wanted = share * _SAMPLE + np.where(share < 0.5, _MARGIN, -_MARGIN)
        pivot = np.where((sample < sample[:, None]).sum(1) <= wanted, sample, sample.min()).max()
    return pivot


@routine
def _move_forward(row: Any, order: Any, low: Any, high: Any, goes_first: Any, pivot: Any) -> Any:
    """Gives the end of the elements for which `goes_first(element, pivot)` holds."""
    split = low
    for i in range(up_to(low, len(row)), up_to(high, len(row))):
        value, end = row[i], up_to(split, len(row) - 1)
        row[i] = row[end]
        row[end] = value
        if order is not None:
            order[i], order[end] = order[end], order[i]
        split += goes_first(value, pivot)
    return split


@routine
def _partition_row(row: Any, order: Any, ranks: Any, found: Any) -> None:
    length = np.int64(len(row))
    if not length:
        return
    low, roof, last = np.int64(0), length, np.int64(-1)
    for k in range(len(ranks)):
        # The passes for one rank have already narrowed the range of the next, unless that is a lower one.
        rank, following = ranks[k], ranks[min(k + 1, len(ranks) - 1)]
        low = choice(rank > last, last + 1, choice(rank == last, roof, 0))
        high, roof, last = roof, length, rank
        while high - low > 1:
            pivot = _pivot(row, low, high, rank)
            split = _move_forward(row, order, low, high, np.less, pivot)
            if split == low:
                split = _move_forward(row, order, low, high, np.less_equal, pivot)
                if (rank < split) | (split == low):
                    break  # All that could be at this rank are equal, or are NaN.
            roof = choice((split > rank) & (split > following), split, roof)
            low, high = choice(rank < split, low, split), choice(rank < split, split, high)
        if found is not None:
            found[k] = row[up_to(rank, len(row) - 1)]


@routine
def partition_rows(rows: Any, order: Any, ranks: Any) -> None:
    """Partitions each row in place at the ranks, which ascend. `order`, if any, is permuted alike."""
    if rows.ndim == 1:
        _partition_row(rows, order, ranks, None)
    else:
        for i in range(len(rows)):
            partition_rows(rows[i], None if order is None else order[i], ranks)


@routine
def select_from_rows(rows: Any, ranks: Any, found: Any, longest_sorted: int) -> None:
    """`found[..., k] = np.sort(rows)[..., ranks[..., k]]`."""
    if rows.ndim > 1:
        for i in range(len(rows)):
            select_from_rows(rows[i], ranks[i], found[i], longest_sorted)
    elif longest_sorted and 0 < len(rows) <= longest_sorted:
        ordered = np.sort(rows)
        for k in range(len(ranks)):
            found[k] = ordered[up_to(ranks[k], len(rows) - 1)]
    else:
        _partition_row(rows.copy(), None, ranks, found)
