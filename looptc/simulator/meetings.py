"""Decides which of the threads that wait at barriers and warp instructions may go on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from looptc.simulator.actions import Meeting
from looptc.simulator.instructions.decoder import assign
from looptc.simulator.state import ALL_LANES, Fault, Reader, Threads
from looptc.simulator.syntax import Array, PtxLine
from looptc.targets.gpu import WARP

_BARRIERS = 16


@dataclass(frozen=True)
class Rendezvous:
    """Threads at one instruction. Others are there too if they have the same `site`."""

    threads: Threads
    meeting: Meeting
    line: PtxLine
    site: int


def meet_at_once(threads: Threads, meeting: Meeting) -> bool:
    """Holds the meeting if it is plain that nobody else is expected."""
    terms = [read(threads) for read in meeting.terms]
    if meeting.in_warp:
        party = terms[0].astype(np.int64)
        if party.size > 1 or party[0] != ALL_LANES or threads.ids.size != WARP * threads.warp_count:
            ready, party = _ready_in_warps(threads, threads.each(party))
            if not ready.all():
                return False
    else:
        number, count = terms
        if (
            threads.ids.size < threads.wave.living
            or number.size * count.size > 1
            or count[0]
            or number[0] >= _BARRIERS
        ):
            return False
        party = threads.blocks
    assign(
        threads,
        meeting.targets,
        meeting.exchange(threads, party, *[read(threads) for read in meeting.sources]),
    )
    return True


class Gathering:
    """All the threads that wait at instructions of one name."""

    def __init__(self, arrivals: Sequence[Rendezvous]) -> None:
        self._arrivals, self._meeting = arrivals, arrivals[0].meeting
        ids = np.concatenate([arrival.threads.ids for arrival in arrivals])
        self._order = np.argsort(ids, kind="stable")
        self._threads = Threads(arrivals[0].threads.wave, ids[self._order], 0)
        sizes = [arrival.threads.ids.size for arrival in arrivals]
        # For each thread, the position of its arrival.
        self._origins = np.repeat(np.arange(len(arrivals)), sizes)[self._order]

    def _read(self, readers: Sequence[Sequence[Reader]]) -> list[Array]:
        """Each arrival has its own reader for each operand."""
        groups = [arrival.threads for arrival in self._arrivals]
        return [
            np.concatenate([group.each(read(group)) for group, read in zip(groups, column, strict=True)])[
                self._order
            ]
            for column in zip(*readers, strict=True)
        ]

    def hold(self) -> list[tuple[Array, list[Array]]]:
        """For each arrival: which of its threads have met their party, and their results."""
        threads = self._threads
        terms = [term.astype(np.int64) for term in self._read([a.meeting.terms for a in self._arrivals])]
        ready, party = (
            _ready_in_warps(threads, *terms) if self._meeting.in_warp else _ready_in_blocks(threads, *terms)
        )
        results: Sequence[Array] = ()
        if ready.any():
            if len(self._arrivals) > 1:
                whole_block = not self._meeting.in_warp and not terms[1].any()
                self._check_aligned(threads.blocks if whole_block else threads.warps, ready)
            sources = self._read([arrival.meeting.sources for arrival in self._arrivals])
            results = self._meeting.exchange(threads.part(ready), party[ready], *[s[ready] for s in sources])
        own = [self._origins == position for position in range(len(self._arrivals))]
        return [(ready[mine], [result[mine[ready]] for result in results]) for mine in own]

    def _check_aligned(self, groups: Array, ready: Array) -> None:
        origins, groups = self._origins[ready], groups[ready]
        sites = np.array([arrival.site if arrival.meeting.aligned else -1 for arrival in self._arrivals])[
            origins
        ]
        apart = np.flatnonzero((groups[1:] == groups[:-1]) & (sites[1:] != sites[:-1]))
        if apart.size:
            ids, first = self._threads.ids[ready], apart[0]
            other = f"{self._threads.wave.describe(ids[first + 1])} is at another:"
            raise Fault(
                ids[first],
                f"divergent {'warp' if self._meeting.in_warp else 'barrier'}",
                f"All must run one instruction, but {other}\n  {self._arrivals[origins[first + 1]].line}",
            )


def _ready_in_warps(threads: Threads, masks: Array) -> tuple[Array, Array]:
    """A thread waits for the lanes in its mask that have not exited to come with the same mask."""
    bits = 1 << threads.lanes
    threads.require(
        masks & bits != 0,
        lambda position: f"the mask {masks[position]:#010x} leaves out the thread's own lane",
    )
    _, groups = np.unique((threads.warps << WARP) + masks, return_inverse=True)
    party = np.bincount(groups, bits).astype(np.int64)[groups]
    return masks & threads.wave.alive[threads.warps] == party, party


def _ready_in_blocks(threads: Threads, numbers: Array, counts: Array) -> tuple[Array, Array]:
    """A warp arrives when all its living threads have, and counts as 32 threads."""
    wave = threads.wave
    threads.require(numbers < _BARRIERS, lambda position: f"there is no barrier {numbers[position]}")
    threads.require(
        counts % WARP == 0,
        lambda position: f"a barrier's count of {counts[position]} is no multiple of {WARP}",
    )
    party, in_warp = threads.blocks * _BARRIERS + numbers, threads.warps * _BARRIERS + numbers
    agreed = np.zeros(party.max() + 1, counts.dtype)
    agreed[party] = counts
    threads.require(
        counts == agreed[party],
        lambda at: f"divergent barrier: threads wait at barrier {numbers[at]} with different counts",
    )
    present = np.bincount(in_warp)[in_warp]
    arrived = present == np.bitwise_count(wave.alive)[threads.warps]
    warps = np.rint(np.bincount(party, arrived / present))[party]
    living = np.count_nonzero(wave.alive.reshape(wave.blocks, -1), axis=1)[threads.blocks]
    expected = np.where(counts > 0, counts // WARP, living)
    threads.require(
        warps <= expected,
        lambda at: f"divergent barrier: {WARP * int(warps[at])} threads come to one that counts {counts[at]}",
    )
    return arrived & (warps == expected), party


def deadlock(arrivals: Sequence[Rendezvous]) -> Fault:
    """Why the first of these, which can never go on, is stuck."""
    # A stuck warp also keeps its block from a barrier, so it is the likelier cause.
    first = min(arrivals, key=lambda arrival: not arrival.meeting.in_warp)
    threads, meeting = first.threads, first.meeting
    thread, wave = int(threads.ids[0]), threads.wave
    terms = [int(read(threads)[0]) for read in meeting.terms]
    if meeting.in_warp:
        cause = f"divergent warp: not all the lanes of the mask {terms[0]:#010x} come here with that mask"
    else:
        expected = f"{terms[1]} threads" if terms[1] else "the whole block"
        cause = f"divergent barrier: {expected} can never come to it"
    span = WARP if meeting.in_warp else wave.block_stride
    for other in arrivals:
        near = other.threads.ids[other.threads.ids // span == thread // span]
        if other.site != first.site and near.size:
            return Fault(thread, cause, f"Meanwhile {wave.describe(near[0])} waits at\n  {other.line}")
    return Fault(thread, cause)
