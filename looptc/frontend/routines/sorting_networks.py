"""Short rows put in order without a branch, so that many rows go through vector lanes together.

Batcher's odd-even merge network is written out, with only the comparators that lead to a wanted rank. The
insertion network has more comparators, but is stable, and is two loops that compile quickly at any length.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cache, reduce
from operator import add, or_
from typing import Any

import numpy as np

from looptc.frontend.tracer.routines import routine


@cache
def comparators(length: int) -> tuple[tuple[int, int], ...]:
    """The network for the next power of two, without the places that do not exist."""

    def merge(places: range) -> list[tuple[int, int]]:
        if len(places) == 2:
            return [(places[0], places[1])]
        return [*merge(places[::2]), *merge(places[1::2]), *zip(places[1:-1:2], places[2::2], strict=True)]

    def sort(places: range) -> list[tuple[int, int]]:
        half = len(places) // 2
        return [*sort(places[:half]), *sort(places[half:]), *merge(places)] if half else []

    return tuple(pair for pair in sort(range(1 << (length - 1).bit_length())) if pair[1] < length)


def leading_to(ranks: Collection[int], length: int) -> list[tuple[int, int]]:
    needed, kept = set(ranks), []
    for pair in reversed(comparators(length)):
        if not needed.isdisjoint(pair):
            needed.update(pair)
            kept.append(pair)
    return kept[::-1]


def columns_of(rows: Any) -> list[Any]:
    return [rows[..., k] for k in range(rows.shape[-1])]


def has_nan(columns: list[Any]) -> Any:
    return reduce(or_, map(np.isnan, columns))


def count_nan(columns: list[Any]) -> Any:
    """In a type as wide as theirs, which keeps the lanes."""
    return reduce(add, (np.isnan(x).astype(f"i{x.itemsize}") for x in columns))


def _in_order(a: Any, b: Any) -> tuple[Any, Any]:
    if a.dtype.kind == "f":
        # One instruction each, and of 0.0 and -0.0 both go on.
        return choice(b < a, b, a), choice(b < a, a, b)
    return np.minimum(a, b), np.maximum(a, b)


def through_network(columns: list[Any], ranks: Collection[int]) -> dict[int, Any]:
    """The value at each rank. A row that has a NaN gives any of its values."""
    dtype = columns[0].dtype
    wires = [x.astype(np.float32) if dtype == np.float16 else x for x in columns]
    for low, high in leading_to(ranks, len(columns)):
        wires[low], wires[high] = _in_order(wires[low], wires[high])
    return {rank: wires[rank].astype(dtype) for rank in ranks}


def without_nan(columns: list[Any]) -> list[Any]:
    """Infinity in its place, which sorts as late."""
    return [np.where(np.isnan(x), np.inf, x) for x in columns]


def sorted_columns(columns: list[Any], ranks: Collection[int]) -> dict[int, Any]:
    """The value at each rank, with NaN last."""
    if columns[0].dtype.kind != "f":
        return through_network(columns, ranks)
    found, missing = through_network(without_nan(columns), ranks), count_nan(columns)
    return {rank: np.where(missing >= len(columns) - rank, np.nan, found[rank]) for rank in ranks}


def sorts_before(left: Any, right: Any) -> Any:
    """NaN sorts last."""
    return ~(left >= right) & (left == left) if left.dtype.kind == "f" else left < right


@routine
def sort_by_insertion(rows: Any, result: Any, is_stable: bool, gives_order: bool) -> None:
    """Fills `result` with each row's values in order, or with their positions."""
    if rows.ndim > 1:
        for i in range(len(rows)):
            sort_by_insertion(rows[i], result[i], is_stable, gives_order)
    elif is_stable or gives_order:
        _insert_stably(rows, result, gives_order)
    else:
        _insert_values(rows, result)


@routine
def _insert_values(row: Any, result: Any) -> None:
    """Minima and maxima alone, since a choice between two floats is a branch outside vector lanes."""
    is_float, values, count = row.dtype.kind == "f", np.empty(len(row), row.dtype), np.int32(len(row))
    for new in range(len(row)):
        value = row[new]
        if is_float:
            count, value = count - np.isnan(value), np.fmin(value, np.inf)
        for k in range(new, 0, -1):
            value, values[k] = _in_order(values[k - 1], value)
        values[0] = value
    for k in range(len(row)):
        result[k] = choice(k < count, values[k], np.nan) if is_float else values[k]


@routine
def _insert_stably(row: Any, result: Any, gives_order: bool) -> None:
    values, places = np.empty(len(row), row.dtype), np.empty(len(row), np.int32)
    for new in range(len(row)):
        value, place = row[new], np.int32(new)
        # What belongs at `k`, unless the element before that moves up.
        next_value, next_place = value, place
        for k in range(new, 0, -1):
            old_value, old_place = values[k - 1], places[k - 1]
            moves = sorts_before(value, old_value)
            values[k], next_value = choice(moves, old_value, next_value), choice(moves, value, old_value)
            if gives_order:
                places[k], next_place = (
                    choice(moves, old_place, next_place),
                    choice(moves, place, old_place),
                )
        values[0], places[0] = next_value, next_place
    result[:] = places if gives_order else values


def choice(condition: Any, chosen: Any, other: Any) -> Any:
    """One of two numbers, with no branch."""
    return np.where(condition, chosen, other)[()]
