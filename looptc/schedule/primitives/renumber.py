"""Primitives that make one loop count differently.

skew      for i: for j in range(n): f(j)   ->   for i: for js in range(i, i + n): f(js - i)
shift     for i in range(n): f(i)          ->   for i in range(2, n + 2): f(i - 2)
reverse   for i in range(n): f(i)          ->   for i in range(n): f(n - 1 - i)
"""

from __future__ import annotations

from dataclasses import replace

from looptc.errors import ScheduleError, explain
from looptc.ir.analysis.dependences import carried
from looptc.ir.loops import Block, Loop, map_blocks
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import bounds
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.refusals import forbid
from looptc.schedule.primitives.marks import check_marks_near
from looptc.symbolic.index import Index


def skew(draft: Draft, name: str, by: str, factor: int) -> str:
    *outer, loop = draft.path(name)
    action = f"skew loop `{name}` by `{by}`"
    if draft.loop(by) not in outer:
        around = ", ".join(other.name for other in outer) or "none"
        raise ScheduleError(explain(f"cannot {action}, which is not around it", f"Those are: {around}."))
    require_ordinary([loop, draft.loop(by)], action)
    new = draft.loop_names.part(name, "s")
    low, high = bounds(Index.of(name) + Index.of(by) * factor, [*outer, loop])
    skewed = replace(loop, name=new, start=low, extent=high - low + 1)
    _recount(draft, loop, skewed, Index.of(new) - Index.of(by) * factor)
    return new


def shift(draft: Draft, name: str, offset: int) -> None:
    loop = draft.loop(name)
    require_ordinary([loop], f"shift loop `{name}`")
    _recount(draft, loop, replace(loop, start=loop.start + offset), Index.of(name) - offset)


def reverse(draft: Draft, name: str) -> None:
    *outer, loop = draft.path(name)
    action = f"reverse loop `{name}`"
    require_ordinary([loop], action)
    require_movable([loop], action)
    for conflict in carried(loop.blocks, len(outer)):
        if not conflict.is_reduction:
            forbid(draft, conflict, action)
    ends = loop.start * 2 + loop.extent - 1
    if any(ends.compounds()):
        # isl could not follow the sum of the ends, so the loop counts up through negative numbers.
        _recount(draft, loop, replace(loop, start=1 - loop.start - loop.extent), -Index.of(name))
    else:
        _recount(draft, loop, loop, ends - Index.of(name))


def _recount(draft: Draft, old: Loop, new: Loop, value: Index) -> None:
    """`value` is the old variable in terms of the new one."""

    def move(block: Block) -> list[Block]:
        return [block.over(block.axes_with([old], [new]), {old.name: value})]

    new = replace(new, body=map_blocks(old.body, move))
    draft.replace(old.name, [new])
    check_marks_near(draft, [new])
