"""Replaces the reads of a temporary by the expression that it was computed from.

for i: t[i] = f(i)   ->   for j: g(f(j + 1))
for j: g(t[j + 1])
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import islpy as isl

from looptc.ir.analysis.dependences import Conflict, conflicts, runs_once
from looptc.ir.analysis.liveness import is_self_contained
from looptc.ir.loops import Block, Loop, Nest, Tree, blocks_in
from looptc.ir.passes.in_place_results import copies_to_results, without_copies
from looptc.ir.statements import Buffer, Element, Expression, loads, map_elements, substitute
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.order import precedes
from looptc.schedule.legality.privacy import private_loops
from looptc.schedule.legality.producers import Production, drop_dead_fill, production, settled_span
from looptc.schedule.legality.refusals import cannot, forbid
from looptc.schedule.primitives.marks import check_marks_near
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index


def inline(draft: Draft, name: str) -> None:
    if (source := result_copies(draft).get(draft.block(name))) is not None:
        draft.program = without_copies(draft.program, {source: draft.block(name)})
        return
    name = drop_dead_fill(draft, name)
    block, action = draft.block(name), f"inline block `{name}`"
    made = production(draft, block, action)
    buffer = made.buffer
    advice = "`compute_at` brings a block close to its readers, and keeps a small buffer."
    refuse = partial(cannot, action, advice=advice, where=block.where)
    depth = len(private_loops(draft, buffer, made.users))
    if len(made.writers) > 1 or block.reduction:
        raise refuse(f"an element of `{buffer.name}` takes more than one statement to compute")
    if not depth and not is_self_contained(buffer, draft.program.trees, 0):
        raise refuse(f"it may not compute all that is read of `{buffer.name}`")
    if any(read.buffer is buffer and read.is_gather for r in made.readers for read in loads(r.statement)):
        raise refuse(f"`{buffer.name}` is read at subscripts that are data")
    crossed = [loop for reader in made.readers for loop in draft.around(reader)[depth:]]
    span = settled_span(draft, made, depth, crossed, action)
    for conflict in conflicts([block], [block], buffer):
        forbid(draft, precedes(draft, conflict, depth), action)
    _check_operands_last(draft, made, span, depth, action)

    assert block.target is not None
    slots = [f"#{k}" for k in range(len(buffer.shape))]
    forward = polyhedra.relation([*map(Index.of, block.axes[:depth]), *block.target.indices], block.axes)
    back = polyhedra.inverse(forward, block.domain, [*block.axes[:depth], *slots])
    if back is None:
        raise refuse(f"no one formula gives the iteration that computes an element of `{buffer.name}`")

    @cache
    def value_at(subscripts: tuple[Index, ...], guard: tuple[Index, ...]) -> Expression:
        element = dict(zip(slots, subscripts, strict=True))
        axes = {
            axis: at.substitute(element) for axis, at in zip(block.axes[depth:], back[depth:], strict=True)
        }
        statement = substitute(block.statement, axes)
        return map_elements(statement, lambda read: replace(read, guard=(*guard, *read.guard))).value

    def expand(read: Element) -> Expression:
        return value_at(tuple(read.indices), read.guard) if read.buffer is buffer else read

    readers = {
        reader: [replace(reader, statement=map_elements(reader.statement, expand))] for reader in made.readers
    }
    draft.change_blocks({block: [], **readers})
    for reader in readers.values():
        check_marks_near(draft, reader)


def result_copies(draft: Draft) -> dict[Block, Buffer]:
    """The nests that only copy temporaries to results, where those could have been all along."""
    copies, nests = copies_to_results(draft.program), _run_once(draft.program.trees)
    alone = {copy for tree in nests if copies.keys() >= {*blocks_in([tree])} for copy in blocks_in([tree])}
    return {
        copy: source
        for copy, source in copies.items()
        if copy in alone and source.scope is None and source not in {*draft.placements, *draft.privatised}
    }


def _run_once(trees: Sequence[Tree]) -> Iterator[Tree]:
    """The outermost trees, with each branch opened up. What follows a check that may raise lies in one."""
    for tree in trees:
        yield from _run_once(tree.body) if isinstance(tree, Loop) and runs_once(tree) else [tree]


def _check_operands_last(draft: Draft, made: Production, span: Nest, depth: int, action: str) -> None:
    """Nothing may overwrite an operand between the block's turn and the turn of a reader of its result."""
    flows = [flow.within(depth) for flow in conflicts(made.writers, made.readers, made.buffer)]
    for conflict in conflicts(made.writers, blocks_in(span)):
        if not conflict.first_access.writes and (later := precedes(draft, conflict, depth)):
            for flow in flows:
                sooner = _runs_before(draft, conflict, flow.second, depth)
                between = later.pairs.intersect(flow.pairs.apply_range(sooner.reverse()))
                advice = f"Block `{flow.second.name}` runs after that, and would see the new value."
                forbid(draft, replace(later, pairs=between), action, advice)


def _runs_before(draft: Draft, overwrite: Conflict, reader: Block, depth: int) -> isl.Map:
    """From iterations of the overwriting block to the iterations of the reader that follow them."""
    pairs = isl.Map.from_domain_and_range(overwrite.second.domain, reader.domain)
    return precedes(
        draft, replace(overwrite, first=overwrite.second, second=reader, pairs=pairs), depth
    ).pairs
