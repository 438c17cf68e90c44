"""How fusion's time grows from 1,000 operations to 10,000: `python -m benchmarks.fusion_scaling`."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from looptc.frontend.tracing import trace
from looptc.fusion.fuse import fuse
from looptc.fusion.policy import CPU_POLICY

SIZES = (1_000, 10_000)


def chain(x: Any, operations: int) -> Any:
    for _ in range(operations):
        x = np.sin(x)
    return x


def diamonds(x: Any, operations: int) -> Any:
    for _ in range(operations // 3):
        x = np.sin(x) * np.cos(x)
    return x


def independent_outputs(x: Any, operations: int) -> Any:
    return [x + k for k in range(operations)]


def independent_reductions(x: Any, operations: int) -> Any:
    return sum((x + k).max(axis=k % 2) for k in range(operations // 3))


def chained_reductions(x: Any, operations: int) -> Any:
    for k in range(operations // 2):
        x = x - x.max(axis=k % 2, keepdims=True)
    return x


def stencils(x: Any, operations: int) -> Any:
    for _ in range(operations // 4):
        x = np.concatenate([x[1:] + x[:-1], x[:1]])
    return x


def seconds(family: Callable[[Any, int], Any], operations: int) -> float:
    """Processor time, without the garbage collector, whose passes depend on all that the process holds."""
    graph = trace(lambda x: family(x, operations), (np.ones((64, 64), np.float32),), {}).graph
    gc.disable()
    try:
        start = time.process_time()
        fuse(graph, CPU_POLICY)
        return time.process_time() - start
    finally:
        gc.enable()


def main() -> None:
    print(f"{'operations':24}{SIZES[0]:>10,}{SIZES[1]:>10,}     ratio")
    for family in (
        chain,
        diamonds,
        independent_outputs,
        independent_reductions,
        chained_reductions,
        stencils,
    ):
        small, large = (seconds(family, size) for size in SIZES)
        print(f"{family.__name__:24}{small:>8.3f} s{large:>8.3f} s{large / small:>10.1f}", flush=True)


if __name__ == "__main__":
    main()
