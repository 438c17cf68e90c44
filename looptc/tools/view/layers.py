"""Lays out a directed graph in rows, with its edges running between the boxes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean

_GAP = 14
_SWEEPS = 6


@dataclass(eq=False)
class Box:
    """A box, or with no width a point at which an edge crosses a row. `x` is its centre."""

    row: int
    width: float = 0
    x: float = 0


def lay_out(boxes: Sequence[Box], edges: Sequence[tuple[Box, Box]]) -> list[list[Box]]:
    """Sets each `x`, from 0 up, and returns each edge's path. Edges lead to later rows."""
    # A box's edges run together for as long as they can.
    crossings: dict[tuple[Box, int], Box] = {}
    paths = [
        [start, *(crossings.setdefault((start, r), Box(r)) for r in range(start.row + 1, end.row)), end]
        for start, end in edges
    ]
    above: dict[Box, list[Box]] = defaultdict(list)
    below: dict[Box, list[Box]] = defaultdict(list)
    for upper, lower in dict.fromkeys(pair for path in paths for pair in pairwise(path)):
        above[lower].append(upper)
        below[upper].append(lower)
    places = [*boxes, *crossings.values()]
    rows: dict[int, list[Box]] = defaultdict(list)
    for place in sorted(places, key=lambda place: place.row):
        rows[place.row].append(place)
    for sweep in range(_SWEEPS + 1):
        neighbours = below if sweep % 2 else above
        for row in reversed(rows.values()) if sweep % 2 else rows.values():
            _settle(row, {p: fmean(n.x for n in neighbours[p]) if neighbours[p] else p.x for p in row})
    left = min((place.x - place.width / 2 for place in places), default=0)
    for place in places:
        place.x -= left
    return paths


def _settle(row: list[Box], wanted: dict[Box, float]) -> None:
    """Moves each place as near to its wanted position as its neighbours allow, by least squares."""
    row.sort(key=wanted.__getitem__)
    offsets = [0.0, *accumulate((a.width + b.width) / 2 + _GAP for a, b in pairwise(row))]
    clusters: list[list[float]] = []
    for place, offset in zip(row, offsets, strict=True):
        clusters.append([wanted[place] - offset])
        while len(clusters) > 1 and fmean(clusters[-2]) > fmean(clusters[-1]):
            clusters[-2:] = [clusters[-2] + clusters[-1]]
    shifts = (fmean(cluster) for cluster in clusters for _ in cluster)
    for place, offset, shift in zip(row, offsets, shifts, strict=True):
        place.x = offset + shift
