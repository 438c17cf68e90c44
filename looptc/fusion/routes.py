"""Routes: how the axes of one loop or array become the axes of another.

A route is a tuple of steps. Axes are tracked by identity and not by extent, since the extents of a
square array say nothing about which axis is which.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from looptc.shapes.index import Index


@dataclass(frozen=True)
class Transpose:
    """The new axis `k` is the old axis `order[k]`."""

    order: tuple[int, ...]


@dataclass(frozen=True)
class AppendAxis:
    """Inserts new axes, which end up at `positions`."""

    positions: tuple[int, ...]


@dataclass(frozen=True)
class DeleteAxis:
    positions: tuple[int, ...]


@dataclass(frozen=True)
class Slice:
    """Position `i` of the new axis `k` is position `i + offsets[k]` of the old one."""

    offsets: tuple[int, ...]


Step: TypeAlias = Transpose | AppendAxis | DeleteAxis | Slice
Route: TypeAlias = tuple[Step, ...]

# A source axis's position, and how far ahead of the target axis it is.
Origin: TypeAlias = tuple[int, int]


def invert(route: Route) -> Route:
    return tuple(_invert_step(step) for step in reversed(route))


def _invert_step(step: Step) -> Step:
    match step:
        case Transpose(order):
            return Transpose(tuple(order.index(axis) for axis in range(len(order))))
        case AppendAxis(positions):
            return DeleteAxis(positions)
        case DeleteAxis(positions):
            return AppendAxis(positions)
        case Slice(offsets):
            return Slice(tuple(-offset for offset in offsets))


def carry(route: Route, rank: int) -> list[Origin | None]:
    """Takes `rank` source axes along the route. For each axis at its end, the source axis that it is."""
    axes: list[Origin | None] = [(axis, 0) for axis in range(rank)]
    for step in route:
        match step:
            case Transpose(order):
                axes = [axes[axis] for axis in order]
            case AppendAxis(positions):
                for position in positions:
                    axes.insert(position, None)
            case DeleteAxis(positions):
                axes = [axis for position, axis in enumerate(axes) if position not in positions]
            case Slice(offsets):
                axes = [axis and (axis[0], axis[1] + by) for axis, by in zip(axes, offsets, strict=True)]
    return axes


def simplify(route: Route, rank: int) -> Route:
    """The same route with at most one step of each kind. The identity is empty."""
    return _shortest(carry(route, rank), rank)


def route_of_read(subscripts: Sequence[Index | None], axes: Sequence[str]) -> Route:
    """From an array to the loop over `axes` that reads it at `subscripts`.

    A dimension survives if its subscript is one axis plus a constant. The loop may visit any other
    dimension in any order, so the route deletes it.
    """
    origins: list[Origin | None] = [None] * len(axes)
    for dimension, at in enumerate(subscripts):
        if at is not None and (axis := (at - at.offset).atom) in axes:
            position = axes.index(axis)
            origins[position] = origins[position] or (dimension, at.offset)
    return _shortest(origins, len(subscripts))


def _shortest(origins: Sequence[Origin | None], rank: int) -> Route:
    arrived = [origin for origin in origins if origin is not None]
    survivors = sorted(axis for axis, _ in arrived)
    deleted = tuple(axis for axis in range(rank) if axis not in survivors)
    order = tuple(survivors.index(axis) for axis, _ in arrived)
    offsets = tuple(offset for _, offset in arrived)
    appended = tuple(position for position, origin in enumerate(origins) if origin is None)
    steps: list[tuple[Step, bool]] = [
        (DeleteAxis(deleted), bool(deleted)),
        (Transpose(order), list(order) != sorted(order)),
        (Slice(offsets), any(offsets)),
        (AppendAxis(appended), bool(appended)),
    ]
    return tuple(step for step, needed in steps if needed)
