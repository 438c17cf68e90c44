"""Times each worked schedule in `schedules/` beside the automatic one, and prints a Markdown table.

The image pipelines are timed in Halide too, if it is installed. The exit status is 1 if any disagree.
"""

from __future__ import annotations

import argparse
import importlib.util
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.catalogue import BUNDLED, SEED, Workload
from benchmarks.process import EngineProcess, serve
from benchmarks.reference import first_fault
from benchmarks.report import table
from benchmarks.timing import InPlace

STEPS = 20
AUTOMATIC, WORKED, HALIDE = "automatic", "worked", "halide"
IN_HALIDE = ("bilateral_grid", "local_laplacian")

# A tuple is an array's shape.
ARGUMENTS: dict[str, list[int | tuple[int, ...]]] = {
    "matmul": [(1024, 1024), (1024, 1024)],
    "convolution": [(8, 56, 56, 64), (3, 3, 64, 64)],
    "blur": [(2000, 3000)],
    "transpose": [(2048, 2048)],
    "heat": [STEPS, (2500, 2500), (2500, 2500)],
    "gauss_seidel": [STEPS, (1500, 1500)],
    "split_sum": [(4_000_000,), (4_000_000,)],
    "bilateral_grid": [(1536, 2560)],
    "local_laplacian": [(1536, 2560)],
}
# These work in place, on float64. The others return float32.
KERNELS = ("heat", "gauss_seidel")


class ScheduleProcess(EngineProcess):
    server = "benchmarks.schedules"


def make_inputs(name: str, arguments: Sequence[int | tuple[int, ...]]) -> list[Any]:
    rng, dtype = np.random.default_rng(SEED), np.float64 if name in KERNELS else np.float32
    return [rng.random(given).astype(dtype) if isinstance(given, tuple) else given for given in arguments]


def bind(name: str, function: Callable[..., Any], inputs: Sequence[Any]) -> Callable[[], Any]:
    return InPlace(function, *inputs) if name in KERNELS else partial(function, *inputs)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.schedules", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(ARGUMENTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.2, help="length of a turn (default: %(default)s)")
    options = parser.parse_args(argv)
    if not set(options.names) <= set(ARGUMENTS):
        parser.error(f"choose from {', '.join(ARGUMENTS)}")
    if options.rounds < 1 or options.seconds < 0:
        parser.error("--rounds must be at least 1, and --seconds at least 0")

    engines = [AUTOMATIC, WORKED, *[HALIDE] * bool(importlib.util.find_spec("halide"))]
    with ExitStack() as stack:
        processes = {engine: stack.enter_context(closing(ScheduleProcess(engine))) for engine in engines}
        rows = [_row(name, processes, options.rounds, options.seconds) for name in options.names or ARGUMENTS]
    print(table(["ms per call", AUTOMATIC, WORKED, HALIDE, "automatic / worked", "worked / halide"], rows))
    return int(any("wrong" in row for row in rows))


def _row(name: str, processes: dict[str, ScheduleProcess], rounds: int, seconds: float) -> list[str]:
    processes = {engine: x for engine, x in processes.items() if engine != HALIDE or name in IN_HALIDE}
    expected, *others = (process.first_call(Workload(BUNDLED, name))[1] for process in processes.values())
    for results in others:
        if fault := first_fault(results, expected, [array.dtype for array in expected]):
            return [name, "-", "wrong", "-", fault, ""]
    turns = [{engine: process.round(seconds) for engine, process in processes.items()} for _ in range(rounds)]
    best = {engine: min(turn[engine] for turn in turns) for engine in processes}
    times = (f"{best[engine] * 1e3:.3f}" if engine in best else "-" for engine in (AUTOMATIC, WORKED, HALIDE))
    ratios = (
        f"{best[a] / best[b]:.2f}x" if b in best else "-" for a, b in ((AUTOMATIC, WORKED), (WORKED, HALIDE))
    )
    return [name, *times, *ratios]


def _prepare(engine: str, workload: Workload) -> Callable[[], Any]:
    """A process starts with a workload that is not listed."""
    if (name := workload.name) not in ARGUMENTS:
        return list
    inputs = make_inputs(name, ARGUMENTS[name])
    if engine == HALIDE:
        from benchmarks.halide_pipelines import compiled

        return compiled(name, *inputs)
    module = importlib.import_module(f"schedules.{name}")
    program = getattr(module, name).lower(*inputs)
    if engine == WORKED:
        module.apply(program := program.schedule())
    return bind(name, program.compile(), inputs)


if __name__ == "__main__":
    if sys.argv[1:2] in ([AUTOMATIC], [WORKED], [HALIDE]):
        serve(partial(_prepare, sys.argv[1]), Connection(int(sys.argv[2])))
    else:
        sys.exit(main())
