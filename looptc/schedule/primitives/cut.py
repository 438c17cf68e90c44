"""Cuts a loop's range in two, so that each part can be scheduled in its own way."""

from __future__ import annotations

from dataclasses import replace

from looptc.errors import ScheduleError, explain
from looptc.ir.loops import Block, Loop, Tree, map_blocks
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.pinned import loops_in, require_movable, require_ordinary
from looptc.schedule.legality.positions import parse_position
from looptc.schedule.primitives.marks import check_marks_near
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index


def cut(draft: Draft, name: str, text: object) -> str:
    *outer, loop = draft.path(name)
    action = f"cut the range of loop `{name}`"
    require_ordinary(loops_in([loop]), action)
    require_movable([loop], action)
    if placed := sorted(buffer.name for buffer in loop.buffers.intersection(draft.placements)):
        raise ScheduleError(explain(f"cannot {action}: {placed[0]!r} has been placed", "Cut the loop first."))
    beyond = Index.of(name) - parse_position(draft, text, [other.name for other in outer])

    def part(bound: Index) -> Loop:
        def restrict(block: Block) -> list[Block]:
            return [replace(block, domain=block.domain.intersect(polyhedra.where([bound], block.axes)))]

        return replace(loop, body=map_blocks(loop.body, restrict))

    parts = [part(-1 - beyond), _copied(draft, part(beyond))]
    draft.replace(name, parts)
    check_marks_near(draft, parts)
    return parts[1].name


def _copied(draft: Draft, tree: Tree) -> Tree:
    if isinstance(tree, Block):
        return replace(tree, name=draft.block_names.fresh(tree.name.partition(".")[0]))
    return draft.renamed(replace(tree, body=tuple(_copied(draft, inner) for inner in tree.body)))
