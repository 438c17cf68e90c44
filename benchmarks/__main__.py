"""Times looptc beside NumPy, jax.jit and torch.compile on array workloads, and beside Numba on loops.

    python -m benchmarks                         the modules `arrays` and `loops`: about five minutes
    python -m benchmarks loops                   one module; the others are `variety` and `matmul`
    python -m benchmarks programs                whole programs, beside Numba and plain Python
    python -m benchmarks cliffs                  small programs that are easy to make slower
    python -m benchmarks models                  convolutions and networks, beside PyTorch's own operators
    python -m benchmarks softmax gemm            single workloads
    python -m benchmarks --engines looptc,numpy  fewer peers
    python -m benchmarks --dynamic [names]       symbolic shapes beside static ones

It prints Markdown tables. The exit status is 1 if looptc fails or is wrong on a workload.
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
from benchmarks.chart import chart
from benchmarks.engines import DYNAMIC, ENGINES, OURS, PACKAGES
from benchmarks.measure import Measurement, NoTiming, measure
from benchmarks.process import EngineProcess
from benchmarks.report import report
from looptc.runtime.threads import thread_pool
from looptc.targets.cpu import host_cpu

DEFAULT_NAMES = ("arrays", "loops")
DEFAULT_DYNAMIC_NAMES = ("softmax", "residual_layernorm")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="workloads, or modules of them")
    parser.add_argument("--dynamic", action="store_true", help="time dynamic=True, in place of the peers")
    parser.add_argument(
        "--engines", default=",".join(PACKAGES), help="comma-separated (default: %(default)s)"
    )
    parser.add_argument(
        "--module", action="append", default=[], type=Path, metavar="FILE", help="add a file of workloads"
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.2, help="length of a turn (default: %(default)s)")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the results, as SVG")
    options = parser.parse_args(argv)

    packages = list(dict.fromkeys(options.engines.split(",")))
    if not set(packages) <= set(PACKAGES):
        parser.error(f"--engines takes some of {','.join(PACKAGES)}")
    if options.rounds < 1 or options.seconds < 0:
        parser.error("--rounds must be at least 1, and --seconds at least 0")
    if options.chart and (options.dynamic or options.chart.is_dir() or not options.chart.parent.is_dir()):
        parser.error("--chart takes a file in a folder that exists, and does not go with --dynamic")
    defaults = [file.stem for file in options.module] or (
        DEFAULT_DYNAMIC_NAMES if options.dynamic else DEFAULT_NAMES
    )
    workloads = _select(parser, options.names or defaults, options.module)

    chosen = [name for name, engine in ENGINES.items() if engine.package in packages and name != DYNAMIC]
    engines = [OURS, DYNAMIC] if options.dynamic else chosen
    names = [name for name in engines if importlib.util.find_spec(ENGINES[name].package)]
    measurements = []
    with ExitStack() as stack:
        processes = [stack.enter_context(closing(EngineProcess(name))) for name in names]
        for number, workload in enumerate(workloads, 1):
            print(f"[{number}/{len(workloads)}] {workload.name}", file=sys.stderr)
            measurements.append(measure(workload, processes, options.rounds, options.seconds))
    print(_preamble(measurements, processes, options.rounds), report(measurements, engines), sep="\n\n")
    if options.chart:
        options.chart.write_text(chart(measurements), encoding="utf-8")
    return int(any(isinstance(m.of(ours), NoTiming) for m in measurements for ours in (OURS, DYNAMIC)))


def _select(parser: argparse.ArgumentParser, names: Sequence[str], extra: Sequence[Path]) -> list[Workload]:
    for file in extra:
        if not (file.is_file() and file.suffix == ".py"):
            parser.error(f"{file} is not a Python file")
    workloads = workloads_in(dict.fromkeys(file.resolve() for file in (*bundled_files(), *extra)))
    known = dict.fromkeys(name for workload in workloads for name in (workload.file.stem, workload.name))
    for name in names:
        if name not in known:
            parser.error(f"there is no workload {name!r}; choose from {', '.join(known)}")
    return [w for w in workloads if w.name in names or w.file.stem in names]


def _preamble(measurements: Sequence[Measurement], processes: Sequence[EngineProcess], rounds: int) -> str:
    peaks = [measurement.floor.operations_per_second for measurement in measurements if measurement.floor]
    peak = f", {max(peaks) / 1e9:.0f} GFLOP/s float32 peak" if peaks else ""
    used = [process for process in processes if process.start_up_seconds is not None]
    peers = dict.fromkeys(ENGINES[p.name].package for p in used if p.name not in (OURS, DYNAMIC))
    versions = "".join(f", {package} {importlib.metadata.version(package)}" for package in peers)
    start_ups = [f"{p.name} {p.start_up_seconds:.2f} s" for p in used]
    return (
        f"{host_cpu().name}, {thread_pool().size} threads{peak}. "
        f"Python {platform.python_version()}{versions}.\n"
        f"Times are the lowest median of {rounds} interleaved rounds. Array results are checked in float64.\n"
        "Loops are checked against CPython at a small size, and between engines at the timed size.\n"
        "Programs are checked against CPython, with every engine's generators in the same state.\n"
        "malloc is set to keep freed memory, so no engine pays for fresh pages.\n"
        f"First calls have an empty cache, and leave out each engine's start-up: {', '.join(start_ups)}."
    )


if __name__ == "__main__":
    sys.exit(main())
