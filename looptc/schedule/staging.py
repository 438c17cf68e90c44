"""Primitives that give a block a dense local copy of what it reads or writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from looptc.errors import ScheduleError, explain
from looptc.ir import polyhedra
from looptc.ir.dependences import Conflict, conflicts
from looptc.ir.loops import Block, Loop, Nest, Tree, blocks_in, map_blocks
from looptc.ir.statements import Element, Expression, Number, Statement, Store, loads, rewrite
from looptc.operations import REDUCTIONS
from looptc.schedule.draft import Draft
from looptc.schedule.extents import element_per_iteration
from looptc.schedule.marks import check_marks_near
from looptc.schedule.order import precedes
from looptc.schedule.pinned import require_no_allocation, require_ordinary
from looptc.schedule.refusals import forbid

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
        block, axes = self.block, tuple(loop.name for loop in (*self.outer, *loops))
        domain = polyhedra.project(block.domain, block.axes, axes)
        return draft.clone(loops, Block(name, axes, domain, statement, block.where))

    def surround(self, draft: Draft, before: Nest, statement: Statement, after: Nest) -> None:
        new = replace(self.block, statement=statement)
        tree = map_blocks([self.tree], lambda block: [new if block is self.block else block])
        draft.replace_span((self.tree,), before + tree + after)
        check_marks_near(draft, before + after)


def _region(draft: Draft, block: Block, at: str | None, action: str) -> _Region:
    if at is not None and draft.loop(at).name not in block.axes:
        advice = f"Its loops are: {', '.join(block.axes) or 'none'}."
        raise ScheduleError(explain(f"block `{block.name}` is not inside loop `{at}`", advice))
    path, depth = draft.around(block), 0 if at is None else block.axes.index(at) + 1
    region = _Region(block, path[depth] if depth < len(path) else block, path[:depth], path[depth:])
    require_ordinary(region.inner, action)
    require_no_allocation([region.tree], action)
    return region


def _is_same(part: Expression, element: Element) -> bool:
    return (
        isinstance(part, Element) and part.buffer is element.buffer and part.subscripts == element.subscripts
    )


def cache_read(
    draft: Draft, block_name: str, array: str, at: str | None, layout: Sequence[str] | None
) -> str:
    block = draft.block(block_name)
    reads = [element for element in loads(block.statement) if element.buffer.name == array]
    if not reads:
        known = ", ".join(sorted({element.buffer.name for element in loads(block.statement)})) or "nothing"
        raise ScheduleError(explain(f"block `{block_name}` does not read {array!r}", f"It reads: {known}."))
    action = f"copy {array!r} for block `{block_name}` {'at the start' if at is None else f'in loop `{at}`'}"
    region = _region(draft, block, at, action)
    inner = {loop.name: loop for loop in region.inner}
    # Of several reads of one array, the one that the innermost loops walk over.
    source = max(reads, key=lambda read: [name in read.variables for name in (layout or inner)][::-1])
    if source.is_gather:
        raise ScheduleError(explain(f"cannot copy {array!r}: its subscripts are data", where=block.where))
    if any(read.guard != source.guard for read in reads if _is_same(read, source)):
        source = min((read for read in reads if _is_same(read, source)), key=lambda read: len(read.guard))

    def is_source(part: Expression) -> bool:
        return _is_same(part, source) and isinstance(part, Element) and set(source.guard) <= set(part.guard)

    used = source.variables.union(*(bound.variables for bound in source.guard))
    walked = [name for name in inner if name in used]
    if layout is not None and sorted(layout) != sorted(walked):
        raise ScheduleError(explain(f"`layout` must be an order of the loops {', '.join(walked)}"))
    for conflict in conflicts(blocks_in([region.tree]), [block], source.buffer):
        if not conflict.second_access.writes and is_source(conflict.second_access.element):
            advice = "The copy would be out of date; make it in a loop further in."
            forbid(draft, precedes(draft, conflict, len(region.outer)), action, advice)

    loops = [inner[name] for name in layout or walked]
    name = draft.block_names.fresh(f"{array}_packed")
    packed = element_per_iteration(draft, name, source.dtype, region.outer, loops)
    statement = rewrite(block.statement, lambda part: replace(packed) if is_source(part) else part)
    if isinstance(statement, Store) and block.target is not None:
        statement = replace(statement, target=block.target)
    region.surround(draft, region.copier(draft, name, loops, Store(packed, replace(source))), statement, ())
    return name


def cache_write(draft: Draft, block_name: str, at: str | None) -> str:
    block = draft.block(block_name)
    action = f"keep the results of block `{block_name}` {'apart' if at is None else f'inside loop `{at}`'}"
    store = block.statement
    if not isinstance(store, Store) or store.target.is_gather or store.target.guard:
        raise ScheduleError(explain(f"cannot {action}: it is not a plain store", where=block.where))
    region, target, reduction = _region(draft, block, at, action), store.target, store.reduction
    loops = [loop for loop in region.inner if loop.name in target.variables]
    _check_delayed(draft, region, target, loops, action)

    name = draft.block_names.fresh(f"{target.buffer.name}_local")
    local = element_per_iteration(draft, name, target.dtype, region.outer, loops)
    start: Expression | None = None
    if reduction is not None:
        start = Number(REDUCTIONS[reduction].identity(target.dtype))
        statement: Statement = Store(replace(local), store.value, reduction)
    else:
        if any(_is_same(read, target) for read in loads(store)):
            start = replace(target)
        statement = rewrite(store, lambda part: replace(local) if _is_same(part, target) else part)
    before: Nest = ()
    if start is not None:
        before = region.copier(draft, draft.block_names.fresh(f"{name}.init"), loops, Store(local, start))
    after = region.copier(draft, name, loops, Store(replace(target), replace(local), reduction))
    region.surround(draft, before, statement, after)
    return name


def _check_delayed(draft: Draft, region: _Region, target: Element, loops: list[Loop], action: str) -> None:
    """Nothing in the region may miss the block's writes, nor the block miss any, once they are kept apart."""
    block, depth, blocks = region.block, len(region.outer), blocks_in([region.tree])

    def is_local(owner: Block, element: Element, writes: bool) -> bool:
        return owner is block and (writes if block.reduction else _is_same(element, target))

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
