"""Splits a stencil's loop into strips that each compute again what they need of their neighbours'.

for i in range(-1, n):             ->   for io:
    t[i + 1] = f(i + 1)                     for ii in range(-1, 8):
    if i >= 0: g(t[i], t[i + 1])                i = 8 * io + ii; t[i + 1] = f(i + 1)
                                                if ii >= 0: g(t[i], t[i + 1])
"""

from __future__ import annotations

from dataclasses import replace

from looptc.errors import ScheduleError, explain
from looptc.ir.analysis.dependences import carried, conflicts
from looptc.ir.loops import Block, bounds_of, loops_in, map_blocks, wrap
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import has_fixed_range
from looptc.schedule.legality.order import precedes
from looptc.schedule.legality.pinned import require_no_allocation, require_ordinary
from looptc.schedule.legality.privacy import own_copies
from looptc.schedule.legality.refusals import cannot, forbid
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.schedule.primitives.restructure import split_block, split_loops
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index


def split_with_overlap(draft: Draft, name: str, factor: int) -> tuple[str, str]:
    path = draft.path(name)
    loop, depth = path[-1], len(path) - 1
    action = f"split loop `{name}` with overlap"
    require_ordinary(loops_in([loop]), action)
    require_no_allocation([loop], action)
    require_unmarked([loop], action)
    if not has_fixed_range(loop, path):
        raise cannot(action, "its range depends on data")
    outer, inner = split_loops(draft, loop, factor)
    per_strip = {
        buffer: own_copies(draft, buffer, [outer])
        for buffer in loop.buffers
        if draft.is_local(buffer, name)
        and not any(any(carried(loop.blocks, d, buffer)) for d in range(depth))
    }
    _check_recomputable(draft, name, [b for b in loop.blocks if b.result in per_strip])

    strips: dict[Block, Block] = {}
    position = Index.of(inner.name)
    low, high = 0, factor - 1
    for block in reversed(loop.blocks):
        recomputed = block.result in per_strip
        moved = split_block(block, loop, outer, inner, [] if recomputed else bounds_of([inner]))
        moved = moved.relocated(per_strip)
        if recomputed:
            moved = _only_needed(moved, list(strips.values()), depth + 2)
            span = (
                (0, 0) if moved.domain.is_empty() else polyhedra.extremes(moved.domain, position, moved.axes)
            )
            if span is None:
                raise ScheduleError(explain(f"a strip of loop `{name}` needs all of block `{block.name}`"))
            low, high = min(low, span[0]), max(high, span[1])
        strips[block] = moved
    inner = replace(inner, start=Index.of(low), extent=Index.of(high - low + 1))
    draft.replace(name, wrap([outer, inner], map_blocks(loop.body, lambda block: [strips[block]])))
    check_marks_near(draft, [draft.loop(outer.name)])
    return outer.name, inner.name


def _check_recomputable(draft: Draft, name: str, producers: list[Block]) -> None:
    """A block can run again only if it sees what it saw before, and later blocks alone read its result."""
    *outer, loop = draft.path(name)
    blocks, action = loop.blocks, f"recompute across the strips of loop `{name}`"
    for conflict in conflicts(blocks, blocks):
        reader, writer = conflict.first, conflict.second
        if not conflict.first_access.writes and (reader in producers or writer in producers):
            if blocks.index(reader) <= blocks.index(writer):
                forbid(draft, conflict.within(len(outer)), action)
            elif writer not in producers:
                forbid(draft, precedes(draft, conflict, len(outer)), action)


def _only_needed(producer: Block, consumers: list[Block], rank: int) -> Block:
    """The producer in just those iterations of the `rank` outer loops whose results the consumers read."""
    assert producer.target is not None
    needed = polyhedra.universe(rank).subtract(polyhedra.universe(rank))
    for conflict in conflicts([producer], consumers, producer.target.buffer):
        if not conflict.second_access.writes:
            needed = needed.union(
                polyhedra.project(conflict.pairs.domain(), producer.axes, producer.axes[:rank])
            )
    outer_axes = [Index.of(axis) for axis in producer.axes[:rank]]
    points = polyhedra.preimage(needed.coalesce(), outer_axes, producer.axes)
    return replace(producer, domain=producer.domain.intersect(points).coalesce())
