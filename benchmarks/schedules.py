"""Times each worked schedule in `schedules/` beside the automatic one, and prints a Markdown table.

The exit status is 1 if the two disagree.
"""

from __future__ import annotations

import argparse
import importlib
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.catalogue import SEED
from benchmarks.reference import arrays_of, first_fault
from benchmarks.report import table
from benchmarks.timing import InPlace, round_seconds

STEPS = 20

# A tuple is an array's shape.
ARGUMENTS: dict[str, list[int | tuple[int, ...]]] = {
    "matmul": [(1024, 1024), (1024, 1024)],
    "convolution": [(8, 56, 56, 64), (3, 3, 64, 64)],
    "blur": [(2000, 3000)],
    "transpose": [(2048, 2048)],
    "heat": [STEPS, (2500, 2500), (2500, 2500)],
    "gauss_seidel": [STEPS, (1500, 1500)],
    "split_sum": [(4_000_000,), (4_000_000,)],
}
# These work in place, on float64. The others return float32.
KERNELS = ("heat", "gauss_seidel")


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

    rows = [_row(name, options.rounds, options.seconds) for name in options.names or ARGUMENTS]
    print(table(["ms per call", "automatic", "worked", "automatic / worked"], rows))
    return int(any("wrong" in row for row in rows))


def _row(name: str, rounds: int, seconds: float) -> list[str]:
    module = importlib.import_module(f"schedules.{name}")
    program = getattr(module, name).lower(*make_inputs(name, ARGUMENTS[name]))
    schedule = program.schedule()
    module.apply(schedule)
    calls = [bind(name, each.compile(), make_inputs(name, ARGUMENTS[name])) for each in (program, schedule)]
    expected, results = (arrays_of(call()) for call in calls)
    if fault := first_fault(results, expected, [array.dtype for array in expected]):
        return [name, "-", "wrong", fault]
    best = [math.inf, math.inf]
    for _ in range(rounds):
        best = [min(before, round_seconds(call, seconds)) for before, call in zip(best, calls, strict=True)]
    return [name, *(f"{time * 1e3:.3f}" for time in best), f"{best[0] / best[1]:.2f}x"]


if __name__ == "__main__":
    sys.exit(main())
