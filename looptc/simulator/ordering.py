"""Which accesses are known to happen before which.

An access is remembered as a stamp, an int64 of three fields: the time (how many instructions of the launch
had accessed memory), the block, and the thread in the block. Zero is no access.
"""

from __future__ import annotations

import numpy as np

from looptc.simulator.syntax import Array
from looptc.targets.gpu import MOST_THREADS, WARP

TIME_SHIFT = 36
THREAD_MASK = (1 << TIME_SHIFT) - 1
LANES = np.arange(WARP)


class VectorClocks:
    """Vector clocks for the threads of one wave, which are known by their ids in it.

    Fences are followed only by whole blocks, which errs towards silence. A block publishes what it did before
    a fence by an atomic write after it, and learns of all that is published by an atomic read. `published`
    has that time for each block of the launch.
    """

    def __init__(self, first: int, blocks: int, warps_per_block: int, published: dict[int, int]) -> None:
        self._first, self._warps_per_block, self._published = first, warps_per_block, published
        self._fenced, self._learnt = np.zeros((2, blocks), np.int64)
        # For each warp, and each warp of its block: the time up to which that one's accesses come first.
        self._warps = np.zeros((blocks * warps_per_block, MOST_THREADS // WARP), np.int64)
        # The same for each thread and each lane of its warp, once only part of a warp has synchronised.
        self._lanes: Array | None = None

    def join_all(self, time: int) -> None:
        self._warps.fill(time)

    def join_blocks(self, blocks: Array, time: int) -> None:
        self._warps.reshape(-1, self._warps_per_block * self._warps.shape[1])[blocks] = time

    def join_warps(self, warps: Array, groups: Array, time: int) -> None:
        """The warps of each group learn all that any of them knows."""
        self.join_within_warps(warps, time)
        known = np.zeros((groups.max() + 1, self._warps.shape[1]), np.int64)
        np.maximum.at(known, groups, self._warps[warps])
        self._warps[warps] = known[groups]

    def join_within_warps(self, warps: Array, time: int) -> None:
        self._warps[warps, warps % self._warps_per_block] = time

    def join_lanes(self, ids: Array, masks: Array, time: int) -> None:
        if self._lanes is None:
            self._lanes = np.zeros((len(self._warps) * WARP, WARP), np.int64)
        self._lanes[ids, ids % WARP] = time
        groups = (ids // WARP << WARP) + masks
        order = np.argsort(groups, kind="stable")
        _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        known = np.maximum.reduceat(self._lanes[ids[order]], starts)
        self._lanes[ids[order]] = np.repeat(known, sizes, axis=0)

    def fence(self, blocks: Array, time: int) -> None:
        self._fenced[blocks] = time

    def publish(self, blocks: Array) -> None:
        for block in np.unique(blocks[self._fenced[blocks] > 0]).tolist():
            self._published[self._first + block] = int(self._fenced[block])

    def learn(self, blocks: Array, time: int) -> None:
        self._learnt[blocks] = time

    def distance(self, earlier: Array, stamps: Array, ids: Array) -> Array:
        """Zero where the earlier access comes before whatever the thread of `stamps` and `ids` does now.

        Elsewhere it is least for another lane, more for another warp, and most for another block.
        """
        apart: Array = ((earlier ^ stamps) & THREAD_MASK) * (earlier != 0)
        if not np.count_nonzero(apart):
            return apart
        time = earlier >> TIME_SHIFT
        known = self._warps[ids // WARP, (earlier & (MOST_THREADS - 1)) // WARP]
        apart *= (apart >= MOST_THREADS) | (time > known)
        if self._lanes is not None:
            apart *= (apart >= WARP) | (time > self._lanes[ids, earlier & (WARP - 1)])
        if self._published:
            blocks, places = np.unique((earlier & THREAD_MASK) // MOST_THREADS, return_inverse=True)
            published = np.array([self._published.get(block, 0) for block in blocks.tolist()])[places]
            apart *= (time > published) | (time >= self._learnt[ids // (WARP * self._warps_per_block)])
        return apart
