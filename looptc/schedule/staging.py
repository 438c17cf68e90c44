"""Primitives that add a buffer: packed copies of operands, and partial results of reductions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from looptc.errors import ScheduleError, explain
from looptc.ir import polyhedra
from looptc.ir.dependences import conflicts
from looptc.ir.loops import Block, Loop, Tree, map_blocks
from looptc.ir.statements import Buffer, Element, Number, Store, loads, rewrite
from looptc.operations import REDUCTIONS
from looptc.schedule.draft import Draft, refusal
from looptc.schedule.marks import is_reduction_over
from looptc.shapes.index import Index


def cache_read(
    draft: Draft, block_name: str, array: str, at: str | None, layout: Sequence[str] | None
) -> str:
    block = draft.block(block_name)
    reads = [element for element in loads(block.statement) if element.buffer.name == array]
    if not reads:
        known = ", ".join(sorted({element.buffer.name for element in loads(block.statement)}))
        raise ScheduleError(explain(f"block `{block_name}` does not read {array!r}", f"It reads: {known}."))
    if not block.axes or (at is not None and at not in block.axes[:-1]):
        raise ScheduleError(
            explain(f"`at` must be None or a loop around the innermost one of `{block_name}`")
        )
    path = draft.path(block.axes[-1])
    depth = 0 if at is None else block.axes.index(at) + 1
    inner = {loop.name: loop for loop in path[depth:]}
    # Of several reads of one array, the one that the innermost loops walk over.
    source = max(reads, key=lambda read: [name in read.variables for name in (layout or inner)][::-1])
    if source.is_gather or source.guard:
        raise ScheduleError(explain(f"cannot copy {array!r}: its subscripts are data, or are conditional"))
    walked = [name for name in inner if name in source.variables]
    if layout is not None and sorted(layout) != sorted(walked):
        raise ScheduleError(explain(f"`layout` must be an order of the loops {', '.join(walked)}"))
    for conflict in conflicts(path[depth].blocks, [block], source.buffer):
        if conflict := conflict.within(depth):
            raise refusal(f"copy {array!r} ahead of loop `{path[depth].name}`", conflict)

    loops = [*path[:depth], *(inner[name] for name in layout or walked)]
    name = draft.block_names.fresh(f"{array}_packed")
    packed = _element_per_iteration(name, source, loops)
    axes = tuple(loop.name for loop in loops)
    copy = Block(
        name, axes, polyhedra.project(block.domain, block.axes, axes), Store(packed, source), block.where
    )

    def is_source(part: object) -> bool:
        return (
            isinstance(part, Element)
            and part.buffer is source.buffer
            and part.subscripts == source.subscripts
        )

    statement = rewrite(block.statement, lambda part: replace(packed) if is_source(part) else part)
    if isinstance(statement, Store) and block.target is not None:
        statement = replace(statement, target=block.target)
    reader = map_blocks(
        [path[depth]], lambda other: [replace(block, statement=statement) if other is block else other]
    )
    draft.replace(path[depth].name, draft.clone(loops[depth:], copy) + reader)
    return name


def _element_per_iteration(name: str, like: Element, loops: Sequence[Loop]) -> Element:
    buffer = Buffer(name, like.dtype, tuple(loop.extent for loop in loops))
    return Element(buffer, tuple(Index.of(loop.name) - loop.start for loop in loops))


def rfactor(draft: Draft, name: str, at_once: bool) -> str:
    path = draft.path(name)
    loop = path[-1]
    reducers = [b for b in loop.blocks if b.reduction and b.target and name not in b.target.variables]
    if not reducers:
        raise ScheduleError(explain(f"loop `{name}` carries no reduction"))
    starts: list[Tree] = []
    merges: list[Tree] = []
    partials: dict[Block, Block] = {}
    for block in reducers:
        assert isinstance(block.statement, Store)
        target, reduction = block.statement.target, block.statement.reduction
        assert reduction is not None
        for conflict in conflicts([block], loop.blocks, target.buffer):
            if not is_reduction_over(name, conflict) and (conflict := conflict.within(len(path) - 1)):
                raise refusal(f"give loop `{name}` partial results", conflict)
        inner = [other for other in draft.path(block.axes[-1])[len(path) :] if other.name in target.variables]
        stem = f"{block.name.partition('.')[0].removesuffix('_part')}_part"
        partial = _element_per_iteration(draft.block_names.fresh(stem), target, [*path, *inner])
        axes = tuple(other.name for other in (*path, *inner))
        shape = Block(
            "", axes, polyhedra.project(block.domain, block.axes, axes), block.statement, block.where
        )
        start = Store(partial, Number(REDUCTIONS[reduction].identity(target.dtype)))
        start_name = draft.block_names.fresh(f"{partial.buffer.name}.init")
        starts += draft.clone(inner, replace(shape, name=start_name, statement=start))
        merge = replace(shape, name=block.name, statement=Store(target, replace(partial), reduction))
        merges += draft.clone(inner if at_once else [loop, *inner], merge)
        update = Store(replace(partial), block.statement.value, reduction)
        partials[block] = replace(block, name=partial.buffer.name, statement=update)
    body = (*starts, *map_blocks(loop.body, lambda block: [partials.get(block, block)]))
    draft.replace(
        name, [replace(loop, body=(*body, *merges))] if at_once else [replace(loop, body=body), *merges]
    )
    return partials[reducers[0]].name
