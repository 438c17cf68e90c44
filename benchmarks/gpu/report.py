"""The times on a card as Markdown, and how they stand against looptc's targets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.catalogue import Workload
from benchmarks.engines import OURS
from benchmarks.gpu.engines import CUBLAS, ENGINES, INDUCTOR, JAX, SYMBOLIC, TUNED
from benchmarks.gpu.workloads import is_hosted, is_memory_bound
from benchmarks.measure import NoTiming, Timing
from benchmarks.report import geometric_mean, ratio_text, table

COPY, BEST_PEER = "copy", "best peer"


@dataclass(frozen=True)
class Row:
    """`copy_seconds` is one pass over the inputs and results, at the speed of the driver's copy."""

    workload: Workload
    outcomes: dict[str, Timing | NoTiming]
    copy_seconds: float

    def seconds(self, column: str) -> float | None:
        if column == COPY:
            return self.copy_seconds if is_memory_bound(self.workload) else None
        if column == BEST_PEER:
            return min(filter(None, map(self.seconds, (JAX, INDUCTOR, CUBLAS))), default=None)
        outcome = self.outcomes.get(column)
        return outcome.seconds if isinstance(outcome, Timing) else None

    def speed(self, ours: str, other: str) -> float | None:
        """As a multiple of the other's."""
        mine, theirs = self.seconds(ours), self.seconds(other)
        return theirs / mine if mine and theirs else None


def report(rows: Sequence[Row]) -> str:
    """The targets come last, since only the end of a long output may be kept."""
    others = COPY, INDUCTOR, CUBLAS
    times = table(
        ["ms per call", *ENGINES, *(f"{other} / {OURS}" for other in others)],
        ([*_cells(row), *(ratio_text(row.speed(OURS, other)) for other in others)] for row in rows),
    )
    notes = "\n".join(
        f"- {row.workload.name}, {engine}, {outcome.status}: {outcome.detail}"
        for row in rows
        for engine, outcome in row.outcomes.items()
        if isinstance(outcome, NoTiming)
    )
    header = ["speed", "timed", "geometric mean", "lowest", "target", "at the target"]
    return "\n\n".join(filter(None, [times, notes, table(header, _summaries(rows))]))


def _cells(row: Row) -> Iterator[str]:
    yield row.workload.name
    for name, engine in ENGINES.items():
        match row.outcomes.get(name):
            case Timing(seconds=seconds):
                yield f"{seconds * 1e3:.3f}"
            case NoTiming(status=status):
                yield status
            case None:
                yield "missing" if engine.takes(row.workload) else "-"


def _summaries(rows: Sequence[Row]) -> Iterator[list[str]]:
    # The ratios of the others are those of the engines' overheads, and would carry a mean.
    large = [row for row in rows if not is_hosted(row.workload)]
    memory_bound = [row for row in rows if is_memory_bound(row.workload)]
    half = [row for row in rows if row.workload.name == "half_product"]
    for label, group, ours, other, target in (
        ("memory-bound, over a copy", memory_bound, OURS, COPY, 0.9),
        ("over Inductor", large, OURS, INDUCTOR, 1.0),
        ("float16 product, over cuBLAS", half, OURS, CUBLAS, 0.6),
        ("the same at symbolic sizes", half, SYMBOLIC, CUBLAS, 0.6),
        ("over the best peer", large, OURS, BEST_PEER, None),
        ("symbolic over static", large, SYMBOLIC, OURS, None),
        ("tuned over untuned", [row for row in rows if TUNED in row.outcomes], TUNED, OURS, None),
    ):
        speeds = [speed for row in group if (speed := row.speed(ours, other))]
        figures = map(ratio_text, (geometric_mean(speeds), min(speeds, default=None), target))
        reached = f"{sum(speed >= target for speed in speeds)} of {len(group)}" if target else "-"
        if group:
            yield [label, f"{len(speeds)} of {len(group)}", *figures, reached]
