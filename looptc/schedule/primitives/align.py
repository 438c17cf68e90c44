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

from looptc.ir.loops import Block, Loop, Nest, bounds_of, loops_in, map_blocks, names_of, reached_by, wrap
from looptc.ir.statements import BufferPart, Define, IndexValue
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.privacy import is_private
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.primitives.cut import copied, require_copyable
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ONE, Index, ceiling_divide


def align(draft: Draft, name: str, array: str, factor: int) -> tuple[str, str, str, str]:
    *outer, loop = draft.path(name)
    action = f"align loop `{name}` to {array!r}"
    require_unmarked([loop], action)
    require_copyable(draft, loop, action)
    axes = names_of(outer)
    if factor < 2:
        raise cannot(action, "a group needs at least 2 iterations")
    if any(polyhedra.affine(end, axes) is None for end in (loop.start, loop.extent)):
        raise cannot(action, "its range is not affine")
    place = _first_place(loop, array, action)
    # A row's place is a product of variables, which isl cannot follow. It only learns the head's range.
    let = Loop(draft.loop_names.fresh("head"), ONE, (), kind="let")
    head = Index.of(let.name)
    possible = [head, factor - 1 - head]
    inside = [*axes, let.name]
    reached = polyhedra.extended(reached_by(loop.blocks, len(axes)), len(inside))
    definition = Block(
        draft.block_names.fresh(f"{let.name}.value"),
        tuple(inside),
        reached.intersect(polyhedra.where(possible, inside)),
        # Not as a remainder, so that the place cancels in the addresses.
        Define(IndexValue(ceiling_divide(place, factor) * factor - place)),
        loop.blocks[0].where,
    )

    def part(loops: Sequence[Loop], position: Index, bounds: Sequence[Index], source: Loop) -> Nest:
        def move(block: Block) -> list[Block]:
            known = [*possible, *bounds_of(loops), *bounds]
            return [
                block.over(
                    block.axes_with([source], [let, *loops]), {source.name: loop.start + position}, known
                )
            ]

        return wrap(loops, map_blocks(source.body, move))

    # As many groups as fit after any head, so that the main loops have plain bounds.
    count = (loop.extent - factor + 1) // factor
    extents = {"h": Index.of(factor - 1), "o": count, "i": Index.of(factor), "t": Index.of(2 * factor - 2)}
    parts = [Loop(draft.loop_names.part(name, key), size, ()) for key, size in extents.items()]
    early, group, lane, late = (Index.of(one.name) for one in parts)
    body = (
        definition,
        *part(parts[:1], early, [head - 1 - early], _apart(draft, loop)),
        *part(parts[1:3], head + group * factor + lane, [], loop),
        *part(parts[3:], head + count * factor + late, [count * factor + late], _apart(draft, loop)),
    )
    draft.replace(name, [let := replace(let, body=body)])
    check_marks_near(draft, [let])
    first, groups, lanes, last = names_of(parts)
    return first, groups, lanes, last


def _first_place(loop: Loop, array: str, action: str) -> Index:
    """How many elements into the array the loop starts its walk."""
    inner = set(names_of(loops_in(loop.body)))
    for element in (access.element for access in loop.accesses):
        is_plain = (
            element.buffer.name == array and not element.is_gather and inner.isdisjoint(element.variables)
        )
        if is_plain and element.address.slope(loop.name) == element.dtype.itemsize:
            return element.address.substitute({loop.name: loop.start}) // element.dtype.itemsize
    raise cannot(action, "it does not walk along neighbouring elements of that array")


def _apart(draft: Draft, loop: Loop) -> Loop:
    """A copy with its own temporaries, which each iteration can then still keep in registers."""
    private = (buffer for buffer in loop.buffers if is_private(draft, buffer, loop.name))
    own = {
        buffer: BufferPart(replace(buffer, name=draft.block_names.fresh(buffer.name.partition(".")[0])))
        for buffer in sorted(private, key=lambda buffer: buffer.name)
    }
    return copied(draft, replace(loop, body=map_blocks(loop.body, lambda block: [block.relocated(own)])))
