"""Runs the tests that need a GPU, and then times looptc beside jax.jit and torch.compile on it.

    python -m benchmarks.gpu                     the tests, and every workload
    python -m benchmarks.gpu --no-tests softmax  single workloads

It prints Markdown tables. The exit status is 1 if a test fails or looptc is wrong, and 2 without a GPU.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.catalogue import Workload
from benchmarks.engines import DYNAMIC, ENGINES, OURS
from benchmarks.floor import Floor
from benchmarks.gpu.engines import COMPILERS, GpuProcess
from benchmarks.gpu.events import BATCH, copy_bandwidth
from benchmarks.gpu.workloads import WORKLOADS
from benchmarks.measure import Measurement, NoTiming, Timing, after_round
from benchmarks.process import EngineFailure
from benchmarks.report import report
from looptc.errors import DeviceError
from looptc.runtime.gpu.driver import current_card

# Of the card's memory: for one check in float64, and for all engines' arrays of one workload.
_JUDGE_BYTES = 30 << 30
_WORKLOAD_BYTES = 12 << 30


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse(argv)
    try:
        card = current_card()
    except DeviceError as error:
        print(f"There is no usable GPU, so nothing was tested or timed: {error}", file=sys.stderr)
        return 2

    room = (card.memory_bytes - _JUDGE_BYTES) // _WORKLOAD_BYTES
    at_once = options.at_once or max(1, min(room, (os.cpu_count() or 1) // len(COMPILERS)))
    tests = [sys.executable, "-m", "pytest", "-q", "-n", str(3 * at_once), "-m", "gpu"]
    tests_fail = not options.no_tests and subprocess.run(tests, cwd=Path(__file__).parents[2]).returncode != 0
    bandwidth = max(copy_bandwidth(options.seconds) for _ in range(options.rounds))
    wanted = [OURS, DYNAMIC] if options.dynamic else [name for name in COMPILERS if name != DYNAMIC]
    installed = [name for name in wanted if importlib.util.find_spec(ENGINES[name].package)]
    workloads, measurements = [WORKLOADS[name] for name in options.names or WORKLOADS], []
    with ExitStack() as stack:
        teams = [
            [stack.enter_context(closing(GpuProcess(name))) for name in installed] for _ in range(at_once)
        ]
        for first in range(0, len(workloads), len(teams)):
            batch = list(zip(workloads[first:], teams, strict=False))
            print(*(workload.name for workload, _ in batch), file=sys.stderr)
            measurements += _measure(batch, options.rounds, options.seconds, bandwidth)

    peers = [ENGINES[name].package for name in installed if name not in (OURS, DYNAMIC)]
    versions = "".join(f", {package} {importlib.metadata.version(package)}" for package in peers)
    print(
        f"{card.name} ({card.gpu.arch}), {bandwidth / 1e9:.0f} GB/s in a copy{versions}.\n"
        f"Times are from device events round {BATCH} calls, the lowest median of {options.rounds} rounds.\n"
        "Results are checked in float64. The floor is one pass over inputs and results at that speed.\n"
        f"The first calls of {at_once * len(installed)} processes ran side by side, and the others alone.\n"
    )
    print(report(measurements, wanted))
    ours = (measurement.of(column) for measurement in measurements for column in (OURS, DYNAMIC))
    return int(tests_fail or any(isinstance(outcome, NoTiming) for outcome in ours))


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="workloads")
    add("--no-tests", action="store_true", help="only time the workloads")
    add("--dynamic", action="store_true", help="compare symbolic shapes with static ones, not with the peers")
    add("--rounds", type=int, default=3, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=0.1, help="length of a turn (default: %(default)s)")
    add("--at-once", type=int, default=0, help="workloads to compile side by side (default: as many as fit)")
    options = parser.parse_args(argv)
    if not set(options.names) <= set(WORKLOADS):
        parser.error(f"choose workloads from {', '.join(WORKLOADS)}")
    if options.rounds < 1 or min(options.at_once, options.seconds) < 0:
        parser.error("--rounds must be at least 1, and --at-once and --seconds at least 0")
    return options


def _measure(
    batch: Sequence[tuple[Workload, Sequence[GpuProcess]]], rounds: int, seconds: float, bandwidth: float
) -> list[Measurement]:
    """All compile at once. Each is then checked, and timed, while the others are idle."""
    with ThreadPoolExecutor(sum(len(team) for _, team in batch)) as pool:
        started = [
            [pool.submit(process.first_call, workload) for process in team] for workload, team in batch
        ]
    measurements = []
    for (workload, team), calls in zip(batch, started, strict=True):
        outcomes: list[Timing | NoTiming] = []
        moved = 0
        for process, call in zip(team, calls, strict=True):
            try:
                first_seconds, (fault, size) = call.result()[0], process.verdict()
            except EngineFailure as failure:
                outcomes.append(NoTiming(process.name, "failed", str(failure)))
                continue
            moved = max(moved, size)
            timing = Timing(process.name, math.inf, first_seconds)
            outcomes.append(NoTiming(process.name, "wrong", fault) if fault else timing)
        for _ in range(rounds):
            outcomes = [after_round(*pair, seconds) for pair in zip(outcomes, team, strict=True)]
        for outcome, process in zip(outcomes, team, strict=True):
            # The tables come last, and a run may be cut short.
            print(f"  {workload.name}, {outcome.engine}: {_in_brief(outcome)}", file=sys.stderr)
            if isinstance(outcome, NoTiming) and outcome.status == "failed":
                # After a kernel's fault, CUDA refuses all work in that process.
                process.close()
        measurements.append(Measurement(workload, outcomes, Floor(moved, bandwidth, 0, math.inf)))
    return measurements


def _in_brief(outcome: Timing | NoTiming) -> str:
    if isinstance(outcome, Timing):
        return f"{outcome.seconds * 1e3:.3f} ms"
    return f"{outcome.status}, {outcome.detail}"


if __name__ == "__main__":
    sys.exit(main())
