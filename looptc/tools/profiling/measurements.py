"""Times each nest of a schedule, in a copy of its code that reads the clock between them."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from looptc.codegen.llvm.builder import Function
from looptc.codegen.llvm.types import I32, I64, POINTER
from looptc.errors import Location
from looptc.ir.analysis.work import operations
from looptc.ir.loops import LoopProgram, blocks_in
from looptc.pipeline import machine_code
from looptc.runtime.executable import CpuExecutable
from looptc.runtime.interrupts import compiling
from looptc.runtime.signature import Trace
from looptc.runtime.threads import thread_pool
from looptc.targets.cpu import host_cpu
from looptc.tools.profiling import roofs
from looptc.tools.profiling.counts import Counting, operations_by_width, traffic
from looptc.tools.tuning.bench import Bench

# Long enough for a steady median of quick calls, and short enough to wait for.
_PROFILE_SECONDS = 0.2
_ROOF_SECONDS = 0.04
_MOST_CALLS = 2000
# With less data, starting the threads would be measured. With more, no cache holds it either way.
_FEWEST_BYTES, _MOST_BYTES = 1 << 20, 1 << 28


@dataclass(frozen=True)
class NestCost:
    seconds: float
    bytes: int
    operations: int
    # The operations in float32's worth, since a vector holds half as many of twice the width.
    weighted: int = field(repr=False)
    # The block with the most operations.
    block: str = field(repr=False)
    where: Location | None = field(repr=False)


@dataclass(frozen=True)
class Roofs:
    operations_per_second: float
    bytes_per_second: float
    threads: int

    def least_seconds(self, nest: NestCost) -> dict[str, float]:
        return {
            "memory": nest.bytes / self.bytes_per_second,
            "arithmetic": nest.weighted / self.operations_per_second,
        }


def measure(
    loops: LoopProgram, trace: Trace, structure: Hashable, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[NestCost], Roofs]:
    bench = Bench(trace, args, kwargs)
    seconds = _nest_seconds(loops, trace, structure, bench)
    with compiling():
        counting = Counting(loops, tuple(trace.symbols))
        binary = machine_code(trace, counting.program, host_cpu())
        bare = replace(trace, finish=None, returns_tuple=True) if counting.only_counts else trace
        counter = CpuExecutable(bare, structure, binary, host_cpu())
    bench.call(counter)
    runs, sizes = counting.results()
    with compiling():
        moved = traffic(loops, runs, sizes)
    costs = []
    for nest, spent, (read, written) in zip(loops.nests, seconds, moved, strict=True):
        counts = operations_by_width(nest, runs)
        weighted = sum(count * max(width // 4, 1) for width, count in counts.items())
        main = max(blocks_in(nest), key=lambda block: runs[block.name] * (operations(block) + 1))
        costs.append(NestCost(spent, read + written, sum(counts.values()), weighted, main.name, main.where))
    read, written = max(moved, key=sum, default=(0, 0))
    scale = min(max(read + written, _FEWEST_BYTES), _MOST_BYTES) / max(read + written, 1)
    bandwidth = roofs.bytes_per_second(round(read * scale), round(written * scale), _best_seconds)
    return costs, Roofs(roofs.operations_per_second(_best_seconds), bandwidth, thread_pool().size)


def _nest_seconds(loops: LoopProgram, trace: Trace, structure: Hashable, bench: Bench) -> list[float]:
    # Each row is a C `timespec`.
    stamps = np.zeros((len(loops.nests) + 1, 2), np.int64)

    def read_clock(function: Function, position: int) -> None:
        row = function.constant(I64, stamps[position].ctypes.data).convert("inttoptr", POINTER)
        function.call("clock_gettime", I32, function.constant(I32, time.CLOCK_MONOTONIC), row)

    with compiling():
        timed = CpuExecutable(
            trace, structure, machine_code(trace, loops, host_cpu(), read_clock), host_cpu()
        )
    samples: list[np.ndarray[Any, Any]] = []
    deadline = time.perf_counter() + _PROFILE_SECONDS
    while len(samples) < 2 or (len(samples) < _MOST_CALLS and time.perf_counter() < deadline):
        bench.call(timed)
        samples.append(np.diff(stamps @ [10**9, 1]))
    # The first call fills the caches and the memory pool. A nest can end within one tick of the clock.
    return [max(float(nanoseconds), 1) / 1e9 for nanoseconds in np.median(samples[1:], axis=0)]


def _best_seconds(call: Callable[[], object]) -> float:
    """A roof is the best that the machine does, whatever else disturbs it."""
    times: list[float] = []
    deadline = time.perf_counter() + _ROOF_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
