"""The iterations of two loops: their order, their tiles and the dependences between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, product
from typing import TypeAlias

import islpy as isl

from looptc.errors import ScheduleError, explain
from looptc.ir.analysis.dependences import Conflict, conflicts, is_exact, runs_once
from looptc.ir.loops import Block, Loop
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.order import precedes
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index
from looptc.symbolic.points import enumerated, fixed_along, numbers, values_along, within
from looptc.symbolic.polyhedra import IN, OUT
from looptc.tools.view.producers import ProducerWindow, producer_windows

Point: TypeAlias = tuple[int, int]

# The rows and columns that fit across a notebook with legible numbers.
_WINDOW = (10, 22)
# What a symbolic size is drawn as, if its conditions and its tiles allow.
_SAMPLE_SIZE = 10
_MOST_CONFLICTS = 200
_MOST_ARROWS = 1200
_ISL_OPERATIONS = 2_000_000


@dataclass(frozen=True)
class Arrow:
    """`kind` is "flow", "anti", "output", "reduction", or "possible" if isl cannot tell."""

    tail: Point
    head: Point
    kind: str
    array: str


@dataclass(frozen=True)
class Space:
    """`steps` numbers the points in a window of `whole`, in order. Points that run together share a number.

    `fixed` has the sizes and outer loops that were given a value, and `hidden` the loops that run within a
    point. `backwards` names the axes along which any dependence goes back, in the window or beyond it.
    """

    names: tuple[str, str]
    whole: list[range]
    steps: dict[Point, int]
    tiles: dict[Point, tuple[int, ...]]
    arrows: list[Arrow]
    backwards: list[str]
    fixed: dict[str, int]
    hidden: list[str]
    is_complete: bool
    # Whether the outer loop holds blocks that are not inside the inner one.
    has_neighbours: bool
    producers: list[ProducerWindow]


def iteration_space(draft: Draft, names: tuple[str, str]) -> Space:
    """Each name is a loop, or one that a primitive has replaced."""
    block, coordinates = _deepest_block(draft, names)
    depths = [k for k, axis in enumerate(block.axes) if any(axis in at.variables for at in coordinates)]
    loops = draft.path(block.axes[depths[-1]])
    if any(loops[k].kind != "for" for k in depths):
        cause = f"cannot plot `{names[0]}` and `{names[1]}`, since data decides which iterations run"
        raise ScheduleError(explain(cause, "Choose two `for` loops."))
    tile = max(loops[k].extent.constant or 0 for k in depths[-2:]) if len(depths) > 2 else 0
    sizes = _sample_sizes(draft.program.shapes, max(_SAMPLE_SIZE, 2 * tile))
    axes = [loop.name for loop in loops]
    known = {name: Index.of(sizes[name]) for at in coordinates for name in at.variables.difference(axes)}
    coordinates = [at.substitute(known) for at in coordinates]
    domains = (polyhedra.project(inner.domain, inner.axes, axes) for inner in loops[-1].blocks)
    symbolic = reduce(isl.Set.union, domains)
    points = polyhedra.at_sizes(symbolic, sizes)
    labels = draft.program.shapes.labels
    fixed = {labels.get(name, name): sizes[name] for name in sorted(polyhedra.symbols(symbolic))}
    if points.is_empty():
        at = "".join(f" at {name} = {value}" for name, value in fixed.items())
        raise ScheduleError(explain(f"the loops `{names[0]}` and `{names[1]}` have no iterations{at}"))
    for depth in range(depths[0]):
        # The first iterations of a loop are often clipped, so a later one is more typical.
        values = values_along(points, depth)
        first = max(values.start, min(0, values[-1]))
        points, fixed[axes[depth]] = fixed_along(
            points, depth, first + min((values[-1] - first) // 2, _SAMPLE_SIZE)
        )
    place = polyhedra.relation(coordinates, axes).intersect_domain(points)
    window = _window(place, depths[:-2])
    firsts = {}
    for row, column in product(*window):
        if not (there := within(place, [range(row, row + 1), range(column, column + 1)]).domain()).is_empty():
            firsts[row, column] = numbers(there.lexmin().sample_point())
    serial = [k for k, loop in enumerate(loops) if not _runs_together(loop)]
    times = {point: _time(first, loops, serial) for point, first in firsts.items()}
    ranks = {time: rank for rank, time in enumerate(sorted(set(times.values())), 1)}
    arrows, backwards, is_complete = _dependences(draft, loops, depths[0], sizes, place, window)
    return Space(
        names,
        [values_along(place.range(), k) for k in (0, 1)],
        {point: ranks[time] for point, time in times.items()},
        {point: tuple(first[k] for k in depths[:-2]) for point, first in firsts.items()},
        arrows,
        [names[k] for k in sorted(backwards)],
        fixed,
        [
            x.name
            for k, x in enumerate(draft.around(block))
            if k > depths[0] and k not in depths and not runs_once(x)
        ],
        is_complete,
        len(loops[depths[0]].blocks) > len(loops[-1].blocks),
        list(producer_windows(draft, axes, sizes)),
    )


def _deepest_block(draft: Draft, names: tuple[str, str]) -> tuple[Block, list[Index]]:
    """The deepest block under both loops, and their variables in terms of its axes."""
    if names[0] == names[1]:
        raise ScheduleError(explain(f"cannot plot loop {names[0]!r} against itself", "Name two loops."))
    shapes, found = draft.program.shapes, set()
    for block in sorted(draft.program.blocks, key=lambda block: -len(block.axes)):
        values = {name: _value_of(name, block, shapes) for name in names if isinstance(name, str)}
        coordinates = {name: value for name, value in values.items() if value is not None}
        if len(coordinates) == 2:
            return block, list(coordinates.values())
        found |= set(coordinates)
    for name in names:
        if not (isinstance(name, str) and name in found):
            draft.loop(name)
    cause = f"cannot plot `{names[0]}` and `{names[1]}`, since no block is inside both"
    raise ScheduleError(explain(cause, "`loops(block)` lists a block's loops."))


def _value_of(name: str, block: Block, shapes: Shapes) -> Index | None:
    if name in block.axes:
        return Index.of(name)
    value = None
    for values in block.history:
        value = values[name] if name in values else value and value.substitute(values)
    follows = value is not None and value.variables <= {*block.axes, *shapes.labels}
    return value if value is not None and follows and not value.variables.isdisjoint(block.axes) else None


def _sample_sizes(shapes: Shapes, least: int) -> Mapping[str, int]:
    """The examples, and for other symbols one small number, if possible one that the program accepts."""
    choices = [defaultdict(partial(int, size), shapes.examples) for size in range(least, least + 256)]
    fitting = (c for c in choices if all(x.holds(x.value.evaluate(c.__getitem__)) for x in shapes.conditions))
    return next(fitting, choices[0])


def _runs_together(loop: Loop) -> bool:
    return loop.marks.parallel or loop.marks.bound is not None


def _time(iteration: Sequence[int], loops: Sequence[Loop], serial: Sequence[int]) -> tuple[int, ...]:
    """A vector's lanes, and jammed copies, run at one time."""
    return tuple(
        (iteration[k] - loops[k].start.offset) // (loops[k].marks.lanes * loops[k].marks.jam) for k in serial
    )


def _window(place: isl.Map, tile_depths: Sequence[int]) -> list[range]:
    """The first corner of the space, or if that lies in one tile, a place at which tiles meet."""
    later = place.domain()
    for depth in tile_depths:
        values = values_along(later, depth)
        later, _ = fixed_along(later, depth, min(values.start + 1, values[-1]))
    corner = numbers(later.lexmin().apply(place).sample_point())
    window: list[range] = []
    for axis, most in enumerate(_WINDOW):
        values = values_along(within(place, window).range(), axis)
        start = values.start if corner[axis] < values.start + most - 1 else corner[axis] - most // 2
        window.append(range(start, min(start + most, values.stop)))
    return window


def _dependences(
    draft: Draft,
    loops: Sequence[Loop],
    depth: int,
    sizes: Mapping[str, int],
    place: isl.Map,
    window: list[range],
) -> tuple[list[Arrow], set[int], bool]:
    """The arrows in the window, the axes that any dependence goes back along, and whether that is all."""
    arrows: dict[Arrow, None] = {}
    backwards: set[int] = set()

    def add(conflict: Conflict) -> bool:
        ordered = precedes(draft, conflict, depth).pairs
        pairs = polyhedra.at_sizes(ordered.wrap(), sizes).unwrap()
        tails, heads = (
            place.add_dims(IN, len(b.axes) - len(loops)) for b in (conflict.first, conflict.second)
        )
        if pairs.is_empty():
            return True
        everywhere, kind = pairs.apply_domain(tails).apply_range(heads), _kind(draft, conflict, depth)
        if kind != "reduction":
            backwards.update(k for k in (0, 1) if not everywhere.order_gt(IN, k, OUT, k).is_empty())
        tails, heads = within(tails, window), within(heads, window)
        # Only the nearest write counts: any other follows from a chain of arrows.
        if conflict.first_access.writes:
            nearest = pairs.intersect_range(heads.domain()).reverse().lexmax().reverse()
        else:
            nearest = pairs.intersect_domain(tails.domain()).lexmin()
        array = conflict.first_access.element.buffer.name
        for a, b, c, d in enumerated(nearest.apply_domain(tails).apply_range(heads).wrap(), _MOST_ARROWS + 1):
            if (a, b) != (c, d):
                arrows[Arrow((a, b), (c, d), kind, array)] = None
        return True

    pending = conflicts(loops[-1].blocks, loops[-1].blocks)
    done = all(
        len(arrows) <= _MOST_ARROWS and budgets.within_budget(_ISL_OPERATIONS, partial(add, conflict))
        for conflict in islice(pending, _MOST_CONFLICTS)
    )
    is_complete = done and next(pending, None) is None and len(arrows) <= _MOST_ARROWS
    return list(arrows)[:_MOST_ARROWS], backwards, is_complete


def _kind(draft: Draft, conflict: Conflict, depth: int) -> str:
    first, second = conflict.first_access, conflict.second_access
    if conflict.is_reduction:
        return "reduction"
    around = [*draft.around(conflict.first)[depth:], *draft.around(conflict.second)[depth:]]
    if any(loop.is_pinned for loop in around) or not (is_exact(first) and is_exact(second)):
        return "possible"
    return "anti" if not first.writes else "output" if second.writes else "flow"
