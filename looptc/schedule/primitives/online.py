"""Takes a row's maximum, and the sums that depend on it, in one pass over tiles: online softmax.

for i: m = max(m, x[i])           ->   for io:
for j: z += exp(x[j] - m)                  old = m; for ii: m = max(m, x[io, ii])
for k: y += exp(x[k] - m) / z * v[k]       a *= exp(old - m); b *= exp(old - m)
                                           for ji: a += exp(x[io, ji] - m)
                                           for ki: b += exp(x[io, ki] - m) * v[io, ki]
                                       z += a; y += b / z
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from looptc.graph.operations import neutral
from looptc.ir.loops import Block, Loop, Nest, loops_in, map_blocks, names_of, reached_by
from looptc.ir.statements import Element, Expression, Number, Store, applied, cast_to, choice
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import element_per_iteration
from looptc.schedule.legality.pinned import require_ordinary
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.legality.rescaling import Factors, Rescaling
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.schedule.primitives.restructure import split
from looptc.schedule.primitives.siblings import merge, move
from looptc.symbolic import polyhedra


def online(draft: Draft, names: Sequence[str], size: int) -> str:
    loops, action = [draft.loop(name) for name in names], f"take the loops {', '.join(names)} in one pass"
    require_ordinary(loops_in(loops), action)
    require_unmarked(loops_in(loops), action)
    maxima = [
        block
        for loop in loops
        for block in loop.blocks
        if block.reduction == "max" and block.target and loop.names.isdisjoint(block.target.variables)
    ]
    if len(maxima) != 1 or len({(loop.start, loop.extent) for loop in loops}) > 1:
        raise cannot(action, "they must have one range, and take one maximum over it")
    if draft.program.strict_fp:
        raise cannot(action, "strict_fp keeps the arithmetic as it is written")
    span, outer = draft.span(loops), draft.around(loops[0])
    found = Rescaling(draft, loops, action, maxima[0])
    found.follow(span, _scalar(draft, "shift", maxima[0].statement.value, outer))
    draft.change_blocks(found.changes)
    for tree in reversed(found.later):
        move(draft, tree.name, None, span[-1].name)
    tiles = merge(draft, [split(draft, name, size)[0] for name in names])
    _rescale(draft, tiles, found)
    return tiles


def _scalar(draft: Draft, stem: str, like: Expression, outer: Sequence[Loop]) -> Element:
    return element_per_iteration(draft, draft.block_names.fresh(stem), like.dtype, outer, [])


def _rescale(draft: Draft, tiles: str, found: Rescaling) -> None:
    """Sets the shift after each tile's maximum, and keeps the sums apart at that shift until the end."""
    *outer, loop = path = draft.path(tiles)
    top, shift, depth = found.subtracted, found.shift, len(path)
    assert top is not None and shift is not None
    reached = reached_by(loop.blocks, depth)

    def nest(
        store: Store, around: Sequence[Loop], inner: Sequence[Loop] = (), end: Block | None = None
    ) -> Nest:
        """Over the inner loops, it runs wherever `end` does."""
        axes = tuple(one.name for one in (*around, *inner))
        domain = polyhedra.extended(polyhedra.onto(reached, len(around)), len(axes))
        if end is not None:
            domain &= end.domain.insert_dims(polyhedra.SET, len(outer), len(around) - len(outer))
        name = draft.block_names.fresh(store.target.buffer.name)
        return draft.clone(inner, Block(name, axes, domain, store, found.maximum.where))

    old, decay = (_scalar(draft, stem, top, outer) for stem in ("previous", "decay"))
    # While all terms are -inf, their exponentials are zeros at any finite shift.
    is_empty = applied("equal", top, -np.inf)
    fall = applied("exp", applied("subtract", replace(old), replace(shift)))
    shifts = nest(Store(replace(shift), choice(is_empty, Number(top.dtype.type(0)), top)), path)
    shifts += nest(Store(decay, fall), path)
    starts: Nest = ()
    ends: Nest = ()
    body: Nest = ()
    changes: dict[Block, Block] = {}
    for tree in loop.body:
        assert isinstance(tree, Loop)
        for block in (block for block in tree.blocks if block.name in found.sums):
            target = block.target
            assert target is not None
            inner = [one for one in draft.around(block)[depth:] if one.name in target.variables]
            name = draft.block_names.fresh(f"{target.buffer.name}_scaled")
            own = element_per_iteration(draft, name, target.dtype, outer, inner)
            changes[block] = replace(block, statement=Store(replace(own), block.statement.value, "sum"))
            total = choice(
                is_empty, Number(own.dtype.type(np.nan)), _with(replace(own), found.sums[block.name])
            )
            name, axes = draft.block_names.fresh(block.name), names_of([*outer, *inner])
            end = block.outside(name, axes, Store(target, total, "sum"))
            starts += nest(Store(replace(own), Number(neutral("sum", own.dtype))), outer, inner, end)
            decayed = applied("multiply", replace(own), cast_to(replace(decay), own.dtype))
            body += nest(Store(replace(own), decayed), path, inner, end)
            ends += draft.clone(inner, end)
        trees = map_blocks([tree], lambda block: [changes.get(block, block)])
        is_maximum = any(block.name == found.maximum.name for block in tree.blocks)
        body += (*nest(Store(replace(old), top), path), *trees, *shifts) if is_maximum else trees
    draft.replace(tiles, [*starts, replace(loop, body=body), *ends])
    check_marks_near(draft, [draft.loop(tiles)])


def _with(value: Expression, factors: Factors) -> Expression:
    for name, factor in factors:
        value = applied(name, value, cast_to(factor, value.dtype))
    return value
