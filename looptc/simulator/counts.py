"""Counts the work of a launch as the hardware's memory system would see it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from looptc.simulator.syntax import Array
from looptc.targets.gpu import SECTOR_BYTES, SHARED_BANKS, WARP

_BANK_BYTES = 4
# No offset needs more bits, so a group's number can be sorted along with it.
_OFFSET_BITS = 36


@dataclass(frozen=True)
class Counts:
    """What kernels did on the simulator. Counts can be added and subtracted.

    Attributes:
        instructions: PTX instructions, counted once for each warp that runs them.
        load_requests: Loads from global memory, counted once for each warp.
        load_sectors: The distinct 32-byte sectors of each such request, summed.
        store_requests: As `load_requests`, for stores and atomics.
        store_sectors: As `load_sectors`, for stores and atomics.
        bank_conflicts: The extra passes that accesses to shared memory need.
    """

    instructions: int = 0
    load_requests: int = 0
    load_sectors: int = 0
    store_requests: int = 0
    store_sectors: int = 0
    bank_conflicts: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    def __sub__(self, other: Counts) -> Counts:
        return Counts(**{name: count - getattr(other, name) for name, count in vars(self).items()})


def distinct(ordered: Array) -> int:
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def sectors(warps: Array, offsets: Array) -> int:
    if warps.size == 1:
        return 1
    keys = (warps << _OFFSET_BITS) + offsets // SECTOR_BYTES
    keys.sort()
    return distinct(keys)


def bank_conflicts(ids: Array, offsets: Array, size: int) -> int:
    """A warp is served in phases of 128 bytes: by halves for 8-byte accesses, and by quarters for 16.

    A phase takes as many passes as its busiest bank has distinct words. Threads share a word for free.
    """
    unit = max(size, _BANK_BYTES)
    banks = SHARED_BANKS * _BANK_BYTES // unit
    phases = ids // (WARP * _BANK_BYTES // unit)
    words = offsets // unit
    slots = phases * banks + (words & (banks - 1))
    occupant = np.empty((int(phases[-1]) + 1) * banks, np.int64)
    occupant[slots] = words
    if not np.count_nonzero(occupant[slots] != words):
        return 0
    keys = np.sort((slots << _OFFSET_BITS) + words)
    keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    passes = np.bincount(keys >> _OFFSET_BITS, minlength=occupant.size).reshape(-1, banks).max(axis=1)
    return int(passes.sum() - np.count_nonzero(passes))
