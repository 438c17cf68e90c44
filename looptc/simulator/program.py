"""A decoded module of PTX, and what each of its kernels needs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

from looptc.errors import DeviceError
from looptc.simulator.flow import Routine, build
from looptc.simulator.parser import parse
from looptc.simulator.syntax import PtxFunction, PtxVariable
from looptc.support.walk import postorder
from looptc.targets.gpu import LARGEST_BLOCK, LARGEST_GRID, MOST_THREADS, STATIC_SHARED_BYTES, Dim3, gpu_for

# Tests run one text many times over, and decoding it takes longer than a small launch.
_REMEMBERED_PROGRAMS = 16


@dataclass(frozen=True)
class PtxKernel:
    """`thread_bytes` is about what simulating one thread takes."""

    function: PtxFunction
    shared_bytes: int
    dynamic_alignment: int | None
    thread_bytes: int
    most_shared: int

    def check(self, grid: Dim3, block: Dim3, dynamic_bytes: int) -> None:
        """Refuses a launch that the hardware would."""
        for what, sizes, limits in ("grid", grid, LARGEST_GRID), ("block", block, LARGEST_BLOCK):
            if not all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=True)):
                raise self.refusal(f"the {what} is {sizes}, but must be from (1, 1, 1) to {limits}")
        bounds = self.function.bounds
        most = min(MOST_THREADS, math.prod(bounds.get("maxntid", [MOST_THREADS])))
        if math.prod(block) > most:
            raise self.refusal(f"a block of {block} has {math.prod(block)} threads, and the most is {most}")
        if (required := (*bounds.get("reqntid", block), 1, 1)[:3]) != tuple(block):
            raise self.refusal(f"the block is {block}, but .reqntid asks for {required}")
        most = self.most_shared if dynamic_bytes else STATIC_SHARED_BYTES
        if (shared := self.shared_bytes + dynamic_bytes) > most:
            raise self.refusal(f"it needs {shared:,} bytes of shared memory, and the most is {most:,}")

    def refusal(self, cause: str) -> DeviceError:
        return DeviceError(f"cannot launch `{self.function.name}`: {cause}")


@dataclass(frozen=True)
class PtxProgram:
    """`variables` are those in global and constant memory."""

    routines: dict[str, Routine]
    kernels: dict[str, PtxKernel]
    variables: list[PtxVariable]

    def kernel(self, entry: str) -> PtxKernel:
        if entry not in self.kernels:
            raise DeviceError(
                f"the PTX has no kernel {entry!r}\n  It has: {', '.join(self.kernels) or 'none'}."
            )
        return self.kernels[entry]


@lru_cache(_REMEMBERED_PROGRAMS)
def decode_program(ptx: str) -> PtxProgram:
    source = parse(ptx)
    routines = {name: build(function) for name, function in source.functions.items()}
    for routine in routines.values():
        for call, line in routine.calls:
            if callee := source.functions.get(call.function):
                given, declared = (call.results, call.arguments), (callee.results, callee.parameters)
                sizes = [
                    [[variable.size for variable in part] for part in side] for side in (given, declared)
                ]
                if callee.is_entry or sizes[0] != sizes[1]:
                    raise line.refusal(f"the call does not fit the definition of `{callee.name}`")
    gpu = gpu_for(source.capability)
    most_shared = gpu.shared_bytes if gpu else STATIC_SHARED_BYTES
    entries = {name: routine for name, routine in routines.items() if routine.function.is_entry}
    kernels = {name: _kernel(routine, routines, most_shared) for name, routine in entries.items()}
    return PtxProgram(routines, kernels, source.variables)


def _kernel(entry: Routine, routines: dict[str, Routine], most_shared: int) -> PtxKernel:
    def callees(routine: Routine) -> list[Routine]:
        return [routines[call.function] for call, _ in routine.calls if call.function in routines]

    reached = postorder([entry], callees)
    variables = {variable for routine in reached for variable in routine.variables}
    shared = [variable for variable in variables if variable.space == "shared"]
    local = sum(variable.size or 0 for variable in variables if variable.space == "local")
    return PtxKernel(
        entry.function,
        sum(variable.size or 0 for variable in shared),
        max((variable.alignment for variable in shared if variable.size is None), default=None),
        local + 8 * sum(routine.registers for routine in reached),
        most_shared,
    )
