"""Counts the memory traffic of the GPU's workloads on the simulator, and their spills. It needs no GPU.

    python -m benchmarks.gpu.counts            every workload
    python -m benchmarks.gpu.counts softmax    single workloads

Sizes are those of `python -m benchmarks.gpu`. A sample of each launch's blocks is simulated, and scaled.
Sectors are given over the least: one pass over inputs and results. No cache is modelled, so a product, whose
operands a card would find in its cache, shows many times that. Spills are the bytes that ptxas stores, in the
worst kernel.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import optree

import looptc as lt
from benchmarks.catalogue import SEED, Workload
from benchmarks.gpu.assembler import frames, ptxas
from benchmarks.gpu.workloads import INPUTS, WORKLOADS
from benchmarks.report import ratio_text, table
from looptc.simulator.sampling import sampling
from looptc.targets.gpu import SECTOR_BYTES

ARCHITECTURES = ("sm_80", "sm_90a", "sm_100")
# What their kernels do depends on what earlier ones wrote, so they run whole, at extents cut to these.
_WHOLE = {
    "compaction": 1 << 20,
    "sort": 1 << 18,
    "sort_rows": 1000,
    "convergence_loop": 512,
    "embedding_gradient": 1 << 16,
}
# A prime, so that no row repeats another. To draw every element would take longer than the simulation.
_DISTINCT = 100_003


class HostGenerator:
    """The methods of NumPy's that workloads use, for every type, and with extents cut to `longest`."""

    def __init__(self, longest: int = sys.maxsize) -> None:
        self._rng, self._longest = np.random.default_rng(SEED), longest

    def standard_normal(self, shape: Any, dtype: Any = np.float64) -> Any:
        return self._filled(self._rng.standard_normal(_DISTINCT), shape, dtype)

    def random(self, shape: Any, dtype: Any = np.float64) -> Any:
        return self._filled(self._rng.random(_DISTINCT), shape, dtype)

    def integers(self, low: int, high: int, shape: Any, dtype: Any = np.int64) -> Any:
        return self._filled(self._rng.integers(low, min(high, self._longest), _DISTINCT), shape, dtype)

    def _filled(self, values: Any, shape: Any, dtype: Any) -> Any:
        return np.resize(values.astype(dtype), np.minimum(np.atleast_1d(shape), self._longest))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu.counts",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="workloads")
    add("--arch", choices=ARCHITECTURES, default="sm_90a", help="to simulate (default: %(default)s)")
    add("--dynamic", action="store_true", help="with symbolic sizes")
    add("--blocks", type=int, default=4, help="in each of a launch's two samples (default: %(default)s)")
    options = parser.parse_args(argv)
    if not set(options.names) <= set(WORKLOADS):
        parser.error(f"choose workloads from {', '.join(WORKLOADS)}")
    if options.blocks < 1:
        parser.error("--blocks must be at least 1")
    rows = []
    for name in options.names or WORKLOADS:
        rows.append([name, *_traffic(WORKLOADS[name], options), *_spills(WORKLOADS[name], options.dynamic)])
        print(*rows[-1], file=sys.stderr)
    traffic = ["sectors / least", "loads", "stores", "bank conflicts in 1000 instructions"]
    print(table([options.arch, *traffic, *(f"spills, {arch}" for arch in ARCHITECTURES)], rows))
    for name in (row[0] for row in rows if row[0] in _WHOLE):
        print(f"\n{name} was simulated whole, with extents of at most {_WHOLE[name]:,}.")


def _lowered(workload: Workload, inputs: Sequence[Any], dynamic: bool) -> lt.Program:
    return lt.kernel(workload.function(), target="cuda-sim", dynamic=dynamic).lower(*inputs)


def _traffic(workload: Workload, options: argparse.Namespace) -> list[str]:
    inputs = INPUTS[workload.name](HostGenerator(_WHOLE.get(workload.name, sys.maxsize)))
    compiled = _lowered(workload, inputs, options.dynamic).compile(arch=options.arch)
    with nullcontext() if workload.name in _WHOLE else sampling(options.blocks):
        results = optree.tree_leaves(compiled(*inputs))
    least, counts = sum(array.nbytes for array in (*inputs, *results)) / SECTOR_BYTES, compiled.counts
    loads, stores = counts.load_sectors / least, counts.store_sectors / least
    conflicts = 1000 * counts.bank_conflicts / counts.instructions
    return [*map(ratio_text, (loads + stores, loads, stores)), f"{conflicts:.1f}"]


def _spills(workload: Workload, dynamic: bool) -> list[str]:
    program = _lowered(workload, INPUTS[workload.name](HostGenerator()), dynamic)
    with tempfile.TemporaryDirectory() as folder:
        reports = [
            ptxas(program.compile(arch=arch).source("ptx"), arch, Path(folder)) for arch in ARCHITECTURES
        ]
    return [str(max(stores for _, stores, _ in frames(report))) for report in reports]


if __name__ == "__main__":
    main()
