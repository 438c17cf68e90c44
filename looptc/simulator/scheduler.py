"""Runs a wave: parts its threads at branches, joins them again, and holds them at meetings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from looptc.errors import DeviceError
from looptc.simulator import undefined
from looptc.simulator.actions import FunctionCall, Meeting, Return, Switch
from looptc.simulator.flow import BasicBlock, Routine
from looptc.simulator.instructions.decoder import assign
from looptc.simulator.meetings import Gathering, Rendezvous, deadlock, meet_at_once
from looptc.simulator.state import Fault, Threads, Wave
from looptc.simulator.syntax import Array, PtxLine, PtxVariable

# After this many turns of a loop that polls memory, the other threads get to run.
_PATIENCE = 16
# A GPU's stack is 1 KiB by default, which holds fewer frames than this.
_DEEPEST_CALL = 256


@dataclass(frozen=True, eq=False)
class _Frame:
    """`path` has the rank of each call that led here. `caller` has the innermost."""

    routine: Routine
    path: tuple[int, ...] = ()
    caller: tuple[_Frame, BasicBlock, FunctionCall] | None = None

    def trail(self, block: BasicBlock) -> list[BasicBlock]:
        """The blocks of the calls that led here, and then this one."""
        return [*(self.caller[0].trail(self.caller[1]) if self.caller else []), block]


def _is_past(here: list[BasicBlock], there: list[BasicBlock]) -> bool:
    """Whether one trail comes after another, with no way back."""
    for mine, theirs in zip(here, there, strict=False):
        if theirs in mine.later:
            return False
        if mine is not theirs:
            return mine in theirs.later
    return False


@dataclass(eq=False)
class _Cohort:
    """Threads that are about to run a block, or that wait at its end."""

    frame: _Frame
    block: BasicBlock
    groups: list[Threads] = field(default_factory=list)

    def joined(self, live: frozenset[str]) -> Threads:
        if len(self.groups) > 1:
            for group in self.groups:
                group.save(live)
            self.groups = [Threads.union(self.groups)]
        return self.groups[0]


class Scheduler:
    def __init__(self, wave: Wave, routines: Mapping[str, Routine]) -> None:
        self._wave, self._routines = wave, routines
        self._runnable: dict[tuple[int, ...], _Cohort] = {}
        self._waiting: list[tuple[_Cohort, Rendezvous]] = []
        self._polling: list[_Cohort] = []
        self._sites: dict[tuple[int, ...], int] = {}
        self._polls = 0

    def run(self) -> None:
        wave = self._wave
        routine = self._routines[wave.launch.entry]
        self._send(Threads(wave, wave.ids, 0), _Frame(routine), routine.start)
        while self._runnable:
            place = self._runnable.pop(min(self._runnable))
            self._advance(place.joined(place.block.live), place.frame, place.block)
            if not self._runnable:
                self._wake()

    def _error(self, fault: Fault, line: PtxLine) -> DeviceError:
        who = f"in kernel `{self._wave.launch.entry}`, {self._wave.describe(fault.thread)}"
        return DeviceError("\n  ".join(filter(None, [fault.cause, who, str(line), fault.detail])))

    def _send(self, threads: Threads, frame: _Frame, block: BasicBlock) -> None:
        key = (*frame.path, block.rank)
        if key not in self._runnable:
            self._runnable[key] = _Cohort(frame, block)
        self._runnable[key].groups.append(threads)

    def _advance(self, threads: Threads, frame: _Frame, block: BasicBlock) -> None:
        """Runs the threads until they part or wait, or others come first."""
        tally, line = self._wave.launch.tally, block.line
        try:
            while True:
                if block.stores and self._waiting:
                    self._check_not_skipping(threads, frame, block)
                tally["instructions"] += block.length * threads.warp_count
                for effect, decoder, dead in block.effects:
                    line = decoder.instruction.line
                    if self._wave.undefined:
                        undefined.follow(threads, decoder)
                    effect(threads)
                    for name in dead:
                        threads.pop(name, None)
                line = block.line
                following = self._finish(threads, frame, block)
                if following is None:
                    return
                if self._runnable:
                    self._send(threads, frame, following)
                    return
                block = following
        except Fault as fault:
            raise self._error(fault, line) from None

    def _finish(self, threads: Threads, frame: _Frame, block: BasicBlock) -> BasicBlock | None:
        """The block that all the threads go on to, unless they are dealt with here."""
        match block.end:
            case None:
                if not (block.closes_loop and self._wave.polled and self._runs_out_of_patience()):
                    return block.successors[0]
                self._polling.append(_Cohort(frame, block.successors[0], [threads]))
            case Switch(index):
                if self._wave.undefined:
                    undefined.check_branch(threads, block.decoders[-1])
                return self._fork(threads, frame, block, index(threads))
            case Meeting() as meeting:
                if self._wave.undefined:
                    undefined.follow(threads, block.decoders[-1])
                if meet_at_once(threads, meeting):
                    return block.successors[0]
                site = self._sites.setdefault((*frame.path, block.rank), len(self._sites))
                self._waiting.append((_Cohort(frame, block), Rendezvous(threads, meeting, block.line, site)))
            case FunctionCall() as call:
                self._call(threads, frame, block, call)
            case Return(kernel=False) if frame.caller:
                caller, origin, call = frame.caller
                returned = self._pass(threads, frame.routine.function.results, call.results, -1)
                self._send(returned, caller, origin.successors[0])
            case Return():
                self._wave.living -= threads.ids.size
                if self._wave.living:
                    self._wave.alive -= threads.lanes_where(True)
        return None

    def _runs_out_of_patience(self) -> bool:
        self._wave.polled = False
        self._polls += 1
        return self._polls % _PATIENCE == 0

    def _fork(self, threads: Threads, frame: _Frame, block: BasicBlock, index: Array) -> BasicBlock | None:
        successors = block.successors
        if index.dtype.kind == "b":
            taken = np.count_nonzero(index)
            if taken in (0, index.size):
                return successors[bool(taken)]
            parts = [(~index, successors[0]), (index, successors[1])]
        else:
            threads.require(
                index < len(successors), lambda at: f"the table of labels has no entry {index[at]}"
            )
            parts = [(threads.each(index == entry), successors[entry]) for entry in np.unique(index)]
        for _, successor in parts:
            threads.save(successor.live)
        for chosen, successor in parts:
            self._send(threads.part(chosen), frame, successor)
        return None

    def _call(self, threads: Threads, frame: _Frame, block: BasicBlock, call: FunctionCall) -> None:
        if threads.depth == _DEEPEST_CALL:
            raise Fault(threads.ids[0], f"stack overflow: calls are nested {_DEEPEST_CALL} deep")
        if call.function not in self._routines:
            raise Fault(threads.ids[0], f"call of `{call.function}`, which the PTX does not define")
        routine = self._routines[call.function]
        threads.save(block.successors[0].live)
        called = self._pass(threads, call.arguments, routine.function.parameters, 1)
        self._send(called, _Frame(routine, (*frame.path, block.rank), (frame, block, call)), routine.start)

    def _pass(
        self, threads: Threads, sources: Sequence[PtxVariable], targets: Sequence[PtxVariable], step: int
    ) -> Threads:
        """The threads, one call deeper or shallower, with their parameters copied there."""
        wave, ids, depth = self._wave, threads.ids, threads.depth
        for source, target in zip(sources, targets, strict=True):
            wave.region(target, depth + step).copies[ids] = wave.region(source, depth).copies[ids]
        return Threads(wave, ids, depth + step)

    def _check_not_skipping(self, threads: Threads, frame: _Frame, block: BasicBlock) -> None:
        """Threads may exit while their block waits at a barrier, but not go round it and work on."""
        for place, arrival in self._waiting:
            meeting = arrival.meeting
            if meeting.in_warp or not meeting.aligned or meeting.terms[1](arrival.threads).any():
                continue
            if not _is_past(frame.trail(block), place.frame.trail(place.block)):
                continue
            skipping = threads.ids[np.isin(threads.blocks, arrival.threads.blocks)]
            if skipping.size:
                cause = "divergent barrier: this thread goes past it, while others of its block wait there"
                raise self._error(Fault(skipping[0], cause), arrival.line)

    def _wake(self) -> None:
        """Nothing can run, so whoever is coming to a meeting has come."""
        waiting, self._waiting = self._waiting, []
        by_name = defaultdict(list)
        for place, arrival in waiting:
            by_name[arrival.meeting.name].append((place, arrival))
        try:
            for entries in by_name.values():
                outcomes = Gathering([arrival for _, arrival in entries]).hold()
                for (place, arrival), (ready, results) in zip(entries, outcomes, strict=True):
                    self._release(place, arrival, ready, results)
            for place in self._polling:
                self._send(place.groups[0], place.frame, place.block)
            self._polling.clear()
            if waiting and not self._runnable:
                raise deadlock([arrival for _, arrival in waiting])
        except Fault as fault:
            line = next(arrival.line for _, arrival in waiting if fault.thread in arrival.threads.ids)
            raise self._error(fault, line) from None

    def _release(self, place: _Cohort, arrival: Rendezvous, ready: Array, results: Sequence[Array]) -> None:
        threads = arrival.threads
        if not ready.any():
            self._waiting.append((place, arrival))
            return
        if not ready.all():
            threads.save(threads.keys())
            self._waiting.append(
                (place, Rendezvous(threads.part(~ready), arrival.meeting, arrival.line, arrival.site))
            )
            threads = threads.part(ready)
        assign(threads, arrival.meeting.targets, results)
        self._send(threads, place.frame, place.block.successors[0])
