"""Remembers who accessed each part of a region, and finds conflicting accesses that nothing orders."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

import numpy as np

from looptc.simulator.ordering import VectorClocks
from looptc.simulator.syntax import Array

# Most memory that is read is not written before the next barrier, or ever. So reads wait in a list, and are
# only entered if a write comes, or if there are this many.
_MOST_WAITING = 1 << 21
# An entry in that list takes as much memory as this many accesses do.
_ENTRY_COST = 32


class AccessKind(Enum):
    """Volatile, relaxed, acquiring and releasing accesses count as atomic, as in PTX's memory model."""

    READ = "read"
    WRITE = "write"
    ATOMIC_READ = "atomic read"
    ATOMIC_WRITE = "atomic write"

    @property
    def writes(self) -> bool:
        return self is AccessKind.WRITE or self is AccessKind.ATOMIC_WRITE


_CONFLICTS = {
    AccessKind.READ: (AccessKind.WRITE, AccessKind.ATOMIC_WRITE),
    AccessKind.WRITE: tuple(AccessKind),
    AccessKind.ATOMIC_READ: (AccessKind.WRITE,),
    AccessKind.ATOMIC_WRITE: (AccessKind.WRITE, AccessKind.READ),
}


@dataclass(frozen=True, slots=True)
class Touch:
    """One instruction's accesses, of `size` bytes each, by threads of the wave numbered `wave`."""

    offsets: Array
    size: int
    stamps: Array
    ids: Array
    wave: int


@dataclass(frozen=True)
class Race:
    """`position` is the later access's, in its `Touch`. `kind` and `stamp` are the other's."""

    position: int
    kind: AccessKind
    stamp: int


class AccessHistory:
    """Stamps for each cell of a region. A cell is as large as the smallest access so far.

    Writes are ordered among themselves, so the last stands for them all. Of each other kind, it keeps the
    last access and the most distant one that does not come before it. What it reports is always a race.
    """

    def __init__(self, size: int) -> None:
        self._size, self._cell = size, 0
        self._stamps: dict[AccessKind, list[Array]] = {}
        self._waiting: dict[AccessKind, list[Touch]] = {}
        self._backlog = 0

    def forget(self) -> None:
        """For when everything so far comes before everything that will follow."""
        self._waiting.clear()
        self._backlog = 0

    def add(self, kind: AccessKind, touch: Touch, ordering: VectorClocks) -> Race | None:
        conflicts = [other for other in _CONFLICTS[kind] if other in self._waiting]
        for other in conflicts:
            self._enter_waiting(other, touch.wave, ordering)
        waiting = self._waiting.setdefault(kind, [])
        if conflicts or kind is AccessKind.WRITE:
            cells, stamps, ids = self._spread(touch)
            each = cells.size // touch.ids.size
            for other in conflicts:
                for table in self._stamps[other]:
                    earlier = table[cells]
                    if np.count_nonzero(earlier) and (found := ordering.distance(earlier, stamps, ids)).any():
                        first = int(found.nonzero()[0][0])
                        return Race(first // each, other, int(earlier[first]))
            if kind is AccessKind.WRITE:
                (last,) = self._tables(kind)
                last[cells] = stamps
                lost = (last[cells] != stamps).nonzero()[0]
                return Race(int(lost[0]) // each, kind, int(last[cells[lost[0]]])) if lost.size else None
        waiting.append(touch)
        self._backlog += touch.ids.size + _ENTRY_COST
        if self._backlog > _MOST_WAITING:
            for other in self._waiting:
                self._enter_waiting(other, touch.wave, ordering)
        return None

    def _tables(self, kind: AccessKind) -> list[Array]:
        if kind not in self._stamps:
            count = 1 if kind is AccessKind.WRITE else 2
            self._stamps[kind] = [np.zeros(self._size // self._cell, np.int64) for _ in range(count)]
        return self._stamps[kind]

    def _spread(self, touch: Touch) -> tuple[Array, Array, Array]:
        """The cells that are touched, with the stamp and the thread for each."""
        if not 0 < self._cell <= touch.size:
            for tables in self._stamps.values():
                tables[:] = [table.repeat(self._cell // touch.size) for table in tables]
            self._cell = touch.size
        cells, each = touch.offsets // self._cell, touch.size // self._cell
        if each == 1:
            return cells, touch.stamps, touch.ids
        return (cells[:, None] + np.arange(each)).ravel(), touch.stamps.repeat(each), touch.ids.repeat(each)

    def _enter_waiting(self, kind: AccessKind, wave: int, ordering: VectorClocks) -> None:
        for touch in self._waiting[kind]:
            self._backlog -= touch.ids.size + _ENTRY_COST
            cells, stamps, ids = self._spread(touch)
            last, distant = self._tables(kind)
            # An access from a finished wave conflicts with all to come, so it needs no second witness.
            if touch.wave == wave:
                candidates = last[cells], distant[cells]
                # The last assignment to a cell stays, so this finds the first thread that shares each.
                last[cells[::-1].copy()] = stamps[::-1].copy()
                best = last[cells]
                furthest = best ^ stamps
                for candidate in filter(np.count_nonzero, candidates):
                    distance = ordering.distance(candidate, stamps, ids)
                    best = np.where(distance > furthest, candidate, best)
                    furthest = np.maximum(distance, furthest)
                distant[cells] = best
            last[cells] = stamps
        self._waiting[kind].clear()
