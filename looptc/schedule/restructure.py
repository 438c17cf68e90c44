"""Primitives that change the shape or the order of loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from looptc.errors import ScheduleError, explain
from looptc.ir.dependences import conflicts
from looptc.ir.loops import Block, Loop, Marks, Nest, Tree, blocks_in, map_blocks, wrap
from looptc.schedule.draft import Draft, refusal, require_factor
from looptc.schedule.marks import check_marks
from looptc.shapes.index import Index, ceiling_divide


def split(draft: Draft, name: str, factor: int) -> tuple[str, str]:
    require_factor(factor)
    loop = draft.loop(name)
    outer, inner = split_loops(draft, loop, factor)
    bounds = [Index.of(inner.name), factor - 1 - Index.of(inner.name)]
    body = map_blocks(loop.body, lambda block: [split_block(block, loop, outer, inner, bounds)])
    draft.replace(name, wrap([outer, inner], body))
    return outer.name, inner.name


def split_loops(draft: Draft, loop: Loop, factor: int) -> tuple[Loop, Loop]:
    """The two empty loops. Threads go with the outer one, and every other mark with the inner one."""
    outer, inner = (draft.loop_names.fresh(loop.name + suffix) for suffix in "oi")
    return (
        Loop(outer, ceiling_divide(loop.extent, factor), (), marks=Marks(parallel=loop.marks.parallel)),
        Loop(inner, Index.of(factor), (), marks=replace(loop.marks, parallel=False)),
    )


def split_block(block: Block, loop: Loop, outer: Loop, inner: Loop, bounds: Sequence[Index]) -> Block:
    depth = block.axes.index(loop.name)
    axes = (*block.axes[:depth], outer.name, inner.name, *block.axes[depth + 1 :])
    position = loop.start + Index.of(outer.name) * inner.extent + Index.of(inner.name)
    return block.over(axes, {loop.name: position}, bounds)


def fuse(draft: Draft, names: Sequence[str]) -> str:
    loops = _band(draft, names)
    if [loop.name for loop in loops] != list(names):
        raise ScheduleError(explain("the loops to fuse must be given from the outside in, with none between"))
    if any(loop.marks != Marks() for loop in loops):
        raise ScheduleError(explain("cannot fuse a marked loop", "Fuse first, and mark the result."))
    name = draft.loop_names.fresh("".join(names))
    values, step = {}, 1
    for loop in loops[:0:-1]:
        if not loop.extent.constant:
            raise ScheduleError(
                explain(f"cannot fuse loop `{loop.name}`: only the outermost may be symbolic")
            )
        values[loop.name] = loop.start + Index.of(name) // step % loop.extent
        step *= loop.extent.offset
    values[names[0]] = loops[0].start + Index.of(name) // step

    def move(block: Block) -> list[Block]:
        depth = block.axes.index(names[0])
        return [block.over((*block.axes[:depth], name, *block.axes[depth + len(names) :]), values)]

    draft.replace(names[0], [Loop(name, loops[0].extent * step, map_blocks(loops[-1].body, move))])
    return name


def reorder(draft: Draft, names: Sequence[str]) -> None:
    old = _band(draft, names)
    by_name, given = {loop.name: loop for loop in old}, iter(names)
    new = [by_name[next(given)] if loop.name in names else loop for loop in old]
    if new == old:
        return
    depth, blocks = len(draft.path(old[0].name)) - 1, old[0].blocks
    for conflict in conflicts(blocks, blocks):
        if conflict.is_reduction or not (conflict := conflict.within(depth)):
            continue
        for axis in range(depth, depth + len(old)):
            before, conflict = conflict.ordered(axis), conflict.tied(axis)
            for loop in new if before else ():
                if flipped := before.reversed(depth + old.index(loop)):
                    raise refusal(f"put the loops in the order {', '.join(names)}", flipped)
                before = before.tied(depth + old.index(loop))

    def move(block: Block) -> list[Block]:
        axes = (*block.axes[:depth], *(loop.name for loop in new), *block.axes[depth + len(new) :])
        return [block.over(axes, {})]

    draft.replace(old[0].name, wrap(new, map_blocks(old[-1].body, move)))
    for loop in new:
        check_marks(draft, loop.name)


def fission(draft: Draft, block_name: str, name: str) -> str:
    block, path = draft.block(block_name), draft.path(name)
    if name not in block.axes:
        raise ScheduleError(explain(f"block `{block_name}` is not inside loop `{name}`"))
    before, after = _cut(draft, (path[-1],), block)
    if not before:
        raise ScheduleError(explain(f"block `{block_name}` is already the first in loop `{name}`"))
    blocks = path[-1].blocks
    earlier, later = blocks[: blocks.index(block)], blocks[blocks.index(block) :]
    for conflict in conflicts(later, earlier):
        flipped = conflict.within(len(path) - 1)
        shared = [a for a, b in zip(conflict.first.axes, conflict.second.axes, strict=False) if a == b]
        for axis in range(len(path) - 1, len(shared)):
            if not conflict.is_reduction and flipped.ordered(axis):
                raise refusal(f"cut loop `{name}` before block `{block_name}`", flipped.ordered(axis))
            flipped = flipped.tied(axis)
    draft.replace(name, before + after)
    return after[0].name


def _cut(draft: Draft, trees: Nest, block: Block) -> tuple[Nest, Nest]:
    """What runs before the block, and the rest. A loop that is cut gets a new name for its second half."""
    position = next(k for k, tree in enumerate(trees) if block in blocks_in([tree]))
    tree: Tree = trees[position]
    if isinstance(tree, Block) or tree.blocks[0] is block:
        return trees[:position], trees[position:]
    before, after = _cut(draft, tree.body, block)
    second = draft.renamed(replace(tree, body=after))
    return (*trees[:position], replace(tree, body=before)), (second, *trees[position + 1 :])


def _band(draft: Draft, names: Sequence[str]) -> list[Loop]:
    """The perfectly nested loops from the outermost of the named ones to the innermost."""
    if not names or len(set(names)) < len(names):
        raise ScheduleError(explain("name each loop once, and at least one"))
    band = min((draft.path(name) for name in names), key=len)[-1].band
    found = [position for position, loop in enumerate(band) if loop.name in names]
    if len(found) < len(names):
        cause = f"the loops {', '.join(names)} are not nested directly in one another"
        raise ScheduleError(explain(cause, "`fission` moves the other statements out of the way."))
    return band[: found[-1] + 1]
