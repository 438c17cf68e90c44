"""Follows the commands of a launch plan, on a card or on the simulator."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any, assert_never

import numpy as np

from looptc.codegen.gpu import plan as commands
from looptc.codegen.gpu.plan import FAULT_SLOTS, LaunchPlan
from looptc.ir.statements import Buffer
from looptc.runtime.gpu.views import Allocation, DeviceView, Queue
from looptc.runtime.plan import raise_fault
from looptc.symbolic.index import Index


class Execution:
    """One call. `addresses` covers the plan's `arrays`, and `symbols` its symbols."""

    def __init__(
        self,
        plan: LaunchPlan,
        module: Any,
        queue: Queue,
        addresses: Mapping[Buffer, int],
        symbols: Mapping[str, int],
    ) -> None:
        self._plan, self._module, self._queue = plan, module, queue
        self._addresses = dict(addresses)
        self._variables = dict(symbols)
        self._reserved: dict[Buffer, Allocation] = {}
        self._delivered: dict[Buffer, Allocation] = {}

    def run(self) -> dict[Buffer, Allocation]:
        """Gives the memory that was delivered, by its output. Kernels may still be running."""
        status = self._plan.status
        try:
            if status is not None:
                zeros = np.zeros([self._value(extent) for extent in status.shape], status.dtype)
                self._status = DeviceView.uploaded(self._queue, zeros)
                self._addresses[status] = self._status.address
            self._follow(self._plan.commands)
            if self._plan.checks:
                self._fetch()
        finally:
            for buffer in list(self._reserved):
                self._release(buffer)
        return self._delivered

    def _follow(self, body: commands.Commands) -> str | None:
        """Gives the name of the section that is being left, if one is."""
        for command in body:
            if (left := self._take(command)) is not None:
                return left
        return None

    def _take(self, command: commands.Command) -> str | None:
        match command:
            case commands.Launch():
                self._launch(command)
            case commands.Reserve(buffer, factors):
                self._release(buffer)
                memory = Allocation(self._queue, prod(max(self._value(factor), 0) for factor in factors))
                self._reserved[buffer], self._addresses[buffer] = memory, memory.address
            case commands.Free(buffer):
                self._release(buffer)
            case commands.Deliver(buffer, output):
                if buffer in self._reserved:
                    self._delivered[output] = self._reserved.pop(buffer)
            case commands.Fetch(names):
                self._variables.update(zip(names, self._fetch(), strict=False))
            case commands.HostLoop(name, start, stop, stride, body):
                for value in range(self._value(start), self._value(stop), stride):
                    self._variables[name] = value
                    if (left := self._follow(body)) is not None:
                        return left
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

    def _launch(self, launch: commands.Launch) -> None:
        x, y, z = map(self._value, launch.grid)
        if min(x, y, z) <= 0:
            return
        # A kernel may name a growable buffer that has no memory yet, on a path that it does not take.
        arguments = [
            self._variables[argument] if isinstance(argument, str) else self._addresses.get(argument, 0)
            for argument in launch.arguments
        ]
        queue = self._queue
        queue.device.launch(self._module, launch.entry, (x, y, z), launch.block, arguments, queue.stream)

    def _fetch(self) -> list[int]:
        status = self._status.downloaded().reshape(-1).view(np.int64)
        if status[0]:
            raise_fault(self._plan.checks, status[:FAULT_SLOTS].tobytes())
        values: list[int] = status[FAULT_SLOTS:].tolist()
        return values

    def _release(self, buffer: Buffer) -> None:
        if buffer in self._reserved:
            del self._addresses[buffer]
            self._reserved.pop(buffer).release()

    def _value(self, index: Index) -> int:
        return index.evaluate(self._variables.__getitem__)
