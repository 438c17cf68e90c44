"""Splits a loop into a head, groups that start at aligned places of an array, and a tail.

for j in range(n): f(x[i, j])   ->   head = -(i * n) % 4
                                     for jh in range(head): f(x[i, jh])
                                     for jo in range((n - 3) // 4):
                                         for ji in range(4): f(x[i, head + 4 * jo + ji])
                                     for jt in what is left, 6 at most: f(x[i, ...])
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

import islpy as isl

from looptc.ir.analysis.liveness import is_self_contained
from looptc.ir.loops import (
    Block,
    Loop,
    Nest,
    blocks_in,
    bounds_of,
    loops_in,
    map_blocks,
    names_of,
    reached_by,
    wrap,
)
from looptc.ir.statements import Buffer, BufferPart, Define, IndexValue
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.pinned import require_movable
from looptc.schedule.legality.privacy import is_private
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.primitives.cut import copied, require_copyable
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ONE, ZERO, Index, ceiling_divide, maximum
from looptc.symbolic.polyhedra import IN, OUT

T = TypeVar("T")
# The loops over the head, the groups, one group and the tail.
Aligned: TypeAlias = tuple[str, str, str, str]


def align(draft: Draft, names: Sequence[str], array: str, factor: int) -> list[Aligned]:
    """Sibling loops are all cut at the same places, and so are the rows that they pass to each other."""
    loops = [draft.loop(name) for name in names]
    action = f"align {', '.join(f'loop `{name}`' for name in names)} to {array!r}"
    first, span, axes = loops[0], draft.span(loops), names_of(draft.around(loops[0]))
    require_unmarked(loops, action)
    require_movable(span, action)
    for loop in loops:
        require_copyable(draft, loop, action)
    if factor < 2:
        raise cannot(action, "a group needs at least 2 iterations")
    if any(polyhedra.affine(end, axes) is None for end in (first.start, first.extent)):
        raise cannot(action, "its range is not affine")
    if any((loop.start, loop.extent) != (first.start, first.extent) for loop in loops):
        raise cannot(action, "their ranges differ")
    place = _first_place(loops, array, factor, action)
    # A row's place is a product of variables, which isl cannot follow. It only learns the head's range.
    let = Loop(draft.loop_names.fresh("head"), ONE, (), kind="let")
    head, inside = Index.of(let.name), [*axes, let.name]
    possible = [head, factor - 1 - head]
    reached = polyhedra.extended(reached_by(blocks_in(span), len(axes)), len(inside))
    definition = Block(
        draft.block_names.fresh(f"{let.name}.value"),
        tuple(inside),
        reached.intersect(polyhedra.where(possible, inside)),
        # Not as a remainder, so that the place cancels in the addresses.
        Define(IndexValue(ceiling_divide(place, factor) * factor - place)),
        first.blocks[0].where,
    )
    # As many groups as fit after any head, so that the main loops have plain bounds.
    count, most = ((length - factor + 1) // factor for length in (_length(loops, axes), first.extent))
    extents = {"h": Index.of(factor - 1), "o": most, "i": Index.of(factor), "t": Index.of(2 * factor - 2)}
    passed = _passed_rows(draft, loops, span, len(axes))
    sizes = extents["h"], most * factor, extents["t"]
    pieces = [{row: _piece(draft, row, axis, size) for row, axis in passed.items()} for size in sizes]

    def part(source: Loop, new: Sequence[Loop], piece: int, start: Index, slot: Index, bound: Index) -> Nest:
        places = {
            row: BufferPart(buffer, partial(_with_subscript, passed[row], slot))
            for row, buffer in pieces[piece].items()
        }

        def move(block: Block) -> list[Block]:
            position, known = {source.name: first.start + start + slot}, [*possible, *bounds_of(new), bound]
            return [block.over(block.axes_with([source], [let, *new]), position, known).relocated(places)]

        return wrap(new, map_blocks(source.body, move))

    def kept(block: Block) -> list[Block]:
        return [block.over([*inside, *block.axes[len(axes) :]], {}, possible)]

    body: Nest = (definition,)
    made: dict[str, Aligned] = {}
    for tree in span:
        if not isinstance(tree, Loop) or tree not in loops:
            body += map_blocks([tree], kept)
            continue
        h, o, i, t = (Loop(draft.loop_names.part(tree.name, key), size, ()) for key, size in extents.items())
        early, group, lane, late = (Index.of(one.name) for one in (h, o, i, t))
        body += part(_apart(draft, tree), [h], 0, ZERO, early, head - 1 - early)
        body += part(tree, [o, i], 1, head, group * factor + lane, count - 1 - group)
        body += part(_apart(draft, tree), [t], 2, head + count * factor, late, count * factor + late)
        made[tree.name] = h.name, o.name, i.name, t.name
    draft.replace_span(span, [let := replace(let, body=body)])
    check_marks_near(draft, [let])
    return [made[name] for name in names]


def _length(loops: Sequence[Loop], axes: Sequence[str]) -> Index:
    """How far the blocks go, which may be short of the loops' extent."""
    points = reached_by([block for loop in loops for block in loop.blocks], len(axes) + 1)
    ends = polyhedra.formulas(isl.Map.from_range(points).move_dims(IN, 0, OUT, 0, len(axes)).lexmax(), axes)
    return ends[0][0] + 1 - loops[0].start if len(ends) == 1 else loops[0].extent


def _first_place(loops: Sequence[Loop], array: str, factor: int, action: str) -> Index:
    """How many elements into the array a loop starts its walk. Inner loops may move that by whole groups."""
    for loop in loops:
        inner = dict.fromkeys(names_of(loops_in(loop.body)), ZERO)
        for element in (access.element for access in loop.accesses):
            is_plain = element.buffer.name == array and not element.is_gather
            if is_plain and element.address.slope(loop.name) == element.dtype.itemsize:
                place = element.address.substitute({loop.name: loop.start}) // element.dtype.itemsize
                if (place - place.substitute(inner)) % factor == 0:
                    return place.substitute(inner)
    raise cannot(action, "it does not walk along neighbouring elements of that array")


def _passed_rows(draft: Draft, loops: Sequence[Loop], span: Nest, depth: int) -> dict[Buffer, int]:
    """The temporaries in which an iteration leaves a value only for the same one of a later loop.

    Each has the dimension that the loops walk along.
    """
    found, blocks = {}, set(blocks_in(loops))
    for buffer in dict.fromkeys(block.result for loop in loops for block in loop.blocks if block.result):
        uses = [(x.name, a.element) for x in loops for a in x.accesses if a.element.buffer is buffer]
        along = [k for k in range(len(buffer.shape)) if all(e.subscripts[k] == Index.of(x) for x, e in uses)]
        is_own = buffer.role == "temporary" and not buffer.strides and blocks.issuperset(draft.users(buffer))
        if along and is_own and len(dict(uses)) > 1 and is_self_contained(buffer, span, depth):
            found[buffer] = along[0]
    return found


def _piece(draft: Draft, row: Buffer, axis: int, size: Index) -> Buffer:
    name = draft.block_names.fresh(row.name.partition(".")[0])
    return replace(row, name=name, shape=_with_subscript(axis, maximum(size, 0), row.shape))


def _with_subscript(axis: int, new: Index, old: tuple[T, ...]) -> tuple[T | Index, ...]:
    return (*old[:axis], new, *old[axis + 1 :])


def _apart(draft: Draft, loop: Loop) -> Loop:
    """A copy with its own temporaries, which each iteration can then still keep in registers."""
    private = (buffer for buffer in loop.buffers if is_private(draft, buffer, loop.name))
    return copied(draft, loop, sorted(private, key=lambda buffer: buffer.name))
