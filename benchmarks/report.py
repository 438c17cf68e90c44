"""Measurements as Markdown."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from benchmarks.measure import Measurement, NoTiming, Timing

OURS = "looptc"


def report(measurements: Sequence[Measurement], packages: Sequence[str]) -> str:
    """One section for each module of workloads. A package without outcomes is shown as missing."""
    sections = itertools.groupby(measurements, lambda measurement: measurement.workload.file)
    return "\n\n".join(
        part for file, group in sections for part in (f"## {file.stem}", *_section(list(group), packages))
    )


def _section(measurements: Sequence[Measurement], packages: Sequence[str]) -> Iterator[str]:
    def times(measurement: Measurement, show: Callable[[Timing], str]) -> list[str]:
        return [measurement.workload.name, *(_cell(measurement.of(package), show) for package in packages)]

    yield _table(
        ["ms per call", *packages, "best peer / looptc", "floor", "limit", "looptc / floor"],
        (
            [
                *times(measurement, lambda timing: f"{timing.seconds * 1e3:.3f}"),
                _ratio(_speedup(measurement)),
                f"{measurement.floor.seconds * 1e3:.3f}",
                _limit(measurement),
                _ratio(_distance(measurement)),
            ]
            for measurement in measurements
        ),
    )
    yield _table(
        ["geometric mean", "workloads", "best peer / looptc", "lowest", "looptc / floor"],
        (
            _means(label, group)
            for label, wanted in (("fused", False), ("contractions", True))
            if (group := [m for m in measurements if m.workload.is_contraction == wanted])
        ),
    )
    yield _table(
        ["first call, s", *packages],
        (times(m, lambda timing: f"{timing.first_call_seconds:.3f}") for m in measurements),
    )
    notes = [
        f"- {measurement.workload.name}, {outcome.engine}, {outcome.status}: {outcome.detail}"
        for measurement in measurements
        for outcome in measurement.outcomes
        if isinstance(outcome, NoTiming)
    ]
    if notes:
        yield "\n".join(notes)


def _cell(outcome: Timing | NoTiming | None, show: Callable[[Timing], str]) -> str:
    if outcome is None:
        return "missing"
    return outcome.status if isinstance(outcome, NoTiming) else show(outcome)


def _speedup(measurement: Measurement) -> float | None:
    ours = measurement.of(OURS)
    peers = [o.seconds for o in measurement.outcomes if isinstance(o, Timing) and o is not ours]
    return min(peers) / ours.seconds if peers and isinstance(ours, Timing) else None


def _distance(measurement: Measurement) -> float | None:
    ours = measurement.of(OURS)
    return ours.seconds / measurement.floor.seconds if isinstance(ours, Timing) else None


def _limit(measurement: Measurement) -> str:
    floor = measurement.floor
    if floor.seconds == floor.memory_seconds:
        return f"{floor.bytes_per_second / 1e9:.0f} GB/s"
    return f"{floor.operations_per_second / 1e9:.0f} GFLOP/s"


def _means(label: str, group: Sequence[Measurement]) -> list[str]:
    speedups = [ratio for ratio in map(_speedup, group) if ratio is not None]
    distances = [ratio for ratio in map(_distance, group) if ratio is not None]
    return [
        label,
        f"{len(distances)} of {len(group)}",
        _ratio(statistics.geometric_mean(speedups) if speedups else None),
        _ratio(min(speedups, default=None)),
        _ratio(statistics.geometric_mean(distances) if distances else None),
    ]


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def _table(header: list[str], body: Iterable[list[str]]) -> str:
    rows = [header, *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        "| " + " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) + " |"
        for first, *rest in rows
    )
