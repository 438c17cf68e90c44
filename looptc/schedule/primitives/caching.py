"""Primitives that give a block a dense local copy of what it reads or writes.

cache_read    for j: for k: f(a[k, j])   ->   for j: (for k1: t[k1] = a[k1, j]); (for k: f(t[k]))
cache_write   for j: for k: c[j] += x    ->   for j: t = 0; (for k: t += x); c[j] += t
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import gcd, prod

import islpy as isl

from looptc.errors import ScheduleError, explain
from looptc.graph.operations import neutral
from looptc.ir.analysis.dependences import Conflict, conflicts, is_exact
from looptc.ir.analysis.liveness import exposed_reads
from looptc.ir.loops import (
    Access,
    Block,
    Loop,
    Nest,
    Tree,
    blocks_in,
    box_of,
    loops_in,
    map_blocks,
    names_of,
    reached_by,
    wrap,
)
from looptc.ir.statements import (
    Buffer,
    BufferPart,
    Element,
    Expression,
    Number,
    Statement,
    Store,
    is_same_element,
    loads,
    rewrite,
)
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import bounds, covering, element_per_iteration
from looptc.schedule.legality.order import precedes
from looptc.schedule.legality.pinned import require_movable, require_no_allocation, require_ordinary
from looptc.schedule.legality.refusals import cannot, forbid
from looptc.schedule.legality.windows import windowed
from looptc.schedule.primitives.marks import check_marks_near
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ZERO, Index, ceiling_divide, product, total

SCOPES = (None, "local", "shared")


@dataclass(frozen=True)
class _Region:
    """The statement of `at`'s body that holds the block, with the block's loops outside and inside it."""

    block: Block
    tree: Tree
    outer: list[Loop]
    inner: list[Loop]

    def copier(self, draft: Draft, name: str, loops: Sequence[Loop], statement: Statement) -> Nest:
        """A new block that runs once for each value that the block gives to `loops`."""
        return draft.clone(loops, self.block.outside(name, names_of([*self.outer, *loops]), statement))

    def surround(self, draft: Draft, before: Nest, statement: Statement, after: Nest) -> None:
        new = replace(self.block, statement=statement)
        tree = map_blocks([self.tree], lambda block: [new if block is self.block else block])
        draft.replace_span((self.tree,), before + tree + after)
        check_marks_near(draft, before + after)


def _region(draft: Draft, block: Block, at: str | None, action: str) -> _Region:
    if at is not None:
        draft.require_inside(block, at)
    path, depth = draft.around(block), 0 if at is None else block.axes.index(at) + 1
    region = _Region(block, path[depth] if depth < len(path) else block, path[:depth], path[depth:])
    require_ordinary(region.inner, action)
    require_no_allocation([region.tree], action)
    return region


def cache_read(
    draft: Draft, block_name: str, array: str, at: str | None, layout: Sequence[str] | None, scope: str | None
) -> str:
    block = draft.block(block_name)
    reads = _reads_of(block, array)
    action = f"copy {array!r} for block `{block_name}` {'at the start' if at is None else f'in loop `{at}`'}"
    region = _region(draft, block, at, action)
    inner = {loop.name: loop for loop in region.inner}
    # Of several reads of one array, the one that the innermost loops walk over.
    source = max(reads, key=lambda read: _fit(read, list(layout or inner)))
    if source.is_gather:
        raise ScheduleError(explain(f"cannot copy {array!r}: its subscripts are data", where=block.where))
    nearby = [read for read in reads if _is_near(read, source)]
    is_stencil = layout is None and len({(read.subscripts, read.guard) for read in nearby}) > 1
    is_stencil &= all(is_exact(access) for access in block.accesses if access.element in nearby)
    copied = [r for r in nearby if is_stencil or (is_same_element(r, source) and r.guard == source.guard)]
    _check_fresh(draft, (region.tree,), [block], copied, len(region.outer), action)

    name = draft.block_names.fresh(f"{array}_packed")
    if is_stencil:
        copier, elements = _stage_window(draft, [region], name, copied, scope, is_box=False)
    else:
        copier, elements = _stage_by_loops(draft, region, name, copied, layout, scope)
    region.surround(draft, copier, _redirected(block, copied, elements), ())
    return name


def _reads_of(block: Block, array: str) -> list[Element]:
    reads = [element for element in loads(block.statement) if element.buffer.name == array]
    if not reads:
        known = ", ".join(sorted({element.buffer.name for element in loads(block.statement)})) or "nothing"
        raise ScheduleError(explain(f"block `{block.name}` does not read {array!r}", f"It reads: {known}."))
    return reads


def _fit(read: Element, loops: list[str]) -> list[bool]:
    """Whether each loop moves the read, from the inside out, and then whether the last walks along memory."""
    along = [read.address.slope(name) == read.dtype.itemsize for name in loops[-1:]]
    return [name in read.variables for name in reversed(loops)] + along


def _check_fresh(
    draft: Draft, span: Nest, blocks: list[Block], copied: list[Element], depth: int, action: str
) -> None:
    for conflict in conflicts(blocks_in(span), blocks, copied[0].buffer):
        if not conflict.second_access.writes and conflict.second_access.element in copied:
            advice = "The copy would be out of date; make it in a loop further in."
            forbid(draft, precedes(draft, conflict, depth), action, advice)


def _redirected(block: Block, reads: list[Element], copies: list[Element]) -> Statement:
    places: dict[Expression, Element] = dict(zip(reads, copies, strict=True))
    statement = rewrite(block.statement, lambda part: places.get(part, part))
    if isinstance(statement, Store) and block.target is not None:
        statement = replace(statement, target=block.target)
    return statement


def _is_near(read: Element, source: Element) -> bool:
    gaps = (at - other for at, other in zip(read.indices, source.indices, strict=False))
    return not read.is_gather and all(gap.constant is not None for gap in gaps)


def _stage_by_loops(
    draft: Draft,
    region: _Region,
    name: str,
    reads: list[Element],
    layout: Sequence[str] | None,
    scope: str | None,
) -> tuple[Nest, list[Element]]:
    """The block that copies equal reads in the order that the loops make them, and where each then is."""
    source, inner = reads[0], {loop.name: loop for loop in region.inner}
    used = source.variables.union(*(bound.variables for bound in source.guard))
    walked = [axis for axis in inner if axis in used]
    # Loops that the read ignores are skipped, so that one layout also serves where an extent is 1.
    layout = layout and [axis for axis in layout if axis in walked or axis not in inner]
    if layout is not None and sorted(layout) != sorted(walked):
        raise ScheduleError(explain(f"`layout` must be an order of the loops {', '.join(walked)}"))
    loops = [inner[axis] for axis in layout or walked]
    packed = element_per_iteration(draft, name, source.dtype, region.outer, loops, scope)
    return region.copier(draft, name, loops, Store(packed, replace(source))), [replace(packed)] * len(reads)


def _stage_window(
    draft: Draft, regions: list[_Region], name: str, reads: list[Element], scope: str | None, is_box: bool
) -> tuple[Nest, list[Element]]:
    """The block that copies a window once for all its reads, and where each then is."""
    source = reads[0].buffer
    if source.role == "growable":
        raise ScheduleError(explain(f"cannot copy {source.name!r}, whose size depends on data"))
    copy = Buffer(name, source.dtype, source.shape, scope=scope)
    accesses = [x for region in regions for x in region.block.accesses if x.element in reads and not x.writes]
    touched = _touched(accesses, len(regions[0].outer))
    copier = _window_copier(
        draft, regions[0], name, copy, source, _box_around(touched) if is_box else touched
    )
    return copier, [replace(read, buffer=copy) for read in reads]


def _touched(accesses: Sequence[Access], depth: int) -> isl.Map:
    """The elements, for each iteration of so many outer loops."""
    return reduce(
        isl.Map.union, (x.relation.project_out(polyhedra.IN, depth, len(x.axes) - depth) for x in accesses)
    )


def _window_copier(
    draft: Draft, region: _Region, name: str, target: Buffer, source: Buffer, window: isl.Map
) -> Nest:
    outer, domain = names_of(region.outer), window.wrap().flatten().compute_divs().coalesce()
    axes = [draft.loop_names.fresh("w") for _ in source.shape]
    at = tuple(map(Index.of, axes))
    store = Store(Element(target, at), Element(source, at))
    tree: Tree = Block(name, (*outer, *axes), domain, store, region.block.where)
    for axis, extent in zip(axes[::-1], source.shape[::-1], strict=True):
        loop = windowed(Loop(axis, extent, (tree,)), outer)[0]
        tree = _without(loop) if loop.extent == 1 else loop
    return (tree,)


def _stage_padded(
    draft: Draft, regions: list[_Region], name: str, reads: list[Element], scope: str | None, multiple: int
) -> tuple[Nest, list[Element]]:
    """As `_stage_window`, but every iteration fills a box of one size, so the reads need no guards."""
    source, outer = reads[0].buffer, regions[0].outer
    spans = [
        [bounds(at, region.inner) for at in read.indices]
        for region in regions
        for read in loads(region.block.statement)
        if read in reads
    ]
    box = [covering(draft.loop_names.fresh("w"), column) for column in zip(*spans, strict=True)]
    # A row is the last dimension that is not taken whole, with those after it.
    cut = max((k for k, x in enumerate(box) if (x.start, x.extent) != (ZERO, source.shape[k])), default=0)
    if source.role == "growable" or not box or any(loop.extent.constant is None for loop in box):
        raise ScheduleError(explain(f"cannot pad the copy of {source.name!r}, whose size is not constant"))
    step = multiple // gcd(multiple, prod(loop.extent.offset for loop in box[cut + 1 :]))
    start = box[cut].start // step * step
    lead = (box[cut].start - start).constant
    extent = ceiling_divide(box[cut].extent + (step - 1 if lead is None else lead), step) * step
    box[cut] = replace(box[cut], start=start, extent=extent)

    loops = [replace(loop, start=ZERO) for loop in box]
    packed = element_per_iteration(draft, name, source.dtype, outer, loops, scope)
    at = [loop.start + Index.of(loop.name) for loop in box]
    # One test for the whole row is the same for all the elements of a vector.
    along = total(index * product(source.shape[k + 1 :]) for k, index in enumerate(at) if k >= cut)
    limits = [*zip(at[:cut], source.shape, strict=False), (along, product(source.shape[cut:]))]
    guard = tuple(end for index, size in limits for end in (index, size - 1 - index))
    axes = names_of([*outer, *loops])
    reached = polyhedra.extended(reached_by([region.block for region in regions], len(outer)), len(axes))
    domain = reached.intersect(box_of(loops, axes))
    copier = Block(
        name, tuple(axes), domain, Store(packed, Element(source, tuple(at), guard)), regions[0].block.where
    )
    places = (tuple(at - loop.start for at, loop in zip(read.indices, box, strict=True)) for read in reads)
    return wrap(loops, [copier]), [Element(packed.buffer, packed.subscripts[: -len(box)] + x) for x in places]


def _box_around(window: isl.Map) -> isl.Map:
    """The window with its corners filled in, which takes fewer tests to copy."""
    count = window.dim(polyhedra.OUT)
    sides = (
        window.eliminate(polyhedra.OUT, 0, k).eliminate(polyhedra.OUT, k + 1, count - k - 1).coalesce()
        for k in range(count)
    )
    return reduce(isl.Map.intersect, sides) if count else window


def _without(loop: Loop) -> Tree:
    """What a loop of one iteration holds."""

    def lower(block: Block) -> list[Block]:
        return [block.over([axis for axis in block.axes if axis != loop.name], {loop.name: loop.start})]

    return map_blocks(loop.body, lower)[0]


def cache_for_all(
    draft: Draft,
    names: Sequence[str],
    array: str,
    at: str | None,
    scope: str | None,
    multiple: int | None = None,
) -> str:
    """One copy, before the first of the blocks, serves all their reads whose subscripts are affine."""
    blocks = sorted(map(draft.block, names), key=draft.program.blocks.index)
    action = f"copy {array!r} for blocks {', '.join(names)}"
    regions, copied = [_region(draft, block, at, action) for block in blocks], []
    for block in blocks:
        reads = _reads_of(block, array)
        exact = [a.element for a in block.accesses if not a.writes and a.element in reads and is_exact(a)]
        if not exact:
            raise cannot(action, "its subscripts are not affine", where=block.where)
        copied += exact
    span = draft.span([region.tree for region in regions])
    require_movable(span, action)
    _check_fresh(draft, span, blocks, copied, len(regions[0].outer), action)
    name = draft.block_names.fresh(f"{array}_packed")
    if multiple is None:
        copier, elements = _stage_window(draft, regions, name, copied, scope, is_box=True)
    else:
        copier, elements = _stage_padded(draft, regions, name, copied, scope, multiple)
    changes = {block: [replace(block, statement=_redirected(block, copied, elements))] for block in blocks}
    draft.replace_span(span, copier + map_blocks(span, lambda block: changes.get(block, [block])))
    check_marks_near(draft, copier)
    return name


def cache_write(draft: Draft, block_name: str, at: str | None, scope: str | None) -> str:
    block = draft.block(block_name)
    action = f"keep the results of block `{block_name}` {'apart' if at is None else f'inside loop `{at}`'}"
    store = block.statement
    if not isinstance(store, Store) or store.target.is_gather or store.target.guard:
        raise cannot(action, "it is not a plain store", where=block.where)
    region, target, reduction = _region(draft, block, at, action), store.target, store.reduction
    if is_recurrence(block) and any(loop.name in target.variables for loop in region.inner):
        return _cache_recurrence(draft, region, target.buffer, scope, action)
    loops = [loop for loop in region.inner if loop.name in target.variables]
    _check_delayed(draft, region, target, loops, action)

    name = draft.block_names.fresh(f"{target.buffer.name}_local")
    local = element_per_iteration(draft, name, target.dtype, region.outer, loops, scope)
    start: Expression | None = None
    if reduction is not None:
        start = Number(neutral(reduction, target.dtype))
        statement: Statement = Store(replace(local), store.value, reduction)
    else:
        if any(is_same_element(read, target) for read in loads(store)):
            start = replace(target)
        statement = rewrite(store, lambda part: replace(local) if is_same_element(part, target) else part)
    before: Nest = ()
    if start is not None:
        before = region.copier(draft, draft.block_names.fresh(f"{name}.init"), loops, Store(local, start))
    after = region.copier(draft, name, loops, Store(replace(target), replace(local), reduction))
    region.surround(draft, before, statement, after)
    return name


def is_recurrence(block: Block) -> bool:
    """Whether it reads neighbours of the element that it stores, as `y[j] = y[j - 1] + x[j]` does."""
    target = block.target
    if target is None:
        return False
    reads = [read for read in loads(block.statement) if read.buffer is target.buffer]
    return all(_is_near(read, target) for read in reads) and not all(
        is_same_element(x, target) for x in reads
    )


def _cache_recurrence(draft: Draft, region: _Region, array: Buffer, scope: str | None, action: str) -> str:
    """All of the region works on one copy of its part of the array."""
    depth, users = len(region.outer), [x for x in blocks_in([region.tree]) if array in x.buffers]
    require_ordinary(loops_in([region.tree]), action)
    accesses = [access for block in users for access in block.accesses if access.element.buffer is array]
    if array.role == "growable" or not all(map(is_exact, accesses)):
        raise cannot(action, "its subscripts are not affine", where=region.block.where)
    name = draft.block_names.fresh(f"{array.name}_local")
    copy, before = Buffer(name, array.dtype, array.shape, scope=scope), tuple[Tree, ...]()
    if not (reads := exposed_reads(array, [region.tree], depth)).is_empty():
        before = _window_copier(draft, region, draft.block_names.fresh(f"{name}.init"), copy, array, reads)
    after = _window_copier(
        draft, region, name, array, copy, _touched([x for x in accesses if x.writes], depth)
    )
    inside = map_blocks([region.tree], lambda block: [block.relocated({array: BufferPart(copy)})])
    draft.replace_span((region.tree,), before + inside + after)
    check_marks_near(draft, before + inside + after)
    return name


def _check_delayed(draft: Draft, region: _Region, target: Element, loops: list[Loop], action: str) -> None:
    """Nothing in the region may miss the block's writes, nor the block miss any, once they are kept apart."""
    block, depth, blocks = region.block, len(region.outer), blocks_in([region.tree])

    def is_local(owner: Block, element: Element, writes: bool) -> bool:
        return owner is block and (writes if block.reduction else is_same_element(element, target))

    for conflict in conflicts(blocks, blocks, target.buffer):
        first, second = conflict.first_access, conflict.second_access
        first_moves = is_local(conflict.first, first.element, first.writes)
        second_moves = is_local(conflict.second, second.element, second.writes)
        if conflict.is_reduction or not first.writes:
            continue
        if first_moves and second_moves:
            for apart in _in_other_slots(precedes(draft, conflict, depth), loops):
                forbid(draft, apart, action)
        elif first_moves or (second_moves and not second.writes):
            forbid(draft, precedes(draft, conflict, depth), action, "Choose a loop further in.")


def _in_other_slots(conflict: Conflict, loops: Sequence[Loop]) -> list[Conflict]:
    axes = [conflict.first.axes.index(loop.name) for loop in loops]
    return [part for axis in axes for part in (conflict.ordered(axis), conflict.reversed(axis))]
