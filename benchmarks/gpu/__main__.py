"""Runs the tests that need a GPU, and then times looptc beside jax.jit, torch.compile and cuBLAS on it.

    python -m benchmarks.gpu                     the tests, and every workload
    python -m benchmarks.gpu --no-tests softmax  single workloads

It prints Markdown tables. The exit status is 1 if a test fails or looptc is wrong, 2 without a GPU, and
otherwise 3 if the deadline left something out.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

from benchmarks.catalogue import Workload
from benchmarks.gpu.card_tests import run_tests
from benchmarks.gpu.engines import ENGINES, GpuProcess, Job
from benchmarks.gpu.events import BATCH, copy_bandwidth
from benchmarks.gpu.report import Row, report
from benchmarks.gpu.workloads import WORKLOADS
from benchmarks.measure import NoTiming, Timing, after_round
from benchmarks.process import EngineFailure
from looptc.errors import DeviceError
from looptc.runtime.gpu.driver import current_card

# Of the card's memory: for one check in float64, and for all engines' arrays of one workload.
_JUDGE_BYTES = 30 << 30
_WORKLOAD_BYTES = 12 << 30
# It leaves time, within ten minutes, to print the tables and for the processes to exit.
_DEADLINE_SECONDS = 560
# The tests' most of it, so that some workloads are timed whatever they do.
_TESTS_SHARE = 1 / 3

# The process of each engine, for one workload at a time.
Team: TypeAlias = Mapping[str, GpuProcess]


def main(argv: Sequence[str] | None = None) -> int:
    options, start = _parse(argv), time.monotonic()
    deadline = start + options.deadline
    try:
        card = current_card()
    except DeviceError as error:
        print(f"There is no usable GPU, so nothing was tested or timed: {error}", file=sys.stderr)
        return 2

    installed = [name for name, engine in ENGINES.items() if importlib.util.find_spec(engine.package)]
    leaders = [name for name in installed if not ENGINES[name].follows]
    room = (card.memory_bytes - _JUDGE_BYTES) // _WORKLOAD_BYTES
    at_once = options.at_once or max(1, min(room, (os.cpu_count() or 1) // len(leaders)))
    tested = 0 if options.no_tests else run_tests(3 * at_once, options.deadline * _TESTS_SHARE)
    bandwidth = max(copy_bandwidth(options.seconds) for _ in range(options.rounds))
    workloads = [WORKLOADS[name] for name in options.names or WORKLOADS]
    teams = [{name: GpuProcess(name, deadline) for name in leaders} for _ in range(at_once)]
    try:
        rows = list(_rows(workloads, teams, options, bandwidth, deadline))
        peers = dict.fromkeys(ENGINES[name].package for name in installed if not _is_ours(name))
        versions = "".join(f", {package} {importlib.metadata.version(package)}" for package in peers)
        print(
            f"{card.name} ({card.gpu.arch}), {bandwidth / 1e9:.0f} GB/s in a copy{versions}.\n"
            f"Times are from device events round up to {BATCH} calls, the lowest median of {options.rounds} "
            "rounds.\n"
            "Results are checked in float64. A copy is one pass over inputs and results at that speed.\n"
        )
        print(report(rows), end="\n\n")
        if not options.no_tests:
            print({0: "The tests passed.", None: "The tests ran out of time."}.get(tested, "Tests failed."))
        if skipped := [workload.name for workload in workloads[len(rows) :]]:
            print("The deadline came before these: python -m benchmarks.gpu --no-tests", *skipped)
        print(f"It took {time.monotonic() - start:.0f} s.", flush=True)
    finally:
        with ThreadPoolExecutor(at_once * len(leaders)) as pool:
            list(pool.map(GpuProcess.close, (process for team in teams for process in team.values())))
    ours = (outcome for row in rows for name, outcome in row.outcomes.items() if _is_ours(name))
    if tested or any(isinstance(outcome, NoTiming) for outcome in ours):
        return 1
    return 3 if skipped or tested is None else 0


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="workloads")
    add("--no-tests", action="store_true", help="only time the workloads")
    add("--deadline", type=float, default=_DEADLINE_SECONDS, help="seconds in all (default: %(default)s)")
    add("--rounds", type=int, default=3, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=0.05, help="length of a turn (default: %(default)s)")
    add("--at-once", type=int, default=0, help="workloads to compile side by side (default: as many as fit)")
    options = parser.parse_args(argv)
    if not set(options.names) <= set(WORKLOADS):
        parser.error(f"choose workloads from {', '.join(WORKLOADS)}")
    if options.rounds < 1 or min(options.at_once, options.seconds, options.deadline) < 0:
        parser.error("--rounds must be at least 1, and --at-once, --seconds and --deadline at least 0")
    return options


def _is_ours(engine: str) -> bool:
    return ENGINES[engine].package == "looptc"


def _rows(
    workloads: Sequence[Workload],
    teams: Sequence[Team],
    options: argparse.Namespace,
    bandwidth: float,
    deadline: float,
) -> Iterator[Row]:
    """All teams compile at once. Each workload is then checked, and timed, while the others are idle."""
    for first in range(0, len(workloads), len(teams)):
        batch = list(zip(workloads[first:], teams, strict=False))
        with ThreadPoolExecutor(sum(map(len, teams))) as pool:
            started = [
                {
                    name: pool.submit(_first_call, workload, name, process)
                    for name, process in team.items()
                    if ENGINES[name].takes(workload)
                }
                for workload, team in batch
            ]
        for (workload, team), calls in zip(batch, started, strict=True):
            compiled = {name: call.result() for name, call in calls.items()}
            outcomes, moved = _timed(compiled, team, options)
            for name, engine in ENGINES.items():
                if engine.follows in team and engine.takes(workload):
                    alone = {name: team[engine.follows]}
                    outcomes |= _timed({name: _first_call(workload, name, alone[name])}, alone, options)[0]
            # An engine that the deadline cut off has not failed.
            if time.monotonic() >= deadline:
                return
            for name, outcome in outcomes.items():
                # The tables come last, and a run may be cut short.
                print(f"{workload.name}, {name}: {_in_brief(outcome)}", file=sys.stderr)
            yield Row(workload, outcomes, moved / bandwidth)


def _first_call(workload: Workload, engine: str, process: GpuProcess) -> Timing | NoTiming:
    try:
        seconds, _ = process.first_call(Job(workload.file, workload.name, engine=engine))
    except EngineFailure as failure:
        return NoTiming(engine, "failed", str(failure))
    return Timing(engine, math.inf, seconds)


def _timed(
    compiled: Mapping[str, Timing | NoTiming], team: Team, options: argparse.Namespace
) -> tuple[dict[str, Timing | NoTiming], int]:
    """What became of each engine, and the bytes of the inputs and results."""
    outcomes, moved = dict(compiled), 0
    for name in (name for name, outcome in compiled.items() if isinstance(outcome, Timing)):
        try:
            fault, size = team[name].verdict()
        except EngineFailure as failure:
            outcomes[name] = NoTiming(name, "failed", str(failure))
            continue
        if fault:
            outcomes[name] = NoTiming(name, "wrong", fault)
        # JAX has narrower integers.
        moved = max(moved, size)
    for _ in range(options.rounds):
        outcomes = {name: after_round(each, team[name], options.seconds) for name, each in outcomes.items()}
    for name, outcome in outcomes.items():
        if isinstance(outcome, NoTiming) and outcome.status == "failed":
            # After a kernel's fault, CUDA refuses all work in that process.
            team[name].close()
    return outcomes, moved


def _in_brief(outcome: Timing | NoTiming) -> str:
    if isinstance(outcome, Timing):
        return f"{outcome.seconds * 1e3:.3f} ms, after a first call of {outcome.first_call_seconds:.1f} s"
    return f"{outcome.status}, {outcome.detail}"


if __name__ == "__main__":
    sys.exit(main())
