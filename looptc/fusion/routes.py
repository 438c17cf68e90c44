"""Routes: how the axes of one loop or array become the axes of another.

A route is a tuple of steps, so `+` composes two and the empty route is the identity. Axes are tracked
by identity and not by extent, since the extents of a square array say nothing about which is which.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias, assert_never

from looptc.fusion.elements import matching_runs
from looptc.symbolic.index import Index, product

Extents: TypeAlias = tuple[Index, ...]


@dataclass(frozen=True)
class Transpose:
    """The new axis `k` is the old axis `order[k]`."""

    order: tuple[int, ...]


@dataclass(frozen=True)
class AppendAxis:
    """Inserts new axes, which end up at `positions`."""

    positions: tuple[int, ...]
    extents: Extents


@dataclass(frozen=True)
class DeleteAxis:
    positions: tuple[int, ...]
    extents: Extents


@dataclass(frozen=True)
class Reshape:
    """The same points in C order."""

    old: Extents
    new: Extents


@dataclass(frozen=True)
class Slice:
    """Position `i` of the new axis, of extent `part`, is position `start + step * i` of the old one.

    That may lie beyond an end, where the loop is in another part of a concatenation.
    """

    axis: int
    start: Index
    step: int
    part: Index
    whole: Index


@dataclass(frozen=True)
class Concat:
    """Position `i` of the old axis, of extent `part`, is position `start + step * i` of the new one."""

    axis: int
    start: Index
    step: int
    part: Index
    whole: Index


@dataclass(frozen=True)
class Unsupported:
    """Spoils the whole route."""

    reason: str


Transform: TypeAlias = Transpose | AppendAxis | DeleteAxis | Reshape | Slice | Concat | Unsupported
Route: TypeAlias = tuple[Transform, ...]


class SourceAxes(NamedTuple):
    """The source axes that an axis is made of: none if it was appended.

    With an `offset` there is one, and position `i` here is position `i + offset` of it.
    """

    axes: frozenset[int] = frozenset()
    offset: int | None = None


class Arrival(NamedTuple):
    """The axes at the end of a route, and those that it deleted and never took back."""

    origins: list[SourceAxes]
    extents: Extents
    parked: list[tuple[SourceAxes, Index]]


def invert(route: Route) -> Route:
    return tuple(_invert_step(step) for step in reversed(route))


def _invert_step(step: Transform) -> Transform:
    match step:
        case Transpose(order):
            return Transpose(tuple(order.index(axis) for axis in range(len(order))))
        case AppendAxis(positions, extents):
            return DeleteAxis(positions, extents)
        case DeleteAxis(positions, extents):
            return AppendAxis(positions, extents)
        case Reshape(old, new):
            return Reshape(new, old)
        case Slice(axis, start, stride, part, whole):
            return Concat(axis, start, stride, part, whole)
        case Concat(axis, start, stride, part, whole):
            return Slice(axis, start, stride, part, whole)
        case Unsupported():
            return step
        case unknown:
            assert_never(unknown)


def spoiled(route: Route) -> Unsupported | None:
    return next((step for step in route if isinstance(step, Unsupported)), None)


def carry(route: Route, source: Extents, take_back: bool = False) -> Arrival:
    """Takes the axes of `source` along a route that is not spoiled.

    Deleting an axis parks it, unless its extent is 1 or the source does not use it. With `take_back`, a
    later append of the same extent is that axis again. This is for loops that exchange no values.
    """
    axes = [(SourceAxes(frozenset({axis}), 0), extent) for axis, extent in enumerate(source)]
    parked: list[tuple[SourceAxes, Index]] = []
    for step in route:
        match step:
            case Transpose(order):
                axes = [axes[axis] for axis in order]
            case AppendAxis(positions, extents):
                for position, extent in zip(positions, extents, strict=True):
                    fits = [k for k, (_, waiting) in enumerate(parked) if take_back and waiting == extent]
                    axes.insert(position, parked.pop(fits[0]) if fits else (SourceAxes(), extent))
            case DeleteAxis(positions):
                parked += [axes[k] for k in positions if axes[k][0].axes and axes[k][1] != 1]
                axes = [axis for position, axis in enumerate(axes) if position not in positions]
            case Reshape(old, new):
                before, axes = axes, [(SourceAxes(), extent) for extent in new]
                for taken, made in matching_runs(old, new):
                    mixed = SourceAxes(frozenset(axis for k in taken for axis in before[k][0].axes))
                    for k in made:
                        axes[k] = before[taken[0]][0] if len(taken) == len(made) == 1 else mixed, new[k]
            case Slice(axis, start, stride, part, _):
                axes[axis] = _shifted(axes[axis][0], start, stride), part
            case Concat(axis, start, stride, _, whole):
                axes[axis] = _shifted(axes[axis][0], -start, stride), whole
            case Unsupported():
                raise AssertionError("a spoiled route leads nowhere")
            case unknown:
                assert_never(unknown)
    return Arrival([origin for origin, _ in axes], tuple(extent for _, extent in axes), parked)


def _shifted(origin: SourceAxes, by: Index, step: int) -> SourceAxes:
    in_step = origin.offset is not None and step == 1 and by.constant is not None
    return SourceAxes(origin.axes, (origin.offset or 0) + by.offset if in_step else None)


def validate(route: Route, source: Extents, source_reduced: int, target_reduced: int) -> str | None:
    """Why the whole of the source's loop cannot become the target's; None if it can.

    The counts say how many axes at the end of each loop are reduced.
    """
    if unsupported := spoiled(route):
        return unsupported.reason
    if source_reduced and not target_reduced:
        return "a loop that reduces cannot become one that does not"
    origins, target, parked = carry(route, source, take_back=True)
    source_kept, target_kept = len(source) - source_reduced, len(target) - target_reduced
    if source_reduced and product(source[source_kept:]) != product(target[target_kept:]):
        return "their reduced extents differ"
    if parked:
        return "an axis of one loop is left parked, with no axis of its extent in the other"
    for position, origin in enumerate(origins):
        if source_reduced and any((axis < source_kept) != (position < target_kept) for axis in origin.axes):
            return "a reduced axis would mix with a kept one"
    return None


def simplify(route: Route, source: Extents, take_back: bool = False) -> Route:
    """Merges neighbouring reshapes, and cancels a concatenation against the slice that undoes it.

    Between those there remain at most one delete, one transpose and one append. See `carry` for `take_back`.
    """
    if unsupported := spoiled(route):
        return (unsupported,)
    while True:
        shorter: list[Transform] = []
        extents = source
        for moves_axes, steps in groupby(route, lambda step: isinstance(step, _AXIS_MOVES)):
            run = tuple(steps)
            origins, arrived, _ = carry(run, extents, take_back)
            if moves_axes:
                shorter += rearrangement(
                    [min(origin.axes, default=None) for origin in origins], extents, arrived
                )
            else:
                for step in run:
                    _push(shorter, step)
            extents = arrived
        if len(shorter) == len(route):
            return tuple(shorter)
        route = tuple(shorter)


_AXIS_MOVES = (Transpose, AppendAxis, DeleteAxis)


def _push(route: list[Transform], step: Transform) -> None:
    last = route[-1] if route else None
    if isinstance(step, Reshape) and isinstance(last, Reshape):
        route.pop()
        step = Reshape(last.old, step.new)
    if isinstance(step, Slice) and last == _invert_step(step):
        route.pop()
    elif not isinstance(step, Reshape) or step.old != step.new:
        route.append(step)


def rearrangement(origins: Sequence[int | None], source: Extents, target: Extents) -> Route:
    """The shortest route that makes target axis `k` of source axis `origins[k]`, or of none."""
    arrived = [axis for axis in origins if axis is not None]
    survivors = sorted(arrived)
    deleted = tuple(axis for axis in range(len(source)) if axis not in survivors)
    appended = tuple(position for position, axis in enumerate(origins) if axis is None)
    steps: list[Transform] = []
    if deleted:
        steps.append(DeleteAxis(deleted, tuple(source[axis] for axis in deleted)))
    if arrived != survivors:
        steps.append(Transpose(tuple(map(survivors.index, arrived))))
    if appended:
        steps.append(AppendAxis(appended, tuple(target[position] for position in appended)))
    return tuple(steps)
