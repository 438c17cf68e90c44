"""Gives each iteration of a reduction's loop a partial result of its own.

for r: for k: s += x[r, k]   ->   for r: p[r] = 0; for k: p[r] += x[r, k]
                                  for r1: s += p[r1]
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from looptc.errors import ScheduleError
from looptc.graph.operations import neutral
from looptc.ir.analysis.dependences import carried, conflicts, runs_once
from looptc.ir.loops import Block, Loop, Nest, Tree, map_blocks, names_of, wrap
from looptc.ir.statements import DType, Element, Number, Store, cast_to
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import element_per_iteration
from looptc.schedule.legality.footprints import Footprint
from looptc.schedule.legality.order import precedes
from looptc.schedule.legality.pinned import require_no_allocation, require_ordinary
from looptc.schedule.legality.refusals import cannot, forbid
from looptc.schedule.legality.scatters import scatters_in
from looptc.schedule.primitives.marks import check_marks_near
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index, product


def rfactor(
    draft: Draft, name: str, at_once: bool, up_to: int | None = None, copies: int | None = None
) -> str:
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
            before, partials[block], after = _own_bins(
                draft, [*outer, loop], block, up_to, copies or 1, action
            )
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
    draft: Draft, outer: list[Loop], block: Block, up_to: int | None, copies: int, action: str
) -> tuple[Nest, list[Block], Nest]:
    """A scatter's partial results cover all that it could update. Gives their start, update and merge."""
    loop, reduction = outer[-1], block.reduction
    footprint = Footprint.of(draft, block, outer, loop.names - {loop.name}, action)
    target = footprint.target
    assert reduction is not None
    uses = (access for access in loop.accesses if access.element.buffer is target.buffer)
    if any(access.reduction != reduction for access in uses) or loop.exits:
        raise cannot(action, f"it uses `{target.buffer.name}` in other ways too")
    inside = [inner for inner in draft.around(block)[len(outer) :] if not runs_once(inner)]
    most = product(inner.extent for inner in inside).constant
    bins = footprint.table("part", bin_type(block, None if any(x.is_pinned for x in inside) else most))
    nothing = Number(neutral(reduction, bins.dtype))
    direct, sizes = [], [target.buffer.shape[k] for k in footprint.free]
    if up_to is not None and (symbolic := [size for size in sizes if size.constant is None]):
        room = (Index.of(up_to) if size in symbolic else size for size in sizes)
        bins = replace(bins, buffer=replace(bins.buffer, shape=(*bins.buffer.shape[: -len(sizes)], *room)))
        fits = polyhedra.where([up_to - size for size in symbolic], block.axes)
        rest = block.domain.subtract(fits)
        direct = [] if rest.is_empty() else [replace(block, domain=rest)]
        block = replace(block, domain=block.domain.intersect(fits))
        footprint = replace(footprint, block=block)
    update = Store(bins, cast_to(block.statement.value, bins.dtype), reduction)
    if copies > 1 and inside:
        starts, copy, merges = _copied_bins(footprint, update, Index.of(inside[-1].name) % copies, copies)
        update = replace(update, target=copy)
    else:
        starts = footprint.sweep(f"{bins.buffer.name}.init", lambda at: [Store(at(bins), nothing)])
        merges = footprint.sweep(
            block.name, lambda at: [Store(at(target), cast_to(at(bins), target.dtype), reduction)]
        )
    return starts, [replace(block, name=bins.buffer.name, statement=update), *direct], merges


def bin_type(block: Block, updates: int | None) -> DType:
    """Counts that are sure to fit take 32 bits, which is what a GPU's shared memory can add atomically."""
    term = block.statement.value
    assert block.target is not None
    dtype = block.target.dtype
    if block.reduction != "sum" or dtype.kind not in "iu" or dtype.itemsize <= 4 or updates is None:
        return dtype
    return (
        np.dtype(np.int32) if isinstance(term, Number) and abs(int(term.value)) * updates < 1 << 31 else dtype
    )


def _copied_bins(
    footprint: Footprint, update: Store, choice: Index, count: int
) -> tuple[Nest, Element, Nest]:
    """A bin's copies lie side by side. Gives their start, the one that the update takes, and their merge."""
    draft, bins, reduction = footprint.draft, update.target, update.reduction
    assert reduction is not None
    buffer = replace(bins.buffer, shape=(*bins.buffer.shape, Index.of(count)))
    nothing, total = Number(neutral(reduction, bins.dtype)), footprint.table("all", bins.dtype)

    def over_copies(loops: list[Loop], name: str, store: Callable[[Index], Store]) -> Nest:
        loop = Loop(draft.loop_names.fresh("copy"), Index.of(count), ())
        return wrap([loop], [footprint.block_in([*loops, loop], name, store(Index.of(loop.name)))])

    def copy_of(one: Element, number: Index) -> Element:
        return Element(buffer, (*one.subscripts, number))

    loops, at = footprint.loops()
    starts = wrap(
        loops, over_copies(loops, f"{buffer.name}.init", lambda k: Store(copy_of(at(bins), k), nothing))
    )
    loops, at = footprint.loops()
    target = footprint.target
    merges = [
        footprint.block_in(loops, f"{total.buffer.name}.init", Store(at(total), nothing)),
        *over_copies(
            loops,
            total.buffer.name,
            lambda k: Store(at(total), copy_of(at(bins), k), reduction),
        ),
        footprint.block_in(
            loops, footprint.block.name, Store(at(target), cast_to(at(total), target.dtype), reduction)
        ),
    ]
    return starts, copy_of(bins, choice), wrap(loops, merges)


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
