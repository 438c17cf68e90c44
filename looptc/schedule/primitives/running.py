"""Adds one way of running to a loop that may have another already.

for i:  # parallel   ->   for i:  # parallel
    f(i)                      for i1:  # vector
                                  f(size * i + i1)
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from looptc.errors import ScheduleError
from looptc.ir.analysis.cooperation import can_be_atomic, totals_handed_on
from looptc.ir.loops import Loop, Marks, rename_axes
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.refusals import witness_of
from looptc.schedule.primitives import marks
from looptc.schedule.primitives.renumber import skew
from looptc.schedule.primitives.restructure import reorder, split

GPU_AXES = tuple(f"{level}Idx.{axis}" for level in ("block", "thread") for axis in "xyz")

_DEFAULT_LANES = 16
# A loop this short is taken to be meant as one vector.
_WIDEST_DEFAULT = 64
# A thread takes this many vectors or jammed groups at a time, or this many unrolled iterations.
_GROUPS_PER_TASK = 8


def default_lanes(loop: Loop) -> int:
    extent = loop.extent.constant
    if extent is None or extent > _WIDEST_DEFAULT:
        return _DEFAULT_LANES
    return 1 << max(1, extent - 1).bit_length()


def bind(draft: Draft, name: str, axis: str) -> None:
    """Blocks that must cooperate are not marked as parallel, which the CPU would take at its word."""
    how = Marks(parallel=axis.startswith("block"), bound=axis)
    loop = draft.loop(name)
    if how.parallel and not loop.is_pinned:
        if axis == "blockIdx.x" and totals_handed_on(loop):
            how = Marks(bound=axis, chained=True)
        elif any(can_be_atomic(block.statement) for block in loop.blocks):
            how = replace(how, parallel=not any(marks.obstacles(draft.copy(), name)))
    run_as(draft, name, how)


def run_as(draft: Draft, name: str, wanted: Marks) -> None:
    """A loop runs in one way. Given two, it is split, and its name stays with the outer part."""
    loop = draft.loop(name)
    if wanted == Marks() and not loop.is_pinned:
        return
    if loop.marks == Marks() or _level(loop.marks) == _level(wanted):
        _mark_with_advice(draft, name, wanted)
        return
    outer_marks, inner_marks = sorted((loop.marks, wanted), key=_level)
    # Checked on the whole loop, so that a refusal speaks of the loop that the user knows.
    if not wanted.unrolled:
        _mark_with_advice(draft.copy(), name, wanted)
    draft.replace(name, [replace(loop, marks=Marks())])
    group = inner_marks.lanes * inner_marks.jam
    outer, inner = split(draft, name, group * (_GROUPS_PER_TASK if _level(outer_marks) == 0 else 1))
    strips = draft.loop(outer)
    draft.replace(outer, [replace(strips, name=name, body=rename_axes(strips.body, {outer: name}))])
    marks.mark(draft, inner, inner_marks)
    marks.mark(draft, name, outer_marks)


def _level(how: Marks) -> int:
    """Threads go outside of copies, and copies outside of lanes."""
    return 0 if how.parallel or how.bound else 2 if how.lanes > 1 else 1


def _mark_with_advice(draft: Draft, name: str, wanted: Marks) -> None:
    before = draft.copy()
    try:
        marks.mark(draft, name, wanted)
    except ScheduleError as error:
        witness = witness_of(error)
        if witness is not None and not witness.conflict.is_reduction:
            error.args = (f"{error}{_remedy(before, name, wanted)}",)
        raise


def _remedy(draft: Draft, name: str, wanted: Marks) -> str:
    """Tries the usual remedies, so that only one that works is suggested."""
    path = draft.path(name)
    band = (path[-2] if len(path) > 1 and len(path[-2].body) == 1 else path[-1]).band[:2]
    if len(band) < 2:
        return ""
    outer, inner = (loop.name for loop in band)
    other = outer if name == inner else inner
    with suppress(ScheduleError):
        marks.mark(draft.copy(), other, wanted)
        return f"\n  Loop `{other}` can run that way."
    with suppress(ScheduleError):
        reorder(draft, [skew(draft, inner, outer, 1), outer])
        marks.mark(draft, outer, wanted)
        remedy = f"Skewing `{inner}` by `{outer}` and swapping the two loops"
        return f"\n  {remedy} would make the inner one parallel."
    return ""
