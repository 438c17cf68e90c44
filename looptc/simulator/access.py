"""Finds the memory that an instruction accesses, checks the access, and counts it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from looptc.simulator import counts
from looptc.simulator.memory import GLOBAL_SLOT, WINDOWS, MemoryRegion, StateSpace
from looptc.simulator.ordering import TIME_SHIFT
from looptc.simulator.races import AccessHistory, AccessKind, Touch
from looptc.simulator.state import Fault, Threads
from looptc.simulator.syntax import Array, PtxLine

_WINDOWS_BY_SLOT = {start >> GLOBAL_SLOT: space for space, start in WINDOWS.items()}
# In a region's `written`, the mark of a byte that an asynchronous copy has yet to fill.
IN_FLIGHT = 2


@dataclass(frozen=True, slots=True)
class Piece:
    """The threads at `positions` access these `offsets` of a region's data."""

    positions: Array | slice
    region: MemoryRegion
    offsets: Array


@dataclass(frozen=True)
class MemoryAccess:
    """What an instruction does to `size` bytes for each thread. `space` is None for a generic address."""

    line: PtxLine
    space: str | None
    kind: AccessKind
    size: int
    reads: bool
    releases: bool = False
    # Whether to read uninitialised memory is a fault only once the value is used.
    may_be_ignored: bool = False

    def pieces(self, threads: Threads, addresses: Array) -> list[Piece]:
        """One for each region that the addresses, which are int64s, fall in."""
        pieces = self._locate(threads, addresses)
        if len(pieces) == 1:
            requests = threads.warp_count if pieces[0].region.space == "global" else 0
        else:
            warps = [threads.warps[piece.positions] for piece in pieces if piece.region.space == "global"]
            requests = np.unique(np.concatenate(warps)).size if warps else 0
        threads.wave.launch.tally["store_requests" if self.kind.writes else "load_requests"] += requests
        return pieces

    def _locate(self, threads: Threads, addresses: Array) -> list[Piece]:
        low, high = int(addresses[addresses.argmin()]), int(addresses[addresses.argmax()])
        name = self.space or _WINDOWS_BY_SLOT.get(low >> GLOBAL_SLOT, "global")
        space = threads.wave.spaces[name]
        if low >> space.slot_bits != high >> space.slot_bits:
            slots = addresses >> space.slot_bits
            if self.space is None:
                windowed = (addresses >> GLOBAL_SLOT) <= len(WINDOWS)
                slots = np.where(windowed, slots, addresses >> GLOBAL_SLOT << GLOBAL_SLOT)
            return [
                Piece(positions[piece.positions], piece.region, piece.offsets)
                for positions in (np.flatnonzero(slots == slot) for slot in np.unique(slots))
                for piece in self._locate(threads.part(positions), addresses[positions])
            ]
        window = 0 if self.space else WINDOWS.get(name, 0)
        region = space.at(low - window)
        start = window + region.base if region else 0
        if region is None or low < start or high + self.size > start + region.size:
            outside = (addresses < start) | (addresses > start + (region.size if region else -1) - self.size)
            raise self._fault(threads, "out-of-bounds", space, addresses - window, outside)
        if (low if low == high else int(np.bitwise_or.reduce(addresses))) % self.size:
            raise self._fault(threads, "misaligned", space, addresses - window, addresses % self.size != 0)
        if self.kind.writes and not region.writable:
            raise Fault(threads.ids[0], f"write to {region.name}, which is read-only")
        return [Piece(slice(None), region, self._visit(threads, region, addresses - start))]

    def _fault(self, threads: Threads, what: str, space: StateSpace, addresses: Array, wrong: Array) -> Fault:
        first = wrong.argmax()
        where = space.describe(int(addresses[first]))
        cause = f"{what} {self.kind.value} of {self.size} bytes of {space.name} memory, at {where}"
        return Fault(threads.ids[first], cause)

    def _visit(self, threads: Threads, region: MemoryRegion, within: Array) -> Array:
        """The offsets in the region's data, for those `within` each thread's own copy."""
        if region.owner == "thread":
            offsets: Array = within + threads.ids * region.stride
            return offsets
        if not region.writable:
            return within
        wave, within = threads.wave, threads.each(within)
        if region.written is None:
            offsets, histories = within, wave.launch.histories
            sectors = counts.sectors(threads.warps, within)
            wave.launch.tally["store_sectors" if self.kind.writes else "load_sectors"] += sectors
        else:
            offsets, histories = within + threads.blocks * region.stride, wave.shared_histories
            wave.launch.tally["bank_conflicts"] += counts.bank_conflicts(threads.ids, within, self.size)
        if wave.can_race:
            if region not in histories:
                histories[region] = AccessHistory(region.data.size)
            self._check_races(threads, region, histories[region], offsets)
        if region.written is not None:
            self._check_written(threads, region, region.written, offsets)
        return offsets

    def _check_races(
        self, threads: Threads, region: MemoryRegion, history: AccessHistory, offsets: Array
    ) -> None:
        wave, launch = threads.wave, threads.wave.launch
        launch.accesses.append(self.line)
        stamps = threads.signatures + (len(launch.accesses) << TIME_SHIFT)
        touch = Touch(offsets, self.size, stamps, threads.ids, wave.first)
        if race := history.add(self.kind, touch, wave.ordering):
            where = f"offset {offsets[race.position] % region.stride:,} of {region.name}"
            raise Fault(
                threads.ids[race.position],
                f"race in {region.space} memory, at {where}",
                f"Nothing orders this {self.kind.value} and the {race.kind.value} by "
                f"{launch.describe(race.stamp)}:\n  {launch.line_of(race.stamp)}",
            )
        if self.releases:
            wave.ordering.fence(threads.blocks, len(launch.accesses))
        if self.kind is AccessKind.ATOMIC_WRITE:
            wave.ordering.publish(threads.blocks)
        if self.reads and self.kind is not AccessKind.READ:
            wave.polled = True
            wave.ordering.learn(threads.blocks, len(launch.accesses))

    def _check_written(self, threads: Threads, region: MemoryRegion, written: Array, offsets: Array) -> None:
        unit = min(self.size, 8)
        flags, full, first = written.view(f"u{unit}"), int.from_bytes(b"\1" * unit), offsets // unit
        for part in range(self.size // unit):
            if not self.reads:
                flags[first + part] = full
                continue
            is_sound = flags[first + part] == full
            if self.may_be_ignored and not is_sound.all():
                threads.wave.has_read_unwritten = True
                is_sound = flags[first + part] & full * IN_FLIGHT == 0
            threads.require(
                is_sound,
                lambda position: (
                    (
                        "read of shared memory before its asynchronous copy has been awaited, "
                        if IN_FLIGHT in written[offsets[position] :][: self.size]
                        else "read of uninitialised shared memory, "
                    )
                    + f"at offset {offsets[position] % region.stride:,} of {region.name}"
                ),
            )
