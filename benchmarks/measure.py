"""Measures one workload on every engine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks import floor
from benchmarks.catalogue import Workload
from benchmarks.engines import ENGINES
from benchmarks.process import EngineFailure, EngineProcess
from benchmarks.reference import Reference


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
    workload: Workload
    outcomes: Sequence[Timing | NoTiming]
    floor: floor.Floor

    def of(self, package: str) -> Timing | NoTiming | None:
        """The best outcome among a package's engines. None if it was not run."""
        outcomes = [outcome for outcome in self.outcomes if ENGINES[outcome.engine].package == package]
        return min(outcomes, key=lambda o: o.seconds if isinstance(o, Timing) else math.inf, default=None)


def measure(
    workload: Workload, processes: Sequence[EngineProcess], rounds: int, seconds: float
) -> Measurement:
    """The engines take turns, round by round, so that a slow spell of the machine falls on all of them.

    Noise only ever adds time, so each keeps its best round.
    """
    reference = Reference(workload)
    outcomes: dict[str, Timing | NoTiming] = {}
    for process in processes:
        try:
            first_call, results = process.first_call(workload)
        except EngineFailure as failure:
            outcomes[process.name] = NoTiming(process.name, "failed", str(failure))
            continue
        fault = reference.fault_in(results)
        outcomes[process.name] = (
            NoTiming(process.name, "wrong", fault) if fault else Timing(process.name, math.inf, first_call)
        )

    bandwidth = peak = 0.0
    for _ in range(rounds):
        for process in processes:
            outcomes[process.name] = _after_round(outcomes[process.name], process, seconds)
        bandwidth = max(
            bandwidth, floor.bytes_per_second(reference.read_bytes, reference.written_bytes, seconds)
        )
        peak = max(peak, floor.operations_per_second(seconds / 4))
    moved = reference.read_bytes + reference.written_bytes
    least = floor.Floor(moved, bandwidth, floor.count_operations(workload), peak)
    return Measurement(workload, list(outcomes.values()), least)


def _after_round(outcome: Timing | NoTiming, process: EngineProcess, seconds: float) -> Timing | NoTiming:
    if isinstance(outcome, NoTiming):
        return outcome
    try:
        return Timing(process.name, min(outcome.seconds, process.round(seconds)), outcome.first_call_seconds)
    except EngineFailure as failure:
        return NoTiming(process.name, "failed", str(failure))
