"""Cuts a loop's range in two, so that each part can be scheduled in its own way.

for j in range(n): f(j)   ->   for j in range(k): f(j)
                               for j1 in range(k, n): f(j1)
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from looptc.ir.loops import Block, Loop, loops_in, map_blocks, map_loops
from looptc.ir.statements import Buffer, BufferPart
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.positions import parse_position
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.primitives.marks import check_marks_near
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index


def cut(draft: Draft, name: str, text: object) -> str:
    *outer, loop = draft.path(name)
    require_copyable(draft, loop, f"cut the range of loop `{name}`")
    beyond = Index.of(name) - parse_position(draft, text, [other.name for other in outer])

    def part(bound: Index) -> Loop:
        def restrict(block: Block) -> list[Block]:
            return [replace(block, domain=block.domain.intersect(polyhedra.where([bound], block.axes)))]

        return replace(loop, body=map_blocks(loop.body, restrict))

    parts = [part(-1 - beyond), copied(draft, part(beyond))]
    draft.replace(name, parts)
    check_marks_near(draft, parts)
    return parts[1].name


def require_copyable(draft: Draft, loop: Loop, action: str) -> None:
    require_ordinary(loops_in([loop]), action)
    require_movable([loop], action)
    if placed := sorted(buffer.name for buffer in loop.buffers.intersection(draft.placements)):
        raise cannot(action, f"{placed[0]!r} has been placed", "Cut the loop first.")


def copied(draft: Draft, loop: Loop, private: Iterable[Buffer] = ()) -> Loop:
    """With new names for its loops and blocks, and its own temporaries in the place of the `private` ones."""

    def fresh(name: str) -> str:
        return draft.block_names.fresh(name.partition(".")[0])

    own = {buffer: BufferPart(replace(buffer, name=fresh(buffer.name))) for buffer in private}
    body = map_blocks(loop.body, lambda block: [replace(block.relocated(own), name=fresh(block.name))])
    return draft.renamed(replace(loop, body=map_loops(body, draft.renamed)))
