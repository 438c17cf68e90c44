"""A constant whose elements are those of another, laid out anew while compiling."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.ir.statements import Buffer
from looptc.targets.cpu import CACHE_LINE


@dataclass(frozen=True)
class Rearrangement:
    """The new element at position `p` is the old one at flat position `start + sum(steps * p)`."""

    shape: tuple[int, ...]
    start: int
    steps: tuple[int, ...]

    def of(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """Positions beyond the ends, which pad a ragged tile and are never read, repeat an end."""
        grids = np.ix_(*(step * np.arange(size) for step, size in zip(self.steps, self.shape, strict=True)))
        # A vector that straddles two cache lines takes two loads.
        room = np.empty(array.itemsize * np.prod(self.shape, dtype=int) + CACHE_LINE, np.uint8)
        aligned = room[-room.ctypes.data % CACHE_LINE :][: room.size - CACHE_LINE]
        result: np.ndarray[Any, Any] = aligned.view(array.dtype).reshape(self.shape)
        np.take(array, sum(grids, self.start), out=result, mode="clip")
        return result


@dataclass(frozen=True, eq=False, kw_only=True)
class Rearranged(Buffer):
    """Its value is `how.of(value of source)`."""

    source: Buffer
    how: Rearrangement
