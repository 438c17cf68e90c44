"""A launch plan at given sizes, written out once as calls to the driver, and a long one as a CUDA graph."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from looptc.codegen.gpu import plan as commands
from looptc.codegen.gpu.plan import STOP_SLOT, LaunchPlan, named_by
from looptc.errors import DeviceError
from looptc.ir.statements import Buffer
from looptc.runtime.gpu.call_lists import Call, CallList, Word
from looptc.runtime.gpu.driver import Card, CudaGraph
from looptc.runtime.gpu.executor import Looping, PlanWalk
from looptc.runtime.gpu.views import DeviceView
from looptc.runtime.plan import raise_fault
from looptc.support.recent import Recent
from looptc.targets.gpu import Dim3

# Each costs about 300 bytes to keep.
_MOST_LAUNCHES = 1 << 16
# From this many on, one graph starts sooner than its launches do.
_LAUNCHES_IN_GRAPH = 8
# A graph holds its arrays' addresses. A loop that feeds its results back takes turns among a few.
_MOST_GRAPHS = 16
# Each segment between two waits has graphs of its own.
_MOST_SEGMENTS = 64
# The loops that are kept written out for a plan, counting each set of values that one is reached with.
_MOST_LOOPS = 64


class CannotReplay(Exception):
    """What the host does depends on data, or is too long to write out."""


@dataclass
class _Segment:
    """Calls with no wait between them. One that `repeats` is a batch of a `DeviceLoop`."""

    calls: list[Call] = field(default_factory=list)
    waits: bool = False
    repeats: bool = False


class _Recording(PlanWalk):
    """Temporaries that are never alive together share a word, and so an allocation."""

    def __init__(
        self,
        plan: LaunchPlan,
        card: Card,
        module: Any,
        words: Mapping[Buffer, Word],
        sizes: Mapping[str, int],
        is_part: bool,
    ) -> None:
        super().__init__(plan, sizes)
        self._is_part = is_part
        self.stream = Word()
        self.segments = [_Segment()]
        self.temporaries: list[tuple[Word, int]] = []
        # What the calls point to.
        self.parameters: dict[tuple[int, ...], ctypes.Array[Word]] = {}
        self.values: dict[int, Word] = {}
        self._card, self._module, self._words = card, module, dict(words)
        self._taken: dict[Buffer, int] = {}

    def reserve(self, buffer: Buffer, size: int) -> None:
        if self._is_part and buffer.role == "growable":
            # The rest of the plan needs its new memory and shape.
            raise CannotReplay
        free = set(range(len(self.temporaries))) - set(self._taken.values())
        place = min(free, key=lambda k: abs(self.temporaries[k][1] - size), default=len(self.temporaries))
        word, largest = self.temporaries[place] if free else (Word(), 1)
        self.temporaries[place : place + 1] = [(word, max(size, largest))]
        self._taken[buffer], self._words[buffer] = place, word

    def release(self, buffer: Buffer) -> None:
        self._taken.pop(buffer, None)

    def clear(self, buffer: Buffer, size: int) -> None:
        self.segments[-1].calls.append(("cuMemsetD32Async", [self._words[buffer], 0, size // 4, self.stream]))

    def launch(self, launch: commands.Launch, grid: Dim3) -> None:
        if self.launches == _MOST_LAUNCHES:
            raise CannotReplay
        words = (
            self.values.setdefault(self.variables[x], Word(self.variables[x]))
            if isinstance(x, str)
            # A growable buffer may have no memory, on a path that the kernel does not take.
            else self._words.setdefault(x, Word())
            for x in launch.arguments
        )
        places = tuple(map(ctypes.addressof, words))
        parameters = self.parameters.setdefault(places, (Word * len(places))(*places))
        kernel = self._card.kernel(self._module, launch.entry, launch.shared_bytes)
        shape = *grid, *launch.block, launch.shared_bytes
        self.segments[-1].calls.append(
            ("cuLaunchKernel", [kernel, *shape, self.stream, ctypes.addressof(parameters)])
        )

    def fetch(self, count: int) -> list[int]:
        if count or len(self.segments) > _MOST_SEGMENTS:
            raise CannotReplay
        self.segments[-1].waits = True
        self.segments.append(_Segment())
        return []

    def repeat(self, loop: commands.DeviceLoop) -> None:
        self.segments.append(_Segment(repeats=True))
        self.follow_batch(loop)
        self.fetch(0)

    def deliver(self, buffer: Buffer, output: Buffer) -> None:
        raise CannotReplay

    def adopt(self, buffer: Buffer, source: Buffer) -> None:
        raise CannotReplay

    def status(self) -> Word:
        assert self.plan.status is not None
        return self._words[self.plan.status]


class LaunchReplay:
    """`results` are the outputs' sizes in bytes. It raises `CannotReplay`.

    If the plan `is_part` of another, that one looks for failed checks at its own end.
    """

    def __init__(
        self,
        plan: LaunchPlan,
        card: Card,
        module: Any,
        sizes: Mapping[str, int],
        constants: Sequence[DeviceView],
        results: Sequence[int],
        is_part: bool = False,
    ) -> None:
        self._inputs = [Word() for _ in range(len(plan.arrays) - len(constants) - len(results))]
        self._outputs = [Word() for _ in results]
        # This keeps the constants too, since a call may outlast the variant that it began with.
        self._twin = partial(LaunchReplay, plan, card, module, sizes, constants, results, is_part)
        fixed = [Word(view.address) for view in constants]
        words = dict(zip(plan.arrays, [*self._inputs, *fixed, *self._outputs], strict=True))
        self._recording = recording = _Recording(plan, card, module, words, sizes, is_part)
        recording.follow_all()
        self._card, self._checks, self._lock, self._is_busy = card, plan.checks, threading.RLock(), False
        self._stream, self._status = recording.stream, (Word * (STOP_SLOT + 1))()
        memory = [*zip(self._outputs, results, strict=True), *recording.temporaries]
        self._memory = [word for word, _ in memory]
        stream = self._stream
        before: list[Call] = [
            ("cuMemAllocFromPoolAsync", [ctypes.addressof(word), max(size, 1), card.pool, stream])
            for word, size in memory
        ]
        read: list[Call] = []
        if plan.status is not None:
            place, size = ctypes.addressof(self._status), ctypes.sizeof(self._status)
            read += [("cuMemcpyDtoHAsync", [place, recording.status(), size, stream])]
            read += [("cuStreamSynchronize", [stream])]
        after = read.copy() if plan.checks and not is_part else []
        after += [("cuMemFreeAsync", [word, stream]) for word, _ in recording.temporaries]
        self._segments: list[tuple[_Segment, CallList, Recent[tuple[int, ...], CudaGraph]]] = []
        first, *others = recording.segments
        if not others and len(first.calls) < _LAUNCHES_IN_GRAPH:
            self._before, self._after = None, CallList(card, [*before, *first.calls, *after])
            return
        self._before, self._read, self._after = (CallList(card, part) for part in (before, read, after))
        for segment in recording.segments:
            if segment.calls or segment.waits:
                self._segments.append((segment, CallList(card, segment.calls), Recent(_MOST_GRAPHS)))

    def __call__(self, stream: int, inputs: Sequence[int]) -> list[int]:
        """Queues the work on `inputs`, which are addresses or scalars. The caller owns the outputs."""
        self._card.require_same_process()
        with self._lock:
            # A finaliser or a signal handler has interrupted a call, whose words must stay as they are.
            if self._is_busy:
                return self._twin()(stream, inputs)
            try:
                self._is_busy = True
                return self._run(stream, inputs)
            finally:
                self._is_busy = False

    def _run(self, stream: int, inputs: Sequence[int]) -> list[int]:
        self._stream.value, is_ending = stream, False
        for word, value in zip(self._inputs, inputs, strict=True):
            word.value = value
        try:
            if self._before is not None:
                self._before()
                self._launch_all(stream)
            is_ending = True
            self._after()
        except BaseException as error:
            self._abandon(stream, not is_ending or isinstance(error, DeviceError))
            raise
        outputs = [word.value for word in self._outputs]
        for word in self._memory:
            word.value = 0
        if self._status[0]:
            for address in outputs:
                self._card.free(address, stream)
            raise_fault(self._checks, bytes(self._status)[: STOP_SLOT * ctypes.sizeof(Word)])
        return outputs

    def _abandon(self, stream: int, is_unfinished: bool) -> None:
        """An interrupt may come just after the calls that free the temporaries, so it frees only outputs."""
        for word in self._memory if is_unfinished else self._outputs:
            if word.value:
                self._card.free(word.value, stream)
        for word in self._memory:
            word.value = 0

    def _launch_all(self, stream: int) -> None:
        """Stops at the first wait that finds a failed check."""
        key, self._status[0] = tuple(word.value for word in (*self._inputs, *self._memory)), 0
        for segment, calls, graphs in self._segments:
            while True:
                is_long = len(segment.calls) >= _LAUNCHES_IN_GRAPH
                if is_long and (graph := graphs.at_second_sight(key, self._graph, segment)):
                    self._card.call("cuGraphLaunch", graph.handle, stream)
                else:
                    calls()
                if segment.waits:
                    self._read()
                if self._status[0]:
                    return
                if not segment.repeats or self._status[STOP_SLOT]:
                    break

    def _graph(self, segment: _Segment) -> CudaGraph:
        return self._card.graph_of(
            [(name, [x if isinstance(x, int) else x.value for x in given]) for name, given in segment.calls]
        )


class LoopReplays:
    """The loops of a plan that Python follows, each replayed once it is reached again with the same values.

    A `DeviceLoop` is reached again after its first batch, so even a first call leaves it to native code.
    """

    def __init__(self, plan: LaunchPlan, card: Card, module: Any) -> None:
        self._plan, self._card, self._module = plan, card, module
        # By the identity of a command, whose hash would go through all that it holds.
        self._named: dict[int, list[Buffer | str]] = {}
        self._replays: Recent[object, LaunchReplay | None] = Recent(_MOST_LOOPS)

    def run(
        self, stream: int, loop: Looping, addresses: Mapping[Buffer, int], values: Mapping[str, int]
    ) -> bool:
        """A `LoopRunner`, for a stream."""
        if id(loop) not in self._named:
            status = [self._plan.status] if self._plan.status else []
            own = [loop.name] if isinstance(loop, commands.HostLoop) else []
            self._named[id(loop)] = list({*named_by(loop), *status}.difference(own))
        named = self._named[id(loop)]
        arrays = tuple(x for x in named if isinstance(x, Buffer) and x in addresses)
        sizes = {x: values[x] for x in named if isinstance(x, str) and x in values}
        key = id(loop), arrays, tuple(sizes.items())
        replay = self._replays.at_second_sight(key, self._replay, loop, arrays, sizes)
        if replay is not None:
            replay(stream, [addresses[buffer] for buffer in arrays])
        return replay is not None

    def _replay(
        self, loop: Looping, arrays: tuple[Buffer, ...], sizes: Mapping[str, int]
    ) -> LaunchReplay | None:
        part = replace(self._plan, commands=(loop,), arrays=arrays)
        try:
            return LaunchReplay(part, self._card, self._module, sizes, (), (), is_part=True)
        except CannotReplay:
            return None
