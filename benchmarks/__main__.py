"""Times looptc beside NumPy, jax.jit and torch.compile, and prints Markdown tables.

The exit status is 1 if looptc fails or is wrong on a workload.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import platform
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.catalogue import Workload, bundled_files, workloads_in
from benchmarks.engines import ENGINES, PACKAGES
from benchmarks.measure import Measurement, NoTiming, measure
from benchmarks.process import EngineProcess
from benchmarks.report import OURS, report
from looptc.runtime.threads import thread_pool
from looptc.target import host_cpu


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads, or modules of them (default: all)")
    parser.add_argument(
        "--engines", default=",".join(PACKAGES), help="comma-separated (default: %(default)s)"
    )
    parser.add_argument(
        "--module", action="append", default=[], type=Path, metavar="FILE", help="add a file of workloads"
    )
    parser.add_argument("--rounds", type=int, default=7, help="turns for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.25, help="length of a turn (default: %(default)s)")
    options = parser.parse_args(argv)

    packages = list(dict.fromkeys(options.engines.split(",")))
    if not set(packages) <= set(PACKAGES):
        parser.error(f"--engines takes some of {','.join(PACKAGES)}")
    if options.rounds < 1 or options.seconds < 0:
        parser.error("--rounds must be at least 1, and --seconds at least 0")
    workloads = _select(parser, options.names, options.module)

    installed = [package for package in packages if importlib.util.find_spec(package)]
    names = [name for name, engine in ENGINES.items() if engine.package in installed]
    measurements = []
    with ExitStack() as stack:
        processes = [stack.enter_context(closing(EngineProcess(name))) for name in names]
        for number, workload in enumerate(workloads, 1):
            print(f"[{number}/{len(workloads)}] {workload.name}", file=sys.stderr)
            measurements.append(measure(workload, processes, options.rounds, options.seconds))
    print(_preamble(measurements, processes, options.rounds), report(measurements, packages), sep="\n\n")
    return int(any(isinstance(measurement.of(OURS), NoTiming) for measurement in measurements))


def _select(parser: argparse.ArgumentParser, names: Sequence[str], extra: Sequence[Path]) -> list[Workload]:
    for file in extra:
        if not (file.is_file() and file.suffix == ".py"):
            parser.error(f"{file} is not a Python file")
    workloads = workloads_in(dict.fromkeys(file.resolve() for file in (*bundled_files(), *extra)))
    known = dict.fromkeys(name for workload in workloads for name in (workload.file.stem, workload.name))
    for name in names:
        if name not in known:
            parser.error(f"there is no workload {name!r}; choose from {', '.join(known)}")
    return [w for w in workloads if not names or w.name in names or w.file.stem in names]


def _preamble(measurements: Sequence[Measurement], processes: Sequence[EngineProcess], rounds: int) -> str:
    peak = max(measurement.floor.operations_per_second for measurement in measurements)
    peers = dict.fromkeys(ENGINES[process.name].package for process in processes if process.name != OURS)
    versions = "".join(f", {package} {importlib.metadata.version(package)}" for package in peers)
    start_ups = [f"{p.name} {p.start_up_seconds:.2f} s" for p in processes if p.start_up_seconds is not None]
    return (
        f"{host_cpu().name}, {thread_pool().size} threads, {peak / 1e9:.0f} GFLOP/s float32 peak. "
        f"Python {platform.python_version()}{versions}.\n"
        f"Times are the lowest median of {rounds} interleaved rounds. Results are checked in float64.\n"
        "malloc is set to keep freed memory, so no engine pays for fresh pages.\n"
        f"First calls have an empty cache, and leave out each engine's start-up: {', '.join(start_ups)}."
    )


if __name__ == "__main__":
    sys.exit(main())
