"""Whether each number is among many others, by a hash table with linear probing."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.frontend.routines.sorting_networks import choice
from looptc.frontend.tracer.routines import routine

# Fibonacci hashing: 2**64 over the golden ratio.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# In a table this sparse most searches end at once, and their branches are predicted.
_SLOTS_PER_KEY = 4
_SPARE_SLOTS = 2048


def _bits(values: Any) -> Any:
    """Equal numbers have equal bits, once -0.0 has become 0.0."""
    if values.dtype.kind == "f":
        return (values.astype(np.float64) + 0.0).view(np.uint64)
    return values.astype(np.uint64)


@routine
def _slot_of(table: Any, key: Any) -> Any:
    """Where the key is, or else the free slot at which it would go. 0 marks those."""
    mixed = (key ^ (key >> 32)) * _MULTIPLIER
    slot = ((mixed >> 32) * np.uint64(len(table)) >> 32).astype(np.int64)
    while (table[slot] != key) & (table[slot] != 0):
        slot = choice(slot + 1 < len(table), slot + 1, 0)
    return slot


@routine
def are_among(values: Any, members: Any) -> Any:
    """For two vectors of one real type."""
    table = np.zeros(_SLOTS_PER_KEY * len(members) + _SPARE_SLOTS, np.uint64)
    for i in range(len(members)):
        key = _bits(members[i])
        table[_slot_of(table, key)] = key
    found = np.empty(len(values), np.bool_)
    for i in range(len(values)):
        found[i] = table[_slot_of(table, _bits(values[i]))] != 0
    return np.where(values == 0, (members == 0).any(), found & (values == values))
