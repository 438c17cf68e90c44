"""The blocks that fill a temporary and those that read it, for primitives that compute it elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from looptc.ir.analysis.dependences import conflicts, is_exact, runs_once
from looptc.ir.loops import Block, Loop, Nest, loops_in
from looptc.ir.passes.dead_code import is_dead_fill
from looptc.ir.statements import Buffer, loads
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.order import precedes
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.privacy import is_private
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


@dataclass(frozen=True)
class ScatterNest:
    """Writers whose subscripts are data. An iteration of `loop` moves whole, with its `scratch`."""

    loop: Loop
    depth: int
    writers: list[Block]
    scratch: frozenset[Buffer]


def scatter_nests(draft: Draft, made: Production, depth: int, action: str) -> list[ScatterNest]:
    """Those inside `depth` loops. Each is the loop around a writer's outermost test or value from data."""
    nests: dict[Loop, ScatterNest] = {}
    for writer in made.writers:
        around = draft.around(writer)
        first = next((k for k, loop in enumerate(around) if k >= depth and loop.is_pinned), depth)
        if first == depth or any(writer in nest.loop.blocks for nest in nests.values()):
            continue
        loop = around[first - 1]
        require_ordinary((x for x in loops_in([loop]) if not runs_once(x)), action)
        scratch = frozenset(x.element.buffer for x in loop.accesses if x.writes) - {made.buffer}
        for block in loop.blocks:
            is_shared = block.result in scratch and not is_private(draft, block.result, loop.name)
            if block in made.readers or is_shared:
                reason = (
                    f"block `{block.name}` does other work in the loop that scatters to `{made.buffer.name}`"
                )
                raise cannot(action, reason, "Part them with `fission`.", block.where)
        sizes = [*(x.extent + x.start for x in loops_in([loop])), *(n for b in scratch for n in b.shape)]
        if any(not loop.names.isdisjoint(size.variables) for size in sizes):
            raise cannot(action, f"a size inside loop `{loop.name}` depends on data", where=writer.where)
        nests[loop] = ScatterNest(loop, first, [w for w in made.writers if w in loop.blocks], scratch)
    return [
        x
        for x in nests.values()
        if not any(x is not y and x.loop.name in y.loop.names for y in nests.values())
    ]


def settled_span(
    draft: Draft,
    made: Production,
    depth: int,
    crossed: list[Loop],
    action: str,
    scatters: Sequence[ScatterNest] = (),
) -> Nest:
    """The siblings inside `depth` loops that hold the users, if the readers see only final values there."""
    plain = [w for w in made.writers if not any(w in nest.writers for nest in scatters)]
    require_ordinary([*crossed, *(loop for w in plain for loop in draft.around(w)[depth:])], action)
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
