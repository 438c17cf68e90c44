"""Measures one workload on every engine."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from benchmarks import floor
from benchmarks.catalogue import Workload
from benchmarks.engines import ENGINES, NUMBA
from benchmarks.process import EngineFailure, EngineProcess
from benchmarks.reference import Array, Reference, first_fault

# Loop workloads are compared with CPython at this size, which is odd and reaches past a few vectors.
CPYTHON_SIZE = 41


@dataclass(frozen=True)
class Timing:
    engine: str
    seconds: float
    first_call_seconds: float


@dataclass(frozen=True)
class NoTiming:
    """`status` is "wrong" or "failed"."""

    engine: str
    status: str
    detail: str


@dataclass(frozen=True)
class Measurement:
    """Only an array workload has a floor, and a model has none."""

    workload: Workload
    outcomes: Sequence[Timing | NoTiming]
    floor: floor.Floor | None = None

    def of(self, column: str) -> Timing | NoTiming | None:
        """The best outcome among a column's engines. None if it was not run."""
        outcomes = [outcome for outcome in self.outcomes if ENGINES[outcome.engine].column == column]
        return min(outcomes, key=lambda o: o.seconds if isinstance(o, Timing) else math.inf, default=None)


def cpu_roofs(reference: Reference, seconds: float) -> tuple[float, float]:
    """The bytes, and the operations, that the machine manages in a second."""
    bandwidth = floor.bytes_per_second(reference.read_bytes, reference.written_bytes, seconds)
    return bandwidth, floor.operations_per_second(seconds / 4)


def measure(
    workload: Workload,
    processes: Sequence[EngineProcess],
    rounds: int,
    seconds: float,
    roofs: Callable[[Reference, float], tuple[float, float]] = cpu_roofs,
) -> Measurement:
    """The engines take turns, round by round, so that a slow spell of the machine falls on all of them.

    Noise only ever adds time, so each keeps its best round.
    """
    processes = [process for process in processes if ENGINES[process.name].takes(workload)]
    if workload.is_model or not workload.is_arrays:
        outcomes = (_check_loops if workload.is_loops else _check_program)(workload, processes)
        for process in processes * rounds:
            outcomes[process.name] = after_round(outcomes[process.name], process, seconds)
        return Measurement(workload, list(outcomes.values()))

    reference = Reference(workload)
    outcomes = {process.name: _first_call(process, workload, reference.fault_in) for process in processes}
    bandwidth = peak = 0.0
    for _ in range(rounds):
        for process in processes:
            outcomes[process.name] = after_round(outcomes[process.name], process, seconds)
        bandwidth, peak = map(max, (bandwidth, peak), roofs(reference, seconds))
    moved = reference.read_bytes + reference.written_bytes
    least = floor.Floor(moved, bandwidth, floor.count_operations(workload), peak)
    return Measurement(workload, list(outcomes.values()), least)


def _check_program(workload: Workload, processes: Sequence[EngineProcess]) -> dict[str, Timing | NoTiming]:
    fault_in = Reference(workload).fault_in
    return {process.name: _first_call(process, workload, fault_in) for process in processes}


def _check_loops(workload: Workload, processes: Sequence[EngineProcess]) -> dict[str, Timing | NoTiming]:
    """CPython is too slow for the timed size. There the judge is Numba, or else the first engine."""
    small = replace(workload, size=CPYTHON_SIZE)
    reference, expected = Reference(small), list[Array]()

    def fault_in(results: Sequence[Array]) -> str | None:
        expected[:] = expected or results
        return first_fault(results, expected, reference.dtypes)

    outcomes = {process.name: _first_call(process, small, reference.fault_in) for process in processes}
    for process in sorted(processes, key=lambda process: process.name != NUMBA):
        if isinstance(outcomes[process.name], Timing):
            outcomes[process.name] = _first_call(process, workload, fault_in)
    return outcomes


def _first_call(
    process: EngineProcess, workload: Workload, fault_in: Callable[[Sequence[Array]], str | None]
) -> Timing | NoTiming:
    try:
        seconds, results = process.first_call(workload)
    except EngineFailure as failure:
        return NoTiming(process.name, "failed", str(failure))
    fault = fault_in(results)
    return NoTiming(process.name, "wrong", fault) if fault else Timing(process.name, math.inf, seconds)


def after_round(outcome: Timing | NoTiming, process: EngineProcess, seconds: float) -> Timing | NoTiming:
    if isinstance(outcome, NoTiming):
        return outcome
    try:
        return Timing(process.name, min(outcome.seconds, process.round(seconds)), outcome.first_call_seconds)
    except EngineFailure as failure:
        return NoTiming(process.name, "failed", str(failure))
