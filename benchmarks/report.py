"""Measurements as Markdown."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from benchmarks.engines import DYNAMIC, ENGINES, NUMBA, OURS, PRANGE
from benchmarks.measure import Measurement, NoTiming, Timing

# A tiny model's ratio is that of the engines' overheads, and would carry the mean.
_MOST_COUNTED = 4


def report(measurements: Sequence[Measurement], engines: Sequence[str]) -> str:
    """One section for each module of workloads. An engine that is not installed is shown as missing."""
    sections = itertools.groupby(measurements, lambda measurement: measurement.workload.file)
    return "\n\n".join(
        part for file, group in sections for part in (f"## {file.stem}", *_section(list(group), engines))
    )


def table(header: list[str], body: Iterable[list[str]]) -> str:
    rows = [header, *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        "| " + " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) + " |"
        for first, *rest in rows
    )


def _section(measurements: Sequence[Measurement], names: Sequence[str]) -> Iterator[str]:
    engines = [ENGINES[name] for name in names]
    columns = list(dict.fromkeys(e.column for e in engines if any(e.takes(m.workload) for m in measurements)))
    if DYNAMIC in columns or measurements[0].workload.is_loops:
        yield from _against_each(measurements, columns)
    elif measurements[0].workload.is_model:
        yield from _with_capped_mean(measurements, columns)
    elif measurements[0].workload.is_program:
        yield from _by_topic(measurements, columns)
    else:
        yield from _against_best(measurements, columns)
    yield table(
        ["first call, s", *columns],
        (_cells(m, columns, lambda timing: f"{timing.first_call_seconds:.3f}") for m in measurements),
    )
    # Engines of one column often fail alike, and the first is named.
    notes: dict[tuple[str, str, str], str] = {}
    for measurement in measurements:
        for outcome in measurement.outcomes:
            if isinstance(outcome, NoTiming):
                name, column = measurement.workload.name, ENGINES[outcome.engine].column
                note = f"- {name}, {outcome.engine}, {outcome.status}: {outcome.detail}"
                notes.setdefault((name, column, outcome.detail), note)
    if notes:
        yield "\n".join(notes.values())


def _against_best(measurements: Sequence[Measurement], columns: Sequence[str]) -> Iterator[str]:
    yield table(
        ["ms per call", *columns, "best peer / looptc", "floor", "limit", "looptc / floor"],
        (
            [
                *_cells(m, columns, _milliseconds),
                ratio_text(_speedup(m, columns)),
                *_floor(m),
                ratio_text(_distance(m)),
            ]
            for m in measurements
        ),
    )
    yield table(
        ["geometric mean", "workloads", "best peer / looptc", "lowest", "looptc / floor"],
        (
            _means(label, group, columns)
            for label, wanted in (("fused", False), ("contractions", True))
            if (group := [m for m in measurements if m.workload.is_contraction == wanted])
        ),
    )


def _times(measurements: Sequence[Measurement], columns: Sequence[str]) -> str:
    return table(
        ["ms per call", *columns, "best peer / looptc"],
        ([*_cells(m, columns, _milliseconds), ratio_text(_speedup(m, columns))] for m in measurements),
    )


def _with_capped_mean(measurements: Sequence[Measurement], columns: Sequence[str]) -> Iterator[str]:
    yield _times(measurements, columns)
    ratios = [min(ratio, _MOST_COUNTED) for m in measurements if (ratio := _speedup(m, columns))]
    mean = ratio_text(geometric_mean(ratios))
    yield f"The geometric mean is {mean}, with no ratio counted above {_MOST_COUNTED}."


def _by_topic(measurements: Sequence[Measurement], columns: Sequence[str]) -> Iterator[str]:
    yield _times(measurements, columns)
    topics = [
        (topic, list(group)) for topic, group in itertools.groupby(measurements, lambda m: m.workload.topic)
    ]
    rows = []
    for topic, group in (*topics, ("all", measurements)):
        ratios = [ratio for m in group if (ratio := _speedup(m, columns)) is not None]
        firsts = [ours.first_call_seconds for m in group if isinstance(ours := m.of(OURS), Timing)]
        summary = map(ratio_text, (geometric_mean(ratios), min(ratios, default=None)))
        first = f"{statistics.median(firsts):.2f}" if firsts else "-"
        rows.append([topic, f"{len(firsts)} of {len(group)}", *summary, first])
    yield table(["geometric mean", "compiled", "best peer / looptc", "lowest", "median first call, s"], rows)


def _against_each(measurements: Sequence[Measurement], columns: Sequence[str]) -> Iterator[str]:
    others = [column for column in columns if column in (DYNAMIC, NUMBA, PRANGE)]
    labels = [f"{other} / looptc" for other in others]
    yield table(
        ["ms per call", *columns, *labels],
        (
            [*_cells(m, columns, _milliseconds), *(ratio_text(_speedup(m, [other])) for other in others)]
            for m in measurements
        ),
    )
    rows = []
    for label, other in zip(labels, others, strict=True):
        ratios = [ratio for m in measurements if (ratio := _speedup(m, [other])) is not None]
        summary = (geometric_mean(ratios), min(ratios, default=None), max(ratios, default=None))
        rows.append([label, f"{len(ratios)} of {len(measurements)}", *map(ratio_text, summary)])
    if rows:
        yield table(["ratio", "workloads", "geometric mean", "lowest", "highest"], rows)


def _cells(measurement: Measurement, columns: Sequence[str], show: Callable[[Timing], str]) -> list[str]:
    def cell(column: str) -> str:
        outcome = measurement.of(column)
        if outcome is None:
            applies = any(e.column == column and e.takes(measurement.workload) for e in ENGINES.values())
            return "missing" if applies else "-"
        return outcome.status if isinstance(outcome, NoTiming) else show(outcome)

    return [measurement.workload.name, *map(cell, columns)]


def _milliseconds(timing: Timing) -> str:
    return f"{timing.seconds * 1e3:.3f}"


def _speedup(measurement: Measurement, columns: Sequence[str]) -> float | None:
    """The time of the fastest of the other columns, over looptc's."""
    ours = measurement.of(OURS)
    peers = [o.seconds for o in map(measurement.of, columns) if isinstance(o, Timing) and o is not ours]
    return min(peers) / ours.seconds if peers and isinstance(ours, Timing) else None


def _distance(measurement: Measurement) -> float | None:
    ours, floor = measurement.of(OURS), measurement.floor
    return ours.seconds / floor.seconds if floor and isinstance(ours, Timing) else None


def _floor(measurement: Measurement) -> list[str]:
    """Its time, and the limit that sets it."""
    floor = measurement.floor
    assert floor is not None
    if floor.seconds == floor.memory_seconds:
        return [f"{floor.seconds * 1e3:.3f}", f"{floor.bytes_per_second / 1e9:.0f} GB/s"]
    return [f"{floor.seconds * 1e3:.3f}", f"{floor.operations_per_second / 1e9:.0f} GFLOP/s"]


def _means(label: str, group: Sequence[Measurement], columns: Sequence[str]) -> list[str]:
    speedups = [ratio for m in group if (ratio := _speedup(m, columns)) is not None]
    distances = [ratio for ratio in map(_distance, group) if ratio is not None]
    summary = (geometric_mean(speedups), min(speedups, default=None), geometric_mean(distances))
    return [label, f"{len(distances)} of {len(group)}", *map(ratio_text, summary)]


def geometric_mean(ratios: Sequence[float]) -> float | None:
    return statistics.geometric_mean(ratios) if ratios else None


def ratio_text(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"
