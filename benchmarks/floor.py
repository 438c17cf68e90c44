"""The least time that this machine needs for a workload, from its measured bandwidth and FMA peak.

The floor is the longer of two times: that of moving the inputs and results once, and that of the arithmetic
at the FMA peak. Plain arithmetic counts as one operation, and `exp` and its relatives as their instructions.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from benchmarks.catalogue import Workload
from benchmarks.timing import round_seconds
from looptc.errors import Error
from looptc.frontend.tracing import trace
from looptc.graph.nodes import Elementwise, Reduce
from looptc.graph.operations import PRIMITIVES
from looptc.tools.profiling import roofs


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
            count += _instructions(node.operation) * prod(node.inputs[0].shape) * node.dtype.itemsize // 4
    return count


def _instructions(operation: object) -> int:
    cost = PRIMITIVES[operation.name].cost if isinstance(operation, Elementwise) else 1
    # Up to a root's, a cost stands for one slow instruction, which other work can hide.
    return cost if cost > PRIMITIVES["sqrt"].cost else 1


def operations_per_second(seconds: float) -> float:
    return roofs.operations_per_second(partial(round_seconds, seconds=seconds))


def bytes_per_second(read_bytes: int, written_bytes: int, seconds: float) -> float:
    return roofs.bytes_per_second(read_bytes, written_bytes, partial(round_seconds, seconds=seconds / 2))
