"""Reads numbers out of isl sets whose sizes are all known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import islpy as isl

from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index
from looptc.symbolic.polyhedra import OUT, SET


def values_along(points: isl.Set, axis: int) -> range:
    axes = [f"#{k}" for k in range(points.dim(SET))]
    ends = polyhedra.extremes(points, Index.of(axes[axis]), axes)
    assert ends is not None, "a loop's iterations are bounded once the sizes are known"
    return range(ends[0], ends[1] + 1)


def fixed_along(points: isl.Set, axis: int, least: int) -> tuple[isl.Set, int]:
    """The points at the axis's first value from `least` on, and that value."""
    value = values_along(points.lower_bound_val(SET, axis, polyhedra.number(least)), axis).start
    return points.fix_val(SET, axis, polyhedra.number(value)), value


def within(place: isl.Map, window: Sequence[range]) -> isl.Map:
    for axis, values in enumerate(window):
        place = place.lower_bound_val(OUT, axis, polyhedra.number(values.start))
        place = place.upper_bound_val(OUT, axis, polyhedra.number(values[-1]))
    return place


def numbers(point: isl.Point) -> list[int]:
    return [point.get_coordinate_val(SET, k).to_python() for k in range(point.get_space().dim(SET))]


def enumerated(points: isl.Set, most: int) -> Iterator[list[int]]:
    found: list[isl.Point] = []
    points.foreach_point(found.append)
    return map(numbers, found[:most])
