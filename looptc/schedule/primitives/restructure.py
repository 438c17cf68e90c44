"""Primitives that change the shape or the order of nested loops.

split     for i: f(i)             ->   for io: for ii in range(8): f(8 * io + ii)
fuse      for i: for j: f(i, j)   ->   for ij: f(ij // 8, ij % 8)
reorder   for i: for j            ->   for j: for i
tile      for i: for j            ->   for io: for jo: for ii: for ji
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from looptc.errors import ScheduleError, explain
from looptc.ir.analysis.dependences import conflicts
from looptc.ir.loops import Block, Loop, Marks, bounds_of, map_blocks, wrap
from looptc.ir.statements import Buffer, BufferPart, Store, map_indices
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import has_fixed_range, trips
from looptc.schedule.legality.order import check_order
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.refusals import forbid
from looptc.schedule.primitives.marks import check_marks, check_marks_near, require_unmarked
from looptc.schedule.primitives.siblings import isolate
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ONE, ZERO, Index, ceiling_divide
from looptc.symbolic.ranges import Ranges

_SKEW_ADVICE = "Skewing the inner loop by the outer one, far enough, makes such a dependence point forwards."


def split(draft: Draft, name: str, factor: int) -> tuple[str, str]:
    loop = draft.loop(name)
    require_ordinary([loop], f"split loop `{name}`")
    outer, inner = split_loops(draft, loop, factor)
    body = map_blocks(
        loop.body,
        lambda block: [_within_strips(split_block(block, loop, outer, inner, bounds_of([inner])), [inner])],
    )
    draft.replace(name, wrap([outer, inner], body))
    if inner.marks.unrolled or inner.marks.tensorized:
        check_marks(draft, inner.name)
    return outer.name, inner.name


def split_loops(draft: Draft, loop: Loop, factor: int) -> tuple[Loop, Loop]:
    """The two empty loops. Threads go with the outer one, and every other mark with the inner one."""
    outer, inner = (draft.loop_names.part(loop.name, suffix) for suffix in "oi")
    lead = loop.start - _origin(loop)
    extent = ceiling_divide(lead + loop.extent, factor) - lead // factor
    return (
        Loop(
            outer,
            extent,
            (),
            lead // factor,
            Marks(loop.marks.parallel, bound=loop.marks.bound, chained=loop.marks.chained),
        ),
        Loop(
            inner, Index.of(factor), (), marks=replace(loop.marks, parallel=False, bound=None, chained=False)
        ),
    )


def _origin(loop: Loop) -> Index:
    """Where strips are counted from: the loop's start, unless isl could not follow that."""
    return ZERO if any(loop.start.compounds()) or any(len(m) > 1 for m in loop.start.terms) else loop.start


def _position(loop: Loop, outer: Loop, inner: Loop) -> Index:
    return _origin(loop) + Index.of(outer.name) * inner.extent + Index.of(inner.name)


def split_block(block: Block, loop: Loop, outer: Loop, inner: Loop, bounds: Sequence[Index]) -> Block:
    return block.over(
        block.axes_with([loop], [outer, inner]), {loop.name: _position(loop, outer, inner)}, bounds
    )


def _within_strips(block: Block, inners: Sequence[Loop]) -> Block:
    """Works out each quotient and remainder that a split has made plain, as in `b[j // 32, j % 32]`."""
    if not any(index.compounds() for access in block.accesses for index in access.element.indices):
        return block
    ranges = Ranges({inner.name: inner.extent for inner in inners})
    return replace(block, statement=map_indices(block.statement, ranges.simplify))


def tile(draft: Draft, names: Sequence[str], sizes: Sequence[int]) -> tuple[str, ...]:
    if len(names) != len(sizes):
        raise ScheduleError(explain(f"`tile` has {len(names)} loops but {len(sizes)} sizes"))
    action = f"tile the loops {', '.join(names)}"
    old = _movable_band(draft, _chain(draft, names), action)
    depth, by_name = len(draft.around(old[0])), {loop.name: loop for loop in old}
    halves = {name: split_loops(draft, by_name[name], size) for name, size in zip(names, sizes, strict=True)}
    outers, inners = ([half[k] for half in halves.values()] for k in (0, 1))
    new = [*outers, *(loop for loop in old if loop.name not in halves), *inners]
    values = {name: _position(by_name[name], *half) for name, half in halves.items()}
    bounds = bounds_of(inners)
    moves = {}

    def move(block: Block) -> list[Block]:
        axes = block.axes_with(old, new)
        back = polyhedra.relation([values.get(axis, Index.of(axis)) for axis in block.axes], axes)
        moves[block.name] = back.intersect_domain(polyhedra.where(bounds, axes)).reverse()
        return [_within_strips(block.over(axes, values, bounds), inners)]

    tiled = wrap(new, map_blocks(old[-1].body, move))
    if not _points_forwards(old[0].blocks, depth, len(old)):
        check_order(draft, (old[0],), tiled, action, moves, _SKEW_ADVICE)
    draft.replace(old[0].name, tiled)
    check_marks_near(draft, tiled)
    return tuple(loop.name for loop in (*outers, *inners))


def _points_forwards(blocks: Sequence[Block], depth: int, count: int) -> bool:
    """Whether no dependence goes back along any loop of a band. Then any tiles will do, which is quicker."""
    for conflict in conflicts(blocks, blocks):
        if not conflict.is_reduction and (conflict := conflict.within(depth)):
            for axis in range(depth, depth + count - 1):
                before, conflict = conflict.ordered(axis), conflict.tied(axis)
                if any(before.reversed(later) for later in range(axis + 1, depth + count)):
                    return False
    return True


def fuse(draft: Draft, names: Sequence[str]) -> str:
    loops, action = _chain(draft, names), f"fuse the loops {', '.join(names)}"
    if [loop.name for loop in loops] != list(names):
        raise ScheduleError(explain("the loops to fuse must be given from the outside in, with none between"))
    require_ordinary(loops, action)
    require_unmarked(loops, action)
    if any(len(loop.body) > 1 for loop in loops[:-1]):
        loops = _movable_band(draft, loops, action)
    name = draft.loop_names.fused(names)
    values, step = {}, ONE
    for loop in loops[:0:-1]:
        values[loop.name] = loop.start + Index.of(name) // step % trips(draft, loop)
        step *= trips(draft, loop)
    values[names[0]] = loops[0].start + Index.of(name) // step
    depth, extent = len(draft.around(loops[0])), trips(draft, loops[0]) * step

    def move(block: Block) -> list[Block]:
        axes = (*block.axes[:depth], name, *block.axes[depth + len(names) :])
        if step != 0 and polyhedra.is_affine(values.values(), axes):
            moved = block.over(axes, values)
            return [replace(moved, statement=map_indices(moved.statement, Index.recombined))]
        return [_fuse_box(block, loops, axes, values, extent)]

    fused = Loop(name, extent, map_blocks(loops[-1].body, move))
    draft.replace(names[0], [fused])
    for buffer in dict.fromkeys(block.result for block in fused.blocks if block.result):
        if step.constant and has_fixed_range(fused, draft.path(name)) and draft.is_local(buffer, name):
            _subscript_by_fused(draft, buffer, fused, list(values.values()))
    if any(loop.marks.lanes > 1 for loop in draft.around(fused)) or step.constant is None:
        check_marks_near(draft, [draft.loop(name)])
    return name


def _subscript_by_fused(draft: Draft, buffer: Buffer, fused: Loop, values: list[Index]) -> None:
    """`t[k, ij // 8, ij % 8]` becomes `t[ij, k]`, which storage folding can shrink to a tile of `ij`."""
    users = [block for block in fused.blocks if buffer in block.buffers]
    if buffer.strides or not all(isinstance(block.statement, Store) for block in users):
        return
    used = [a.element.subscripts for block in users for a in block.accesses if a.element.buffer is buffer]
    own = {
        k: used[0][k] for k in range(len(buffer.shape)) if any(all(x[k] == v for x in used) for v in values)
    }
    if set(own.values()) != {value for value in values if value.variables}:
        return
    rest = [k for k in range(len(buffer.shape)) if k not in own]
    joined = replace(buffer, shape=(fused.extent, *(buffer.shape[k] for k in rest)))
    draft.replace_buffer(
        buffer, BufferPart(joined, lambda at: (Index.of(fused.name), *(at[k] for k in rest)))
    )


def _fuse_box(
    block: Block, loops: Sequence[Loop], axes: Sequence[str], values: dict[str, Index], extent: Index
) -> Block:
    """isl cannot divide by a symbol, which it need not do if the block runs in all the loops' iterations."""
    depth = block.axes.index(loops[0].name)
    ends = bounds_of(loops)
    rest = block.domain.gist(polyhedra.where(ends, block.axes)).eliminate(polyhedra.SET, depth, len(loops))
    is_box = rest.intersect(polyhedra.where(ends, block.axes)).is_equal(block.domain)
    if not (is_box and polyhedra.is_affine([*ends, extent], block.axes)):
        cause = (
            f"cannot fuse loops of symbolic extent unless block `{block.name}` runs in all their iterations"
        )
        advice = "Nested parallel loops are shared among threads as one, without `fuse`."
        raise ScheduleError(explain(cause, advice, block.where))
    position = Index.of(axes[depth])
    domain = rest.project_out(polyhedra.SET, depth + 1, len(loops) - 1)
    domain = domain.intersect(polyhedra.where([position, extent - 1 - position], axes))
    return block.moved(axes, domain, values)


def reorder(draft: Draft, names: Sequence[str]) -> None:
    chain, given = _chain(draft, names), iter(names)
    order = [next(given) if loop.name in names else loop.name for loop in chain]
    changed = [k for k, loop in enumerate(chain) if loop.name != order[k]]
    if not changed:
        return
    action = f"put the loops in the order {', '.join(names)}"
    old = _movable_band(draft, chain[changed[0] : changed[-1] + 1], action)
    new = sorted(old, key=lambda loop: order.index(loop.name))
    depth, blocks = len(draft.around(old[0])), old[0].blocks
    for conflict in conflicts(blocks, blocks):
        if conflict.is_reduction or not (conflict := conflict.within(depth)):
            continue
        for axis in range(depth, depth + len(old)):
            before, conflict = conflict.ordered(axis), conflict.tied(axis)
            for loop in new if before else ():
                forbid(draft, before.reversed(depth + old.index(loop)), action, _SKEW_ADVICE)
                before = before.tied(depth + old.index(loop))
    reordered = wrap(new, map_blocks(old[-1].body, lambda block: [block.over(block.axes_with(old, new), {})]))
    draft.replace(old[0].name, reordered)
    check_marks_near(draft, reordered)


def _chain(draft: Draft, names: Sequence[str]) -> list[Loop]:
    """The loops from the outermost of the named ones to the innermost."""
    paths = sorted((draft.path(name) for name in names), key=len)
    for outer, inner in pairwise(paths):
        if outer[-1] not in inner:
            cause = f"neither of the loops `{outer[-1].name}` and `{inner[-1].name}` is inside the other"
            raise ScheduleError(explain(cause, "`loops(block)` lists the loops around one block."))
    return paths[-1][len(paths[0]) - 1 :]


def _movable_band(draft: Draft, chain: Sequence[Loop], action: str) -> list[Loop]:
    require_ordinary(chain, action)
    require_movable(chain[:1], action)
    return isolate(draft, chain, action)
