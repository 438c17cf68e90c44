"""The state of a running kernel.

A grid runs as waves of whole blocks. In a wave, a thread's id is its position, with each block padded to
whole warps. Threads at the same instruction run together, with an array for each register. Where they
all have the same value, the array may have one element.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from looptc.simulator.counts import distinct
from looptc.simulator.memory import MemoryRegion, StateSpace, garbage
from looptc.simulator.ordering import THREAD_MASK, TIME_SHIFT, VectorClocks
from looptc.simulator.races import AccessHistory
from looptc.simulator.syntax import DTYPES, Array, PtxLine, PtxVariable
from looptc.targets.gpu import MOST_THREADS, WARP, Dim3

ALL_LANES = 2**WARP - 1


class Fault(Exception):
    """What the thread of this id did wrong. The scheduler adds where."""

    def __init__(self, thread: int, cause: str, detail: str = "") -> None:
        self.thread, self.cause, self.detail = int(thread), cause, detail


@dataclass(eq=False)
class LaunchState:
    """`accesses` holds the instruction that accessed memory at each time, from 1."""

    entry: str
    grid: Dim3
    block: Dim3
    dynamic_bytes: int
    dynamic_alignment: int
    spaces: dict[str, StateSpace]
    variables: dict[PtxVariable, MemoryRegion]
    tally: Counter[str] = field(default_factory=Counter)
    accesses: list[PtxLine] = field(default_factory=list)
    histories: dict[MemoryRegion, AccessHistory] = field(default_factory=dict)
    published: dict[int, int] = field(default_factory=dict)

    def describe(self, stamp: int) -> str:
        block, thread = divmod(stamp & THREAD_MASK, MOST_THREADS)
        return f"block {_coordinates(block, self.grid)}, thread {_coordinates(thread, self.block)}"

    def line_of(self, stamp: int) -> PtxLine:
        return self.accesses[(stamp >> TIME_SHIFT) - 1]


def _coordinates(number: int, extents: Dim3) -> Dim3:
    return number % extents[0], number // extents[0] % extents[1], number // (extents[0] * extents[1])


@dataclass(frozen=True)
class AsyncAccess:
    """Shared memory that is being written with `data`, or read. Each thread numbers its `groups` of them."""

    line: PtxLine
    ids: Array
    groups: Array
    addresses: Array
    data: Array

    def of(self, chosen: Array) -> AsyncAccess:
        parts = self.ids, self.groups, self.addresses, self.data
        return AsyncAccess(self.line, *(part[chosen] for part in parts))


class InFlight:
    """The asynchronous accesses that have not been awaited, and how many groups each thread has closed."""

    def __init__(self, threads: int) -> None:
        self._pending: list[AsyncAccess] = []
        self.commits = np.zeros(threads, np.int64)

    def start(self, line: PtxLine, ids: Array, addresses: Array, data: Array) -> None:
        self._pending.append(AsyncAccess(line, ids, self.commits[ids], addresses, data))

    def awaited(self, ids: Array, most_pending: int) -> list[AsyncAccess]:
        """Takes out what these threads have started, but for their latest groups."""
        finished = np.zeros_like(self.commits)
        finished[ids] = self.commits[ids] - most_pending
        ends = [(access, access.groups < finished[access.ids]) for access in self._pending]
        self._pending = [access.of(~done) for access, done in ends if not done.all()]
        return [access.of(done) for access, done in ends if done.any()]


class Wave:
    """`blocks` blocks, from the one numbered `first`. `alive` has a mask of lanes for each warp."""

    def __init__(self, launch: LaunchState, first: int, blocks: int) -> None:
        self.launch, self.first, self.blocks = launch, first, blocks
        threads = math.prod(launch.block)
        self.warps_per_block = -(-threads // WARP)
        self.block_stride = self.warps_per_block * WARP
        self.size = blocks * self.block_stride
        self.ids = (np.arange(0, self.size, self.block_stride)[:, None] + np.arange(threads)).ravel()
        self.alive = np.full(blocks * self.warps_per_block, ALL_LANES, np.int64)
        self.alive[self.warps_per_block - 1 :: self.warps_per_block] >>= -threads % WARP
        self.living = self.ids.size
        # Whether a thread has lately read memory in a way that lets it wait for another to change it.
        self.polled = False
        self.can_race = threads * math.prod(launch.grid) > 1
        self.ordering = VectorClocks(first, blocks, self.warps_per_block, launch.published)
        self.spaces = {**launch.spaces, "shared": StateSpace("shared"), "local": StateSpace("local")}
        self.shared_histories: dict[MemoryRegion, AccessHistory] = {}
        self.registers: dict[tuple[int, str], Array] = {}
        self.undefined: dict[tuple[int, str], Array] = {}
        # Whether a load has found shared memory uninitialised, and has yet to mark its registers.
        self.has_read_unwritten = False
        # Those of `cp.async`, and the operands of `wgmma`.
        self.copies, self.products = InFlight(self.size), InFlight(self.size)
        self._regions: dict[object, MemoryRegion] = {}

    def region(self, variable: PtxVariable, depth: int) -> MemoryRegion:
        """The variable's memory, for threads that are `depth` calls deep."""
        if variable in self.launch.variables:
            return self.launch.variables[variable]
        key: object
        if variable.space == "shared":
            key = "dynamic" if variable.size is None else variable
        else:
            key = variable.name, variable.size, variable.alignment, depth
        if key not in self._regions:
            self._regions[key] = self._make(variable)
        return self._regions[key]

    def dynamic_shared(self, threads: Threads) -> MemoryRegion:
        if "dynamic" not in self._regions:
            raise Fault(threads.ids[0], "only dynamic shared memory can be read through a descriptor here")
        return self._regions["dynamic"]

    def _make(self, variable: PtxVariable) -> MemoryRegion:
        name, size, alignment = f"`{variable.name}`", variable.size, variable.alignment
        if variable.space != "shared":
            # The parameters of device functions are on the stack too.
            return self.spaces["local"].add(name, size or 0, alignment, "thread", self.size)
        if size is None:
            size, alignment = self.launch.dynamic_bytes, self.launch.dynamic_alignment
        region = self.spaces["shared"].add(name, size, alignment, "block", self.blocks)
        region.written = np.zeros_like(region.data)
        return region

    def describe(self, thread: int) -> str:
        block, within = divmod(int(thread), self.block_stride)
        return self.launch.describe((self.first + block) * MOST_THREADS + within)


class Threads(dict[str, Array]):
    """Threads that run together, by ascending id, with the registers that they have lately used.

    The wave holds the other registers. No array in here is ever changed in place.
    """

    def __init__(self, wave: Wave, ids: Array, depth: int) -> None:
        self.wave, self.ids, self.depth = wave, ids, depth
        self._saved: dict[str, Array] = {}

    def __missing__(self, name: str) -> Array:
        stored = self.wave.registers.get((self.depth, name))
        if stored is None:
            # A register's name ends with its type.
            dtype = DTYPES[name.rpartition(".")[2]]
            return np.ones(1, bool) if dtype.kind == "b" else garbage(dtype.itemsize).view(dtype)
        self[name] = self._saved[name] = values = stored[self.ids]
        return values

    def save(self, live: Iterable[str]) -> None:
        """Hands the registers that are still needed back to the wave."""
        registers = self.wave.registers
        for name in self.keys() & live:
            values = self[name]
            if self._saved.get(name) is not values:
                key = self.depth, name
                if key not in registers:
                    fresh = garbage(self.wave.size * values.itemsize).view(values.dtype)
                    registers[key] = fresh if values.dtype.kind != "b" else fresh.view(np.uint8) != 0
                registers[key].view(values.dtype)[self.ids] = values
                self._saved[name] = values

    def part(self, chosen: Array) -> Threads:
        """Some of the threads. They see the registers as of the last `save`."""
        return Threads(self.wave, self.ids[chosen], self.depth)

    @staticmethod
    def union(groups: Sequence[Threads]) -> Threads:
        ids = np.sort(np.concatenate([group.ids for group in groups]))
        return Threads(groups[0].wave, ids, groups[0].depth)

    def each(self, values: Array) -> Array:
        """With an element for each thread."""
        return values if len(values) == self.ids.size else values.repeat(self.ids.size, axis=0)

    def require(self, holds: Array, cause: Callable[[int], str]) -> None:
        """`cause` is given the position of the first thread at fault."""
        if np.count_nonzero(holds) != holds.size:
            position = int(holds.argmin())
            raise Fault(self.ids[position], cause(position))

    @cached_property
    def warps(self) -> Array:
        warps: Array = self.ids // WARP
        return warps

    @cached_property
    def lanes(self) -> Array:
        return self.ids & (WARP - 1)

    @cached_property
    def blocks(self) -> Array:
        blocks: Array = self.ids // self.wave.block_stride
        return blocks

    @cached_property
    def within_block(self) -> Array:
        positions: Array = self.ids - self.blocks * self.wave.block_stride
        return positions

    @cached_property
    def warp_count(self) -> int:
        return distinct(self.warps)

    @cached_property
    def signatures(self) -> Array:
        """Their stamps, but for the time."""
        numbers: Array = (self.blocks + self.wave.first) * MOST_THREADS + self.within_block
        return numbers & THREAD_MASK

    def lanes_where(self, holds: Array | bool) -> Array:
        """For each warp of the wave, the mask of these threads for which something holds."""
        return np.bincount(self.warps, (1 << self.lanes) * holds, self.wave.alive.size).astype(np.int64)


Reader: TypeAlias = Callable[[Threads], Array]
Writer: TypeAlias = Callable[[Threads, Array], None]
Effect: TypeAlias = Callable[[Threads], None]
