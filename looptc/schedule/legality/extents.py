"""Bounding ranges for new loops, and buffers with an element for each iteration of some loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from looptc.errors import ScheduleError, explain
from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import Loop
from looptc.ir.statements import Buffer, DType, Element
from looptc.schedule.legality.draft import Draft
from looptc.symbolic.index import Index, maximum, minimum
from looptc.symbolic.ranges import Ranges


def bounds(index: Index, loops: Sequence[Loop]) -> tuple[Index, Index]:
    """The least and the greatest value of the index, without the loops' variables."""
    counting = [loop for loop in loops if not runs_once(loop)]
    # A `while` has no greatest value, so its name is left in a bound that needs one.
    stops = {x.name: Index.of(x.name) + 1 if x.kind == "while" else x.start + x.extent for x in counting}
    low, high = Ranges(stops, starts={loop.name: loop.start for loop in counting}).interval(index)
    for name in (loop.name for loop in counting if loop.kind == "while"):
        if name in low.variables | high.variables:
            raise ScheduleError(explain(f"no loop can count from `{name}`, which is a `while`"))
    return low, high


def covering(name: str, spans: Iterable[tuple[Index, Index]]) -> Loop:
    """An empty loop that reaches from the least to the greatest value of all the spans."""
    lows, highs = zip(*spans, strict=True)
    start, last = _extreme(lows, lowest=True), _extreme(highs, lowest=False)
    return Loop(name, last - start + 1, (), start)


def _extreme(values: Iterable[Index], lowest: bool) -> Index:
    # Values that differ by a constant are compared first, which leaves few for run time.
    choose = minimum if lowest else maximum
    best: dict[Index, Index] = {}
    for value in values:
        best[value - value.offset] = choose(best.get(value - value.offset, value), value)
    return reduce(choose, best.values())


def trips(draft: Draft, loop: Loop) -> Index:
    """The extent, or 0 where `range(1, n - 1)` would have a negative one."""
    known = Ranges({}, draft.program.shapes.sizes).is_nonnegative(loop.extent)
    return loop.extent if known else maximum(loop.extent, 0)


def has_fixed_range(loop: Loop, path: Sequence[Loop]) -> bool:
    """Whether the loop's range is known when the call starts, as a buffer's size must be."""
    variables = loop.start.variables | loop.extent.variables
    return not loop.is_pinned and variables.isdisjoint(other.name for other in path)


def element_per_iteration(
    draft: Draft,
    name: str,
    dtype: DType,
    outer: Sequence[Loop],
    inner: Sequence[Loop],
    scope: str | None = None,
) -> Element:
    """A new buffer that one iteration of `outer` fills, with a dimension for each of `inner`.

    Dimensions for the outer loops keep their iterations free of conflicts. They cost no memory in the end.
    """
    for loop in inner:
        if not has_fixed_range(loop, outer):
            cause = f"a buffer cannot hold all of loop `{loop.name}`, whose range depends on data"
            raise ScheduleError(explain(cause, "Split that loop, and use its outer half."))
    loops = [*(loop for loop in outer if has_fixed_range(loop, outer)), *inner]
    buffer = Buffer(name, dtype, tuple(trips(draft, loop) for loop in loops), scope=scope)
    return Element(buffer, tuple(Index.of(loop.name) - loop.start for loop in loops))
