"""Follows the commands of a launch plan, on a card or on the simulator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, TypeAlias, assert_never

import numpy as np

from looptc.codegen.gpu import plan as commands
from looptc.codegen.gpu.plan import FAULT_SLOTS, LaunchPlan
from looptc.ir.statements import Buffer
from looptc.runtime.gpu.views import Allocation, DeviceView, Queue
from looptc.runtime.plan import raise_fault
from looptc.symbolic.index import Index
from looptc.targets.gpu import Dim3

# The host looks whether a loop has ended once it has queued this many launches, or steps. That many take
# several times as long as the wait, and are the most that it queues in vain.
_LAUNCHES_PER_WAIT = 48
_STEPS_PER_WAIT = 16
# A shorter loop is not worth looking up.
_FEWEST_REPLAYED_TRIPS = 8

Looping: TypeAlias = commands.HostLoop | commands.DeviceLoop
# Runs all that is left of a loop in native code, given the addresses and the variables, or gives False.
LoopRunner: TypeAlias = Callable[[Looping, Mapping[Buffer, int], Mapping[str, int]], bool]


class PlanWalk(ABC):
    """The host's loops and branches. `symbols` covers the plan's symbols."""

    def __init__(self, plan: LaunchPlan, symbols: Mapping[str, int]) -> None:
        self.plan, self.variables = plan, dict(symbols)
        self.launches = 0

    @abstractmethod
    def reserve(self, buffer: Buffer, size: int) -> None: ...

    @abstractmethod
    def release(self, buffer: Buffer) -> None:
        """For a buffer that may have no memory."""

    @abstractmethod
    def clear(self, buffer: Buffer, size: int) -> None: ...

    @abstractmethod
    def launch(self, launch: commands.Launch, grid: Dim3) -> None: ...

    @abstractmethod
    def fetch(self, count: int) -> list[int]:
        """Waits, raises if a check has failed, and gives this many values from the status."""

    @abstractmethod
    def repeat(self, loop: commands.DeviceLoop) -> None:
        """Takes batches of the loop until it has stopped."""

    @abstractmethod
    def deliver(self, buffer: Buffer, output: Buffer) -> None: ...

    @abstractmethod
    def adopt(self, buffer: Buffer, source: Buffer) -> None: ...

    def follow_all(self) -> None:
        self._follow(self.plan.commands)

    def follow_batch(self, loop: commands.DeviceLoop) -> None:
        """The steps between one wait and the next."""
        enough = self.launches + _LAUNCHES_PER_WAIT
        for _ in range(min(self._value(loop.trips), _STEPS_PER_WAIT)):
            if self.launches < enough:
                self._follow(loop.body)

    def _follow(self, body: commands.Commands) -> str | None:
        """Gives the name of the section that is being left, if one is."""
        for command in body:
            if (left := self._take(command)) is not None:
                return left
        return None

    def _take(self, command: commands.Command) -> str | None:
        match command:
            case commands.Launch():
                x, y, z = map(self._value, command.grid)
                if min(x, y, z) > 0:
                    self.launch(command, (x, y, z))
                    self.launches += 1
            case commands.Acquire(buffer, factors, is_zeroed):
                size = prod(max(self._value(factor), 0) for factor in factors)
                self.release(buffer)
                self.reserve(buffer, size)
                if is_zeroed and size:
                    self.clear(buffer, size)
            case commands.Free(buffer):
                self.release(buffer)
            case commands.Deliver(buffer, output):
                self.deliver(buffer, output)
            case commands.Adopt(buffer, source):
                self.adopt(buffer, source)
            case commands.Fetch(names):
                self.variables.update(zip(names, self.fetch(len(names)), strict=True))
            case commands.HostLoop(name, start, stop, stride, body):
                for value in range(self._value(start), self._value(stop), stride):
                    self.variables[name] = value
                    if (left := self._follow(body)) is not None:
                        return left
            case commands.DeviceLoop(trips):
                if self._value(trips) > 0:
                    self.repeat(command)
            case commands.HostBranch(condition, body, otherwise):
                holds = any(all(self._value(bound) >= 0 for bound in case) for case in condition)
                return self._follow(body if holds else otherwise)
            case commands.Section(name, body):
                left = self._follow(body)
                return None if left == name else left
            case commands.HostBreak(name):
                return name
            case _:
                assert_never(command)
        return None

    def _value(self, index: Index) -> int:
        return index.evaluate(self.variables.__getitem__)


class Execution(PlanWalk):
    """One call, which takes each command as it comes. `addresses` covers the plan's `arrays`."""

    def __init__(
        self,
        plan: LaunchPlan,
        module: Any,
        queue: Queue,
        addresses: Mapping[Buffer, int],
        symbols: Mapping[str, int],
        run_loop: LoopRunner | None = None,
    ) -> None:
        super().__init__(plan, symbols)
        self._module, self._queue, self._run_loop = module, queue, run_loop
        self._addresses = dict(addresses)
        self._reserved: dict[Buffer, Allocation] = {}
        self._delivered: dict[Buffer, Allocation] = {}

    def run(self) -> dict[Buffer, Allocation]:
        """Gives the memory that was delivered, by its output. Kernels may still be running."""
        try:
            self.follow_all()
            if self.plan.checks:
                self.fetch(0)
        finally:
            for buffer in list(self._reserved):
                self.release(buffer)
        return self._delivered

    def _take(self, command: commands.Command) -> str | None:
        match command:
            case commands.HostLoop(_, start, stop, stride):
                is_long = self._value(stop - start) >= _FEWEST_REPLAYED_TRIPS * stride
                if is_long and self._replays(command):
                    return None
        return super()._take(command)

    def _replays(self, loop: Looping) -> bool:
        return self._run_loop is not None and self._run_loop(loop, self._addresses, self.variables)

    def repeat(self, loop: commands.DeviceLoop) -> None:
        while not self._replays(loop):
            self.follow_batch(loop)
            if self.fetch(1) != [0]:
                return

    def reserve(self, buffer: Buffer, size: int) -> None:
        memory = Allocation.of(self._queue, size)
        self._reserved[buffer], self._addresses[buffer] = memory, memory.address

    def release(self, buffer: Buffer) -> None:
        if buffer in self._reserved:
            del self._addresses[buffer]
            self._reserved.pop(buffer).release()

    def clear(self, buffer: Buffer, size: int) -> None:
        self._queue.device.clear(self._addresses[buffer], size, self._queue.stream)

    def launch(self, launch: commands.Launch, grid: Dim3) -> None:
        # A kernel may name a growable buffer that has no memory yet, on a path that it does not take.
        arguments = [
            self.variables[argument] if isinstance(argument, str) else self._addresses.get(argument, 0)
            for argument in launch.arguments
        ]
        device, stream = self._queue.device, self._queue.stream
        device.launch(self._module, launch.entry, grid, launch.block, arguments, stream, launch.shared_bytes)

    def fetch(self, count: int) -> list[int]:
        buffer = self.plan.status
        assert buffer is not None
        shape = [extent.offset for extent in buffer.shape]
        status = DeviceView.of(self._reserved[buffer], shape, np.dtype(np.int64)).downloaded()
        if status[0]:
            raise_fault(self.plan.checks, status[:FAULT_SLOTS].tobytes())
        values: list[int] = status[FAULT_SLOTS : FAULT_SLOTS + count].tolist()
        return values

    def adopt(self, buffer: Buffer, source: Buffer) -> None:
        self.release(buffer)
        self._reserved[buffer], self._addresses[buffer] = (
            self._reserved.pop(source),
            self._addresses.pop(source),
        )

    def deliver(self, buffer: Buffer, output: Buffer) -> None:
        if buffer in self._reserved:
            self._delivered[output] = self._reserved.pop(buffer)
