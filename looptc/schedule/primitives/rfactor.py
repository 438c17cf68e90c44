"""Gives each iteration of a reduction's loop a partial result of its own.

for r: for k: s += x[r, k]   ->   for r: p[r] = 0; for k: p[r] += x[r, k]
                                  for r1: s += p[r1]
"""

from __future__ import annotations

from dataclasses import replace

from looptc.errors import ScheduleError
from looptc.graph.operations import neutral
from looptc.ir.analysis.dependences import carried, conflicts
from looptc.ir.loops import Block, Loop, Nest, Tree, map_blocks, names_of
from looptc.ir.statements import Number, Store
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import element_per_iteration
from looptc.schedule.legality.footprints import Footprint
from looptc.schedule.legality.order import precedes
from looptc.schedule.legality.pinned import require_no_allocation, require_ordinary
from looptc.schedule.legality.refusals import cannot, forbid
from looptc.schedule.legality.scatters import scatters_in
from looptc.schedule.primitives.marks import check_marks_near
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index


def rfactor(draft: Draft, name: str, at_once: bool, up_to: int | None = None) -> str:
    *outer, loop = draft.path(name)
    action = f"give loop `{name}` partial results"
    require_ordinary([loop], action)
    require_no_allocation([loop], action)
    starts: list[Tree] = []
    merges: list[Tree] = []
    partials: dict[Block, list[Block]] = {}
    for block in _reducers(draft, loop, len(outer), action):
        assert isinstance(block.statement, Store)
        target, reduction = block.statement.target, block.statement.reduction
        assert reduction is not None
        if at_once and block in scatters_in(loop):
            before, partials[block], after = _own_bins(draft, [*outer, loop], block, up_to, action)
            starts, merges = [*starts, *before], [*merges, *after]
            continue
        inside = draft.around(block)[len(outer) + 1 :]
        inner = [other for other in inside if other.name in target.variables]
        # A local's update under an `if` is fine: where it does not run, the partial result is the identity.
        if inner or target.buffer.role != "temporary":
            require_ordinary(inside, action)
        stem = draft.block_names.fresh(f"{block.name.partition('.')[0].removesuffix('_part')}_part")
        around, apart = ([*outer, loop], inner) if at_once else (outer, [loop, *inner])
        partial = element_per_iteration(draft, stem, target.dtype, around, apart)
        axes = names_of([*outer, loop, *inner])
        start = Store(partial, Number(neutral(reduction, target.dtype)))
        start_name = draft.block_names.fresh(f"{partial.buffer.name}.init")
        starts += draft.clone(inner, block.outside(start_name, axes, start))
        merge = block.outside(block.name, axes, Store(target, replace(partial), reduction))
        merges += draft.clone(apart, merge)
        update = Store(replace(partial), block.statement.value, reduction)
        partials[block] = [replace(block, name=partial.buffer.name, statement=update)]
    body = (*starts, *map_blocks(loop.body, lambda block: partials.get(block, [block])))
    draft.replace(
        name, [replace(loop, body=(*body, *merges))] if at_once else [replace(loop, body=body), *merges]
    )
    if any(block in partials for block in scatters_in(loop)):
        check_marks_near(draft, [draft.loop(name)])
    return next(iter(partials.values()))[0].name


def _own_bins(
    draft: Draft, outer: list[Loop], block: Block, up_to: int | None, action: str
) -> tuple[Nest, list[Block], Nest]:
    """A scatter's partial results cover all that it could update. Gives their start, update and merge."""
    loop, reduction = outer[-1], block.reduction
    footprint = Footprint.of(draft, block, outer, loop.names - {loop.name}, action)
    target = footprint.target
    assert reduction is not None
    uses = (access for access in loop.accesses if access.element.buffer is target.buffer)
    if any(access.reduction != reduction for access in uses) or loop.exits:
        raise cannot(action, f"it uses `{target.buffer.name}` in other ways too")
    bins, nothing = footprint.table("part", target.dtype), Number(neutral(reduction, target.dtype))
    direct, sizes = [], [target.buffer.shape[k] for k in footprint.free]
    if up_to is not None and (symbolic := [size for size in sizes if size.constant is None]):
        room = (Index.of(up_to) if size in symbolic else size for size in sizes)
        bins = replace(bins, buffer=replace(bins.buffer, shape=(*bins.buffer.shape[: -len(sizes)], *room)))
        fits = polyhedra.where([up_to - size for size in symbolic], block.axes)
        rest = block.domain.subtract(fits)
        direct = [] if rest.is_empty() else [replace(block, domain=rest)]
        block = replace(block, domain=block.domain.intersect(fits))
        footprint = replace(footprint, block=block)
    return (
        footprint.sweep(f"{bins.buffer.name}.init", lambda at: [Store(at(bins), nothing)]),
        [
            replace(block, name=bins.buffer.name, statement=Store(bins, block.statement.value, reduction)),
            *direct,
        ],
        footprint.sweep(block.name, lambda at: [Store(at(target), at(bins), reduction)]),
    )


def _reducers(draft: Draft, loop: Loop, depth: int, action: str) -> list[Block]:
    """The updates that all iterations make to the same elements, and that nothing in the loop looks at."""
    found, refusals = [], []
    for block in loop.blocks:
        target = block.target
        if block.reduction and target and not (loop.name in target.variables or target.is_gather):
            try:
                for conflict in conflicts([block], loop.blocks, target.buffer):
                    if conflict.first_access.writes and not conflict.is_reduction:
                        forbid(draft, precedes(draft, conflict, depth), action)
            except ScheduleError as error:
                refusals.append(error)
            else:
                found.append(block)
    if found:
        return found
    if refusals:
        raise refusals[0]
    advice = "Only a sum, product, maximum or minimum may be regrouped"
    advice += "; strict_fp keeps a kernel's accumulations in order." if draft.program.strict_fp else "."
    for conflict in carried(loop.blocks, depth):
        forbid(draft, conflict, f"{action}: it is not a reduction", advice)
    raise cannot(action, "it carries no reduction", advice)
