"""Temporaries that a loop reuses. Each iteration may as well have its own, which removes their conflicts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from looptc.ir.analysis.dependences import carried, shared_depth
from looptc.ir.analysis.liveness import is_self_contained
from looptc.ir.loops import Block, Loop
from looptc.ir.statements import Buffer, BufferPart
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import has_fixed_range, trips
from looptc.schedule.legality.refusals import Witness
from looptc.symbolic import budgets
from looptc.symbolic.index import Index


def is_private(draft: Draft, buffer: Buffer, name: str) -> bool:
    """Whether no value gets into or out of an iteration of the loop through the buffer.

    Every later primitive and storage folding must prove it again, so a long proof counts as none.
    """
    path = draft.path(name)
    claim = partial(is_self_contained, buffer, path[-1].body, len(path))
    return draft.is_local(buffer, name) and budgets.proves(claim)


def private_loops(draft: Draft, buffer: Buffer, users: Sequence[Block]) -> list[Loop]:
    """The loops, from the outermost on, to whose iterations the temporary is private."""
    loops = draft.around(users[0])[: shared_depth(*users)]
    while loops and not is_self_contained(buffer, loops[-1].body, len(loops)):
        loops.pop()
    return loops


def expanded(draft: Draft, witness: Witness) -> Draft | None:
    """The draft with a dimension for each loop that merely reuses the witness's buffer, if that helps."""
    buffer = witness.conflict.first_access.element.buffer
    users = draft.users(buffer)
    if buffer.role != "temporary" or not users:
        return None
    path = private_loops(draft, buffer, users)
    if list(witness.first.values())[: len(path)] == list(witness.second.values())[: len(path)]:
        return None
    if not (loops := reusing_loops(buffer, users, path)):
        return None
    result = draft.copy()
    result.replace_buffer(buffer, own_copies(result, buffer, loops))
    return result


def reusing_loops(buffer: Buffer, users: Sequence[Block], path: Sequence[Loop]) -> list[Loop]:
    """Those of the buffer's private loops whose iterations use the same elements."""
    return [
        loop
        for depth, loop in enumerate(path)
        if has_fixed_range(loop, path) and any(carried(users, depth, buffer))
    ]


def own_copies(draft: Draft, buffer: Buffer, loops: Sequence[Loop]) -> BufferPart:
    """A temporary with a dimension for each of the loops, to whose iterations it is private."""
    wide = replace(buffer, shape=(*(trips(draft, loop) for loop in loops), *buffer.shape))
    return BufferPart(wide, lambda subscripts: (*(Index.of(x.name) - x.start for x in loops), *subscripts))
