"""The blocks that fill a temporary and those that read it, for primitives that compute it elsewhere."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.ir.analysis.dependences import conflicts, is_exact
from looptc.ir.loops import Block, Loop, Nest
from looptc.ir.passes.dead_code import is_dead_fill
from looptc.ir.statements import Buffer, loads
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.order import precedes
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.refusals import cannot, forbid


@dataclass(frozen=True)
class Production:
    """A reduction has two writers: its start and its update. A writer reads only the element it writes."""

    buffer: Buffer
    writers: list[Block]
    readers: list[Block]

    @property
    def users(self) -> list[Block]:
        return [*self.writers, *self.readers]


def production(draft: Draft, block: Block, action: str) -> Production:
    if block.target is None or block.target.buffer.role != "temporary":
        reason = "only a block that fills a temporary can be computed elsewhere"
        advice = "" if block.target is None else f"`{block.target.buffer.name}` is needed in full afterwards."
        raise cannot(action, reason, advice, block.where)
    buffer = block.target.buffer
    writers, readers = [], []
    for user in draft.users(buffer):
        if user.target is None and any(a.writes and a.element.buffer is buffer for a in user.accesses):
            raise cannot(action, f"`{user.name}` has a library write to `{buffer.name}`", where=user.where)
        if user.target is None or user.result is not buffer:
            readers.append(user)
            continue
        writers.append(user)
        own = [read.subscripts for read in loads(user.statement) if read.buffer is buffer]
        if not is_exact(user.accesses[-1]) or any(at != user.target.subscripts for at in own):
            reason = f"`{user.name}` does not compute the elements of `{buffer.name}` one by one"
            raise cannot(action, reason, where=user.where)
    if not readers:
        raise cannot(action, f"no other block reads `{buffer.name}`")
    return Production(buffer, writers, readers)


def settled_span(draft: Draft, made: Production, depth: int, crossed: list[Loop], action: str) -> Nest:
    """The siblings inside `depth` loops that hold the users, if the readers see only final values there."""
    require_ordinary([*crossed, *(loop for w in made.writers for loop in draft.around(w)[depth:])], action)
    trees = [next(iter(draft.around(user)[depth:]), user) for user in made.users]
    span = draft.span(trees)
    require_movable(span, action)
    for conflict in conflicts(made.readers, made.writers, made.buffer):
        forbid(draft, precedes(draft, conflict, depth), action)
    return span


def drop_dead_fill(draft: Draft, name: str) -> str:
    """Removes the block that first fills the named block's temporary, if nothing sees what it writes.

    Returns the name, or that of the next writer if the named block was the one to go.
    """
    block = draft.block(name)
    if block.target is None or (buffer := block.target.buffer).role != "temporary":
        return name
    first, *others = (user for user in draft.users(buffer) if user.result is buffer)
    if not others or not is_dead_fill(first, draft.program.trees):
        return name
    draft.change_blocks({first: []})
    return others[0].name if first is block else name
