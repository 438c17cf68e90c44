"""Pads a ragged tile of a reduction to a full one, so that its inner loops need no tests.

for i in range(min(8, n)): p[i] = x[i]   ->   for i in range(8): p[i] = where(i < n, x[i], 0)
for i in range(min(8, n)): t[i] += p[i]       for i in range(8): t[i] += p[i]
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import islpy as isl

from looptc.errors import ScheduleError
from looptc.ir.analysis.dependences import conflicts, is_exact, shared_depth
from looptc.ir.loops import Access, Block, Loop, box_of
from looptc.ir.statements import (
    Buffer,
    BufferPart,
    Element,
    Holds,
    Number,
    Store,
    choice,
    factors_of,
    loads,
    map_elements,
)
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import bounds
from looptc.schedule.legality.pinned import require_ordinary
from looptc.schedule.legality.privacy import own_copies, private_loops, reusing_loops
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.symbolic import polyhedra
from looptc.symbolic.index import maximum
from looptc.symbolic.polyhedra import PARAMETER, SET

_ADVICE = "`cache_read` its operands and `cache_write` its results first."


def pad(draft: Draft, name: str, loop_names: Sequence[str]) -> None:
    block, action = draft.block(name), f"pad block `{name}`"
    around = {loop.name: loop for loop in draft.around(block)}
    if not set(loop_names) <= set(around):
        raise cannot(action, f"its loops are {', '.join(around) or 'none'}")
    loops = [around[loop] for loop in loop_names]
    require_ordinary(loops, action)
    require_unmarked(loops, action)
    if not block.reduction or not all(is_exact(a) and not a.element.guard for a in block.accesses):
        raise cannot(action, "it is not a reduction with plain subscripts")
    domain = block.domain
    for loop in loops:
        domain = domain.eliminate(SET, block.axes.index(loop.name), 1)
    domain = _in_one_piece(domain.intersect(box_of(loops, block.axes)))
    if domain.is_subset(block.domain):
        return
    for buffer in block.buffers:
        _keep_apart(draft, buffer)
    for access in draft.block(name).accesses:
        _make_room(draft, access.element, list(around.values()), set(loop_names))
    block = draft.block(name)
    padded, extra = (replace(block, domain=part) for part in (domain, domain.subtract(block.domain)))
    changes = {block: padded}
    # The further iterations that update a result which is not padding itself.
    result = extra.accesses[-1]
    others = [user for user in draft.users(result.element.buffer) if user is not block]
    visible = _elements([block.accesses[-1], *(a for user in others for a in user.accesses)], result.element)
    terms = result.relation.intersect_range(visible).domain()
    if not (terms.is_empty() or factors_of(block.statement)):
        raise cannot(action, "only a sum of products takes further terms, which are zeros", where=block.where)
    for buffer in padded.buffers:
        first = _filler(draft, buffer, block, action, terms.is_empty())
        filled = _elements(first.accesses[-1:], first.accesses[-1].element)
        for read in (a for a in extra.accesses[:-1] if a.element.buffer is buffer):
            if buffer is result.element.buffer or not terms.apply(read.relation).is_disjoint(filled):
                raise cannot(action, "a further term would not be zero")
        changes |= _filled(draft, first, block, padded, action)
    draft.change_blocks({old: [new] for old, new in changes.items()})
    for changed in changes.values():
        check_marks_near(draft, [changed])


def _filled(draft: Draft, writer: Block, block: Block, padded: Block, action: str) -> dict[Block, Block]:
    """The changes after which the writer puts zeros wherever the block's further iterations read."""
    write, extra = writer.accesses[-1], replace(block, domain=padded.domain.subtract(block.domain))
    name = write.element.buffer.name
    if (longer := _extended(draft, writer, _elements(extra.accesses, write.element))) is None:
        raise cannot(action, f"`{name}` has no room for it", _ADVICE)
    if not _comes_first(draft, writer, longer, block, padded):
        raise cannot(action, f"`{name}` is not filled before its loops")
    if longer is not writer and (source := _copied_from(draft, writer)):
        # A copy of a copy needs no test, if the first one has the zeros.
        plain = replace(writer, domain=longer.domain)
        further = replace(writer, domain=longer.domain.subtract(writer.domain))
        filled = source.accesses[-1]
        if _elements(further.accesses, filled.element).is_disjoint(filled.relation.range()):
            with suppress(ScheduleError):
                return {writer: plain} | _filled(draft, source, writer, plain, action)
    return {writer: longer}


def _copied_from(draft: Draft, writer: Block) -> Block | None:
    """The block that fills a temporary of which the writer is a plain copy, and the only other user."""
    read = writer.statement.value
    if not isinstance(read, Element) or read.guard or read.buffer.role != "temporary":
        return None
    source, *others = draft.users(read.buffer)
    is_plain = others == [writer] and source.result is read.buffer and not source.reduction
    return source if is_plain and all(map(is_exact, writer.accesses)) else None


def _in_one_piece(points: isl.Set) -> isl.Set:
    """`coalesce` joins only two pieces at a time, and each that it leaves gets loops of its own."""
    hull = isl.Set.from_basic_set(points.simple_hull())
    return hull if hull.is_subset(points) else points.coalesce()


def _keep_apart(draft: Draft, buffer: Buffer) -> None:
    """A temporary that outer loops merely reuse gets a dimension for each, and is then filled once."""
    users = draft.users(buffer)
    path = private_loops(draft, buffer, users) if buffer.role == "temporary" else []
    if loops := reusing_loops(buffer, users, path):
        draft.replace_buffer(buffer, own_copies(draft, buffer, loops))


def _make_room(draft: Draft, element: Element, loops: Sequence[Loop], padded: set[str]) -> None:
    """Lengthens a temporary's dimensions to what the subscripts reach over the loops' whole ranges."""
    buffer, names = element.buffer, {loop.name for loop in loops}
    ends = (bounds(at, loops)[1] + 1 if at.variables & padded else None for at in element.indices)
    shape = tuple(
        maximum(size, end) if end is not None and names.isdisjoint(end.variables) else size
        for size, end in zip(buffer.shape, ends, strict=True)
    )
    if buffer.role == "temporary" and shape != buffer.shape:
        draft.replace_buffer(buffer, BufferPart(replace(buffer, shape=shape)))


def _comes_first(draft: Draft, writer: Block, longer: Block, block: Block, padded: Block) -> bool:
    """Whether the writer fills what the block uses earlier in the same iteration of the loops around both."""
    blocks, depth = draft.program.blocks, shared_depth(writer, block)
    assert writer.target is not None
    uses = conflicts([longer], [padded], writer.target.buffer)
    is_tied = all(use.pairs.is_subset(use.within(depth).pairs) for use in uses)
    return is_tied and blocks.index(writer) < blocks.index(block)


def _elements(accesses: Sequence[Access], like: Element) -> isl.Set:
    return reduce(isl.Set.union, (a.relation.range() for a in accesses if a.element.buffer is like.buffer))


def _filler(draft: Draft, buffer: Buffer, block: Block, action: str, is_unseen: bool) -> Block:
    """The one writer of an operand, or the first of the results.

    If what the padding computes `is_unseen`, reductions may go on to update an operand.
    """
    writers = [b for b in draft.users(buffer) if b is not block and b.result is buffer]
    if block.result is buffer or (is_unseen and all(writer.reduction for writer in writers[1:])):
        writers = writers[:1]
    if buffer.role != "temporary" or len(writers) != 1 or writers[0].reduction:
        raise cannot(action, f"`{buffer.name}` is not a temporary that one block fills", _ADVICE, block.where)
    return writers[0]


def _unused_like(draft: Draft, writer: Block, elements: isl.Set) -> isl.Set:
    """The same elements at every value of the sizes that the writer ignores, where nothing uses them.

    Otherwise the writer would keep a ragged version, for when one of those is 0 and the reader never runs.
    """
    write, known = writer.accesses[-1], writer.domain.align_params(elements.get_space())
    elements = elements.align_params(known.get_space())
    for k in range(known.dim(PARAMETER)):
        if not known.involves_dims(PARAMETER, k, 1):
            elements = elements.eliminate(PARAMETER, k, 1)
    accesses = [access for user in draft.users(write.element.buffer) for access in user.accesses]
    return elements.subtract(_elements(accesses, write.element))


def _extended(draft: Draft, writer: Block, needed: isl.Set) -> Block | None:
    """The writer with iterations that put zeros in the needed elements which it has left out."""
    write, store, axes = writer.accesses[-1], writer.statement, writer.axes
    assert isinstance(store, Store)
    missing, target = needed.subtract(write.relation.range()), store.target
    if missing.is_empty():
        return writer
    missing = missing.union(_unused_like(draft, writer, missing))
    loops = [loop for loop in draft.around(writer) if loop.name in target.variables or loop.extent == 1]
    if len(loops) < len(axes) or any(loop.is_pinned for loop in loops) or not is_exact(write):
        return None
    limits = zip(target.indices, target.buffer.shape, strict=True)
    room = polyhedra.where_in_pieces((end for at, size in limits for end in (at, size - 1 - at)), axes)
    places = polyhedra.relation(target.indices, axes)
    added = places.intersect_range(missing).domain().intersect(room).intersect(box_of(loops, axes))
    if not missing.is_subset(added.apply(places)):
        return None
    domain = _in_one_piece(writer.domain.union(added))
    if isinstance(store.value, Number) and store.value.value == 0:
        return replace(writer, domain=domain)
    cases = polyhedra.cases_of(writer.domain.gist(domain), axes)
    if len(cases) != 1 or any(read.is_gather for read in loads(store)):
        return None
    (guard,) = cases
    guarded = map_elements(store, lambda read: replace(read, guard=(*read.guard, *guard)))
    value = choice(Holds(guard), guarded.value, Number(target.dtype.type(0)))
    return replace(writer, domain=domain, statement=Store(target, value))
