"""The simulator as a device: memory, modules and launches."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from looptc.errors import DeviceError
from looptc.simulator.counts import Counts
from looptc.simulator.memory import WINDOWS, MemoryRegion, StateSpace
from looptc.simulator.program import PtxProgram, decode_program
from looptc.simulator.sampling import blocks_to_run
from looptc.simulator.scheduler import Scheduler
from looptc.simulator.state import LaunchState, Wave
from looptc.simulator.syntax import PtxVariable, Symbol
from looptc.targets.gpu import STATIC_SHARED_BYTES, WARP, Bytes, Dim3

_ALIGNMENT = 256
# Enough threads to hide the cost of calling NumPy, and few enough for their registers to stay in the cache.
_WAVE_THREADS = 1 << 14
_WAVE_BYTES = 1 << 27
# The checks keep up to this many bytes for each byte of shared memory, when it is accessed by words.
_SHARED_OVERHEAD = 8


@dataclass(frozen=True, eq=False)
class LoadedModule:
    program: PtxProgram
    constants: StateSpace
    variables: dict[PtxVariable, MemoryRegion]


class Simulator:
    """A `Device` that does all work at once, whatever the stream.

    `counts` is the total of its launches, and `last_counts` is of the latest alone.
    """

    def __init__(self) -> None:
        self.counts = self.last_counts = Counts()
        self._memory = StateSpace("global")
        self._lock = threading.RLock()

    def allocate(self, size: int, stream: int = 0, name: str = "an allocation") -> int:
        """`name` is what reports of faults call it."""
        if size < 0:
            raise DeviceError(f"cannot allocate {size} bytes")
        with self._lock:
            return self._memory.add(name, size, _ALIGNMENT).base

    def free(self, address: int, stream: int = 0) -> None:
        region = self._memory.at(address)
        if region is None or region.base != address:
            raise DeviceError(f"cannot free {self._memory.describe(address)}")
        self._memory.remove(region)

    def clear(self, address: int, size: int, stream: int = 0) -> None:
        self._bytes(address, size)[:] = 0

    def copy_in(self, address: int, data: Bytes, stream: int = 0) -> None:
        self._bytes(address, data.size)[:] = data.ravel()

    def copy_out(self, data: Bytes, address: int, stream: int = 0) -> None:
        data[...] = self._bytes(address, data.size).reshape(data.shape)

    def _bytes(self, address: int, size: int) -> Bytes:
        region = self._memory.at(address)
        if region is None or not region.base <= address <= region.base + region.size - size:
            raise DeviceError(f"out-of-bounds copy of {size:,} bytes, at {self._memory.describe(address)}")
        return region.data[address - region.base :][:size]

    def load(self, ptx: str) -> LoadedModule:
        module = LoadedModule(decode_program(ptx), StateSpace("const"), {})
        for variable in module.program.variables:
            space = module.constants if variable.space == "const" else self._memory
            # Global variables start a sector, so that an offset tells which sector it is in.
            alignment = (
                variable.alignment if space is module.constants else max(variable.alignment, _ALIGNMENT)
            )
            with self._lock:
                region = space.add(f"`{variable.name}`", variable.size or 0, alignment)
            module.variables[variable] = region
            initial = b"".join(
                _address(value, module).to_bytes(8, "little")
                if isinstance(value, Symbol)
                else value.tobytes()
                for value in variable.initial
            )
            region.data[:] = np.frombuffer(initial.ljust(region.data.size, b"\0"), np.uint8)
            region.writable = space is self._memory
            if region.writable:
                weakref.finalize(module, space.remove, region)
        return module

    def launch(
        self,
        module: LoadedModule,
        entry: str,
        grid: Dim3,
        block: Dim3,
        arguments: Sequence[int],
        stream: int = 0,
        shared_bytes: int = 0,
    ) -> None:
        words = [(int(value) % 2**64).to_bytes(8, "little") for value in arguments]
        self.run(module, entry, grid, block, words, shared_bytes)

    def run(
        self,
        module: LoadedModule,
        entry: str,
        grid: Dim3,
        block: Dim3,
        arguments: Sequence[bytes],
        dynamic_bytes: int | None,
    ) -> Counts:
        """Launches with arguments of any size. `dynamic_bytes` of None is what is left of 48 KiB."""
        kernel = module.program.kernel(entry)
        if dynamic_bytes is None:
            dynamic_bytes = (
                max(STATIC_SHARED_BYTES - kernel.shared_bytes, 0) if kernel.dynamic_alignment else 0
            )
        kernel.check(grid, block, dynamic_bytes)
        parameters = kernel.function.parameters
        if len(arguments) != len(parameters):
            raise kernel.refusal(f"it takes {len(parameters)} arguments, not {len(arguments)}")
        spaces = {"global": self._memory, "const": module.constants, "param": StateSpace("param")}
        variables = dict(module.variables)
        for position, (parameter, value) in enumerate(zip(parameters, arguments, strict=True)):
            if len(value) != parameter.size:
                raise kernel.refusal(f"argument {position} has {len(value)} bytes, not {parameter.size}")
            region = variables[parameter] = spaces["param"].add(
                f"`{parameter.name}`", len(value), parameter.alignment
            )
            region.data[: len(value)], region.writable = np.frombuffer(value, np.uint8), False
        launch = LaunchState(
            entry, grid, block, dynamic_bytes, kernel.dynamic_alignment or 1, spaces, variables
        )
        threads = -(-math.prod(block) // WARP) * WARP
        block_bytes = threads * kernel.thread_bytes + _SHARED_OVERHEAD * (kernel.shared_bytes + dynamic_bytes)
        step, blocks = (
            max(min(_WAVE_THREADS // threads, _WAVE_BYTES // (block_bytes + 1)), 1),
            math.prod(grid),
        )
        runs = blocks_to_run(kernel.function, blocks)
        with np.errstate(all="ignore"), self._lock:
            for run in runs:
                for first in run[::step]:
                    Scheduler(Wave(launch, first, min(step, run.stop - first)), module.program.routines).run()
            ran = sum(map(len, runs))
            self.last_counts = Counts(**{name: n * blocks // ran for name, n in launch.tally.items()})
            self.counts += self.last_counts
            return self.last_counts


def _address(symbol: Symbol, module: LoadedModule) -> int:
    if symbol.variable not in module.variables:
        raise DeviceError(f"the address of `{symbol.variable.name}` cannot be an initial value")
    region = module.variables[symbol.variable]
    return region.base + symbol.offset + WINDOWS.get(region.space, 0) * symbol.generic
