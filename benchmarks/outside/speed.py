"""Times the listed functions under `lt.jit`, beside their authors' own Numba, or else their plain Python.

    python -m benchmarks.outside.speed FOLDER [words]

The inputs of loops are larger than those of `python -m benchmarks.outside`. The exit status is 1 if looptc
fails or is wrong.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.measure import NoTiming, Timing, after_round
from benchmarks.outside.catalogue import BUNDLED, entries_of
from benchmarks.outside.engines import OURS, THEIRS, Job, OutsideProcess
from benchmarks.process import EngineFailure
from benchmarks.report import table

# A shorter call shows the cost of calling, which has a benchmark of its own.
_SHORTEST_SECONDS = 20e-6


def main(argv: Sequence[str] | None = None, catalogue: str = BUNDLED) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.outside.speed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path, help="holds your clones")
    parser.add_argument("names", nargs="*", help="parts of the functions' names")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.05, help="length of a turn (default: %(default)s)")
    options = parser.parse_args(argv)
    jobs = [
        Job(options.folder.resolve(), entry.name, entry=entry)
        for entry in entries_of(catalogue)
        if any(name in entry.name for name in options.names or [""])
        and (options.folder / entry.repository.folder).is_dir()
    ]
    if not jobs:
        parser.error(f"{options.folder} has no clone with such a function")

    groups: dict[str, list[tuple[float, float]]] = {}
    failures = 0
    with closing(OutsideProcess(OURS)) as our_process, closing(OutsideProcess(THEIRS)) as their_process:
        for job in jobs:
            processes = our_process, their_process
            (ours, _), (theirs, is_numba) = (_first_call(process, job) for process in processes)
            for _ in range(options.rounds):
                ours, theirs = (
                    after_round(*pair, options.seconds)
                    for pair in zip((ours, theirs), processes, strict=True)
                )
            # Some inputs are meant to raise an error.
            failures += isinstance(ours, NoTiming) and (ours.status == "wrong" or isinstance(theirs, Timing))
            if isinstance(ours, NoTiming) or isinstance(theirs, NoTiming):
                print(job.name, *(x for x in (ours, theirs) if isinstance(x, NoTiming)), flush=True)
                continue
            peer, ratio = "Numba" if is_numba else "Python", theirs.seconds / ours.seconds
            times = f"{ours.seconds * 1e3:9.3f} ms, {peer:6} {theirs.seconds * 1e3:9.3f} ms"
            print(
                f"{ratio:8.2f}x {times}, first call {ours.first_call_seconds:5.2f} s  {job.name}", flush=True
            )
            length = (
                "" if theirs.seconds >= _SHORTEST_SECONDS else f", under {_SHORTEST_SECONDS * 1e6:.0f} µs"
            )
            for group in (peer + length, "all"):
                groups.setdefault(group, []).append((ratio, ours.first_call_seconds))
    header = ["beside", "functions", "geometric mean", "lowest", "under 0.8x", "median first call, s"]
    print("", table(header, [_summary(*group) for group in sorted(groups.items())]), sep="\n")
    return int(failures > 0)


def _first_call(process: OutsideProcess, job: Job) -> tuple[Timing | NoTiming, bool]:
    try:
        seconds, (fault, is_numba) = process.first_call(job)[0], process.verdict()
    except EngineFailure as failure:
        return NoTiming(process.name, "failed", str(failure)), False
    timing = NoTiming(process.name, "wrong", fault) if fault else Timing(process.name, math.inf, seconds)
    return timing, bool(is_numba)


def _summary(name: str, rows: Sequence[tuple[float, float]]) -> list[str]:
    ratios, firsts = zip(*rows, strict=True)
    ends = (f"{ratio:.2f}x" for ratio in (statistics.geometric_mean(ratios), min(ratios)))
    return [
        name,
        str(len(rows)),
        *ends,
        str(sum(x < 0.8 for x in ratios)),
        f"{statistics.median(firsts):.2f}",
    ]


if __name__ == "__main__":
    sys.exit(main())
