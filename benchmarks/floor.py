"""The least time that this machine needs for a workload, from its measured bandwidth and FMA peak.

The floor is the longer of two times: that of moving the inputs and results once, and that of the arithmetic
at the FMA peak. Plain arithmetic counts as one operation, and `exp` and its relatives as their instructions.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

import looptc as lt
from benchmarks.catalogue import Workload
from benchmarks.timing import round_seconds
from looptc.errors import Error
from looptc.frontend.tracing import trace
from looptc.graph.nodes import Elementwise, Reduce
from looptc.graph.operations import PRIMITIVES
from looptc.targets.cpu import host_cpu
from looptc.tools.profiling import roofs

_VECTOR_ARITHMETIC = re.compile(
    r"^\s+(?!v?mov|vp?broadcast|dup|ld|st)\w+\s.*(?:%[yz]mm|\bv\d+\.)", re.MULTILINE
)


@dataclass(frozen=True)
class Floor:
    """`operations` counts a float64 operation as two, since a vector holds half as many."""

    moved_bytes: int
    bytes_per_second: float
    operations: int
    operations_per_second: float

    @property
    def memory_seconds(self) -> float:
        return self.moved_bytes / self.bytes_per_second

    @property
    def seconds(self) -> float:
        return max(self.memory_seconds, self.operations / self.operations_per_second)


def count_operations(workload: Workload, inputs: Sequence[Any] = ()) -> int:
    """The distinct floating-point operations of the source, in float32's worth. 0 if it cannot be traced."""
    try:
        graph = trace(
            workload.function(), tuple(inputs or workload.inputs()), {}, dynamic=False, strict_fp=False
        ).graph
    except Error:
        return 0
    count = 0
    for node in graph.nodes():
        is_arithmetic = isinstance(node.operation, Elementwise | Reduce) and node.dtype.kind == "f"
        # Casts and selections have an input of another type.
        if is_arithmetic and all(source.dtype == node.dtype for source in node.inputs):
            each = (
                instructions(node.operation.name, node.dtype)
                if isinstance(node.operation, Elementwise)
                else 1
            )
            count += each * prod(node.inputs[0].shape) * node.dtype.itemsize // 4
    return count


@cache
def instructions(name: str, dtype: np.dtype[Any]) -> int:
    """For a maths function, those in looptc's own code for one vector, without the moves. Otherwise 1."""
    ufunc = PRIMITIVES[name].ufunc
    if ufunc is None or PRIMITIVES[name].cost <= PRIMITIVES["sqrt"].cost:
        return 1
    lanes = host_cpu().vector_bytes // dtype.itemsize
    operands = [np.ones(64 * lanes, dtype) for _ in range(ufunc.nin)]
    schedule = lt.kernel(lambda *x: ufunc(*x)).lower(*operands).schedule()
    schedule.vectorize(schedule.loops(schedule.blocks[-1])[0], lanes)
    return len(_VECTOR_ARITHMETIC.findall(schedule.compile().source("asm")))


def operations_per_second(seconds: float) -> float:
    return roofs.operations_per_second(partial(round_seconds, seconds=seconds))


def bytes_per_second(read_bytes: int, written_bytes: int, seconds: float) -> float:
    return roofs.bytes_per_second(read_bytes, written_bytes, partial(round_seconds, seconds=seconds / 2))
