"""Checks that a new arrangement of blocks runs every conflicting pair of iterations in the old order."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import islpy as isl

from looptc.ir.analysis.dependences import Conflict, conflicts, in_order, shared_depth
from looptc.ir.loops import Block, Nest, blocks_in
from looptc.ir.statements import Buffer
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.refusals import forbid


def check_order(
    draft: Draft,
    old: Nest,
    new: Nest,
    action: str,
    moves: Mapping[str, isl.Map] | None = None,
    advice: str = "",
    ignore: Collection[Buffer] = (),
) -> None:
    """`old` are siblings in the draft, and `new` would replace them. Blocks are matched by name.

    `moves` maps a block's old iterations to its new ones, if they differ in more than the axes' names.
    """
    moves = moves or {}
    blocks, depth = blocks_in(old), len(draft.around(old[0]))
    became = {block.name: (place, block) for place, block in enumerate(blocks_in(new))}
    for place, first in enumerate(blocks):
        around = draft.around(first)
        for other_place, second in enumerate(blocks):
            if first.buffers.isdisjoint(second.buffers):
                continue
            (new_place, new_first), (other_new_place, new_second) = became[first.name], became[second.name]
            shared, new_shared = shared_depth(first, second), shared_depth(new_first, new_second)
            leads, trails, start = place < other_place, new_place > other_new_place, depth
            if first.name not in moves and second.name not in moves:
                start = min(shared, new_shared)
                if (start == shared and not leads) or (start == new_shared and not trails):
                    continue
            for conflict in conflicts([first], [second]):
                if conflict.is_reduction or conflict.first_access.element.buffer in ignore:
                    continue
                for before in filter(None, in_order(conflict, start, leads, around)):
                    for flipped in _flipped(before, moves, range(start, new_shared), trails):
                        forbid(draft, flipped, action, advice)


def _flipped(before: Conflict, moves: Mapping[str, isl.Map], axes: range, trails: bool) -> Iterator[Conflict]:
    """The pairs that the new loops at `axes` would run the other way round."""
    one, other = moves.get(before.first.name), moves.get(before.second.name)
    moved = replace(before, pairs=_through(before.pairs, one, other))
    parts = []
    for axis in axes:
        parts.append(moved.reversed(axis))
        moved = moved.tied(axis)
    for part in filter(None, [*parts, moved] if trails else parts):
        back = (None if move is None else move.reverse() for move in (one, other))
        yield replace(before, pairs=before.pairs.intersect(_through(part.pairs, *back)))


def _through(pairs: isl.Map, one: isl.Map | None, other: isl.Map | None) -> isl.Map:
    pairs = pairs if one is None else pairs.apply_domain(one)
    return pairs if other is None else pairs.apply_range(other)


def precedes(draft: Draft, conflict: Conflict, depth: int) -> Conflict:
    """The pairs, within one iteration of `depth` loops, whose first iteration runs before their second."""
    first, second = conflict.first, conflict.second
    pairs = isl.Map.empty(conflict.pairs.get_space())
    for part in in_order(conflict, depth, _leads(draft, first, second), draft.around(first)):
        pairs = pairs.union(part.pairs)
    return replace(conflict, pairs=pairs)


def _leads(draft: Draft, first: Block, second: Block) -> bool:
    blocks = draft.program.blocks
    return blocks.index(first) < blocks.index(second)
