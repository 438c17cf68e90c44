"""Rearrangements of vector lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import gcd

from looptc.codegen.llvm.builder import Value


def concatenate(parts: Sequence[Value]) -> Value:
    """One vector of the lanes of equally long vectors."""
    count = len(parts) * parts[0].type.lanes
    while len(parts) > 1:
        both = range(2 * parts[0].type.lanes)
        parts = [parts[k].shuffle(both, parts[min(k + 1, len(parts) - 1)]) for k in range(0, len(parts), 2)]
    return parts[0] if parts[0].type.lanes == count else parts[0].shuffle(range(count))


def chunks(vector: Value, lanes: int) -> list[Value]:
    if vector.type.lanes == lanes:
        return [vector]
    return [vector.shuffle(range(start, start + lanes)) for start in range(0, vector.type.lanes, lanes)]


def by_registers(lanes: int, apply: Callable[..., Value], *vectors: Value) -> Value:
    """For an instruction that takes just so many lanes."""
    return concatenate([apply(*parts) for parts in zip(*(chunks(x, lanes) for x in vectors), strict=True)])


def transpose_groups(rows: Sequence[Value]) -> list[Value]:
    """Transposes each square of `len(rows)` lanes, a power of two.

    When a square is 128 bits wide, every shuffle here is one unpack instruction on x86 and ARM.
    """
    side, lanes = len(rows), rows[0].type.lanes
    low, high = (
        [base + half + k // 2 + k % 2 * lanes for base in range(0, lanes, side) for k in range(side)]
        for half in (0, side // 2)
    )
    for _ in range(side.bit_length() - 1):
        rows = [rows[k].shuffle(mask, rows[k + side // 2]) for k in range(side // 2) for mask in (low, high)]
    return list(rows)


def fold(vectors: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """Combines every lane of the vectors into one scalar, pairwise."""
    common = reduce(gcd, (vector.type.lanes for vector in vectors))
    parts = [part for vector in vectors for part in chunks(vector, common & -common)]
    while len(parts) > 1 or parts[0].type.lanes > 1:
        if len(parts) == 1:
            parts = chunks(parts[0], parts[0].type.lanes // 2)
        half = len(parts) // 2
        parts = [*map(combine, parts[:half], parts[half : 2 * half]), *parts[2 * half :]]
    return parts[0]
