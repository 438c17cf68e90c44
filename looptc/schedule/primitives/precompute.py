"""Makes a copy of a constant while compiling, so that no call has to.

for j: for k: p[j, k] = w[k, j]   ->   p = the transpose of w, a constant
f(p)                                   f(p)
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from looptc.ir.loops import Loop
from looptc.ir.rearranged import Rearranged, Rearrangement
from looptc.ir.statements import BufferPart, Element, Store, buffers_of
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.refusals import cannot
from looptc.symbolic.index import ZERO, Index


def precompute(draft: Draft, name: str) -> None:
    block = draft.block(name)
    advice = "It takes the block that `cache_read(..., at=None)` makes of an array that was captured."
    refusal = partial(cannot, f"precompute block `{name}`", advice=advice, where=block.where)
    store, loops = block.statement, draft.around(block)
    if not (isinstance(store, Store) and store.reduction is None and isinstance(store.value, Element)):
        raise refusal("it is not a plain copy")
    source, old = store.value, store.target.buffer
    if source.buffer.role != "constant" or isinstance(source.buffer, Rearranged):
        raise refusal(f"{source.buffer.name!r} is not one of the function's constants")
    readers = [user for user in draft.users(old) if user is not block]
    if old.role != "temporary" or any(
        a.writes and a.element.buffer is old for x in readers for a in x.accesses
    ):
        raise refusal(f"{old.name!r} is a result, or is also written elsewhere")
    how = _rearrangement(store.target, source, loops)
    if how is None:
        raise refusal("it does not fill an array of a fixed size by constant steps")
    new = Rearranged(old.name, old.dtype, old.shape, "constant", source=source.buffer, how=how)
    draft.change_blocks({block: []})
    draft.replace_buffer(old, BufferPart(new))
    constants = {**draft.program.constants, new: how.of(draft.program.constants[source.buffer])}
    if not any(source.buffer in buffers_of(other.statement) for other in draft.program.blocks):
        del constants[source.buffer]
    draft.program = replace(draft.program, constants=constants)


def _rearrangement(target: Element, source: Element, loops: list[Loop]) -> Rearrangement | None:
    names, itemsize = [loop.name for loop in loops], source.dtype.itemsize
    if source.is_gather or source.guard or source.buffer.strides or target.guard:
        return None
    if target.subscripts != tuple(map(Index.of, names)) or any(loop.is_pinned for loop in loops):
        return None
    slopes = [source.address.slope(name) for name in names]
    start = source.address.substitute(dict.fromkeys(names, ZERO))
    if any(part is None or part.constant is None for part in (*slopes, start, *target.buffer.shape)):
        return None
    steps = tuple(slope.offset // itemsize for slope in slopes if slope is not None)
    return Rearrangement(tuple(size.offset for size in target.buffer.shape), start.offset // itemsize, steps)
