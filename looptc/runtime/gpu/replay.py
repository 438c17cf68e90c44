"""A launch plan at given sizes, written out once as calls to the driver, and a long one as a CUDA graph."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from looptc.codegen.gpu import plan as commands
from looptc.codegen.gpu.plan import FAULT_SLOTS, LaunchPlan
from looptc.errors import DeviceError
from looptc.ir.statements import Buffer
from looptc.runtime.gpu.call_lists import Call, CallList, Word
from looptc.runtime.gpu.driver import Card
from looptc.runtime.gpu.executor import PlanWalk
from looptc.runtime.plan import raise_fault
from looptc.support.recent import Recent
from looptc.targets.gpu import Dim3

# Each costs about 300 bytes to keep.
_MOST_LAUNCHES = 1 << 16
# From this many on, one graph starts sooner than its launches do.
_LAUNCHES_IN_GRAPH = 8
# A graph holds its arrays' addresses. A loop that feeds its results back takes turns among a few.
_MOST_GRAPHS = 16


class CannotReplay(Exception):
    """What the host does depends on data, or is too long to write out."""


class _Recording(PlanWalk):
    """Temporaries that are never alive together share a word, and so an allocation."""

    def __init__(
        self,
        plan: LaunchPlan,
        card: Card,
        module: Any,
        words: Mapping[Buffer, Word],
        sizes: Mapping[str, int],
    ) -> None:
        super().__init__(plan, sizes)
        self.stream = Word()
        self.calls: list[Call] = []
        self.temporaries: list[tuple[Word, int]] = []
        # What the calls point to.
        self.parameters: dict[tuple[int, ...], ctypes.Array[Word]] = {}
        self.values: dict[int, Word] = {}
        self._card, self._module, self._words = card, module, dict(words)
        self._taken: dict[Buffer, int] = {}

    def reserve(self, buffer: Buffer, size: int) -> None:
        free = set(range(len(self.temporaries))) - set(self._taken.values())
        place = min(free, key=lambda k: abs(self.temporaries[k][1] - size), default=len(self.temporaries))
        word, largest = self.temporaries[place] if free else (Word(), 1)
        self.temporaries[place : place + 1] = [(word, max(size, largest))]
        self._taken[buffer], self._words[buffer] = place, word

    def release(self, buffer: Buffer) -> None:
        self._taken.pop(buffer, None)

    def clear(self, buffer: Buffer, size: int) -> None:
        self.calls.append(("cuMemsetD32Async", [self._words[buffer], 0, size // 4, self.stream]))

    def launch(self, launch: commands.Launch, grid: Dim3) -> None:
        if len(self.calls) == _MOST_LAUNCHES:
            raise CannotReplay
        words = (
            self.values.setdefault(self.variables[x], Word(self.variables[x]))
            if isinstance(x, str)
            else self._words[x]
            for x in launch.arguments
        )
        places = tuple(map(ctypes.addressof, words))
        parameters = self.parameters.setdefault(places, (Word * len(places))(*places))
        kernel = self._card.kernel(self._module, launch.entry, launch.shared_bytes)
        shape = *grid, *launch.block, launch.shared_bytes
        self.calls.append(("cuLaunchKernel", [kernel, *shape, self.stream, ctypes.addressof(parameters)]))

    def fetch(self) -> list[int]:
        raise CannotReplay

    def deliver(self, buffer: Buffer, output: Buffer) -> None:
        raise CannotReplay

    def status(self) -> Word:
        assert self.plan.status is not None
        return self._words[self.plan.status]


class LaunchReplay:
    """`constants` are addresses, and `results` the outputs' sizes in bytes. It raises `CannotReplay`."""

    def __init__(
        self,
        plan: LaunchPlan,
        card: Card,
        module: Any,
        sizes: Mapping[str, int],
        constants: Sequence[int],
        results: Sequence[int],
    ) -> None:
        self._inputs = [Word() for _ in range(len(plan.arrays) - len(constants) - len(results))]
        self._outputs = [Word() for _ in results]
        words = dict(zip(plan.arrays, [*self._inputs, *map(Word, constants), *self._outputs], strict=True))
        self._recording = recording = _Recording(plan, card, module, words, sizes)
        recording.follow_all()
        self._card, self._checks, self._lock = card, plan.checks, threading.Lock()
        self._stream, self._fault = recording.stream, (Word * FAULT_SLOTS)()
        memory = [*zip(self._outputs, results, strict=True), *recording.temporaries]
        self._memory = [word for word, _ in memory]
        stream = self._stream
        before: list[Call] = [
            ("cuMemAllocFromPoolAsync", [ctypes.addressof(word), max(size, 1), card.pool, stream])
            for word, size in memory
        ]
        after: list[Call] = []
        if plan.checks:
            fault: list[int | Word] = [
                ctypes.addressof(self._fault),
                recording.status(),
                ctypes.sizeof(self._fault),
            ]
            after += [("cuMemcpyDtoHAsync", [*fault, stream]), ("cuStreamSynchronize", [stream])]
        after += [("cuMemFreeAsync", [word, stream]) for word, _ in recording.temporaries]
        parts = [before, recording.calls, after]
        if len(recording.calls) < _LAUNCHES_IN_GRAPH:
            parts = [[*before, *recording.calls, *after]]
        self._parts = [CallList(card, part) for part in parts]
        self._graphs: Recent[tuple[int, ...], _Graph] = Recent(_MOST_GRAPHS)

    def __call__(self, stream: int, inputs: Sequence[int]) -> list[int]:
        """Queues the work on `inputs`, which are addresses or scalars. The caller owns the outputs."""
        self._card.require_same_process()
        with self._lock:
            self._stream.value = stream
            for word, value in zip(self._inputs, inputs, strict=True):
                word.value = value
            try:
                self._parts[0]()
                if len(self._parts) > 1:
                    self._launch_all(stream)
                    self._parts[2]()
            except BaseException as error:
                self._abandon(stream, isinstance(error, DeviceError))
                raise
            outputs = [word.value for word in self._outputs]
            for word in self._memory:
                word.value = 0
            if self._fault[0]:
                for address in outputs:
                    self._card.free(address, stream)
                raise_fault(self._checks, bytes(self._fault))
            return outputs

    def _abandon(self, stream: int, is_unfinished: bool) -> None:
        """An interrupt may come just after the calls that free the temporaries, so it frees only outputs."""
        for word in self._memory if is_unfinished else self._outputs:
            if word.value:
                self._card.free(word.value, stream)
        for word in self._memory:
            word.value = 0

    def _launch_all(self, stream: int) -> None:
        key = tuple(word.value for word in (*self._inputs, *self._memory))
        graph = self._graphs.at_second_sight(key, _Graph, self._card, self._stream, self._parts[1])
        if graph is None:
            self._parts[1]()
        else:
            self._card.call("cuGraphLaunch", graph.handle, stream)


class _Graph:
    """The work that the calls put on `stream`, which is changed while they are captured."""

    def __init__(self, card: Card, stream: Word, calls: CallList) -> None:
        def queue(capturing: int) -> None:
            own, stream.value = stream.value, capturing
            try:
                calls()
            finally:
                stream.value = own

        self.handle = card.capture(queue)
        weakref.finalize(self, card.destroy_graph, self.handle).atexit = False
