"""Times each nest of a schedule, in a copy of its code that reads the clock between them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from timeit import timeit
from typing import Any

import numpy as np

from looptc.codegen.cpu.context import Context, Probe
from looptc.codegen.llvm.types import I32, I64, POINTER
from looptc.errors import Location
from looptc.ir.analysis.work import operations
from looptc.ir.loops import LoopProgram, blocks_in, loops_in
from looptc.pipeline import Compilation, machine_code
from looptc.runtime.executable import CpuExecutable
from looptc.runtime.interrupts import compiling
from looptc.runtime.signature import Trace
from looptc.runtime.threads import thread_pool
from looptc.support.timing import turns_for
from looptc.tools.profiling import roofs
from looptc.tools.profiling.counts import Counting, operations_by_width, traffic
from looptc.tools.profiling.sampling import LoopSampler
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


@dataclass(frozen=True)
class Measurements:
    nests: list[NestCost]
    roofs: Roofs
    loop_seconds: dict[str, float]
    # The value of each symbol.
    sizes: dict[str, int]


def measure(
    compilation: Compilation, loops: LoopProgram, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Measurements:
    trace, cpu = compilation.trace, compilation.cpu
    bench, clock, sampler = Bench(trace, args, kwargs), _NestClock(len(loops.nests)), LoopSampler(loops)

    def loaded(program: LoopProgram, probe: Probe | None, entry: Trace = trace) -> CpuExecutable:
        with compiling():
            return CpuExecutable(entry, compilation.structure, machine_code(trace, program, cpu, probe), cpu)

    times = [np.diff(clock.stamps @ [10**9, 1]) for _ in _calls(bench, loaded(loops, clock))]
    # The first call fills the caches and the memory pool. A nest can end within one tick of the clock.
    seconds = [max(float(nanoseconds), 1) / 1e9 for nanoseconds in np.median(times[1:], axis=0)]
    sampled = _calls(bench, loaded(loops, sampler))
    with sampler.looking():
        list(sampled)
    with compiling():
        counting = Counting(loops, tuple(trace.symbols))
    bare = replace(trace, finish=None, returns_tuple=True) if counting.only_counts else trace
    bench.call(loaded(counting.program, None, bare))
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
    limits = Roofs(roofs.operations_per_second(_best_seconds), bandwidth, thread_pool().size)
    return Measurements(costs, limits, _loop_seconds(loops, seconds, sampler.samples), sizes)


class _NestClock(Probe):
    def __init__(self, nests: int) -> None:
        # Each row is a C `timespec`.
        self.stamps = np.zeros((nests + 1, 2), np.int64)

    def between_nests(self, context: Context, position: int) -> None:
        function = context.function
        row = function.constant(I64, self.stamps[position].ctypes.data).convert("inttoptr", POINTER)
        function.call("clock_gettime", I32, function.constant(I32, time.CLOCK_MONOTONIC), row)


def _calls(bench: Bench, probed: CpuExecutable) -> Iterator[None]:
    """Yields after each call, of at least two."""
    for _ in islice(turns_for(_PROFILE_SECONDS, least=2), _MOST_CALLS):
        bench.call(probed)
        yield


def _loop_seconds(
    loops: LoopProgram, nest_seconds: Sequence[float], samples: Counter[str]
) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for nest, spent in zip(loops.nests, nest_seconds, strict=True):
        inside = {x.name: sum(samples[name] for name in x.names) for x in loops_in(nest) if x.name in samples}
        if whole := sum(samples[name] for name in inside):
            seconds |= {name: spent * count / whole for name, count in inside.items()}
    return seconds


def _best_seconds(call: Callable[[], object]) -> float:
    """A roof is the best that the machine does, whatever else disturbs it."""
    return min(timeit(call, number=1) for _ in turns_for(_ROOF_SECONDS, least=3))
