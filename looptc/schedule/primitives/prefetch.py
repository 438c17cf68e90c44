"""Asks the processor for an array's next row while an inner loop works on this one.

for i: for j: f(x[i, j])   ->   for i: for j: f(x[i, j]); prefetch(x[i + 1, j])
"""

from __future__ import annotations

from dataclasses import replace

from looptc.errors import ScheduleError, explain
from looptc.ir.loops import Block, Loop
from looptc.ir.statements import Element, IndexValue, Prefetch
from looptc.schedule.legality.draft import Draft
from looptc.symbolic.index import Index


def prefetch(draft: Draft, array: str, at: str, ahead: str) -> str:
    path = draft.path(at)
    names = [loop.name for loop in path]
    if ahead not in names[:-1] or any(loop.is_pinned for loop in path[names.index(ahead) :]):
        raise ScheduleError(explain(f"`ahead` must be an ordinary loop around loop `{at}`"))
    rows, loop = path[names.index(ahead)], path[-1]
    # Storage folding would change the addresses in a nest's own temporary.
    walked = (e for e in _elements(rows) if e.buffer.name == array and e.buffer.role != "growable")
    wanted = next((e for e in walked if not draft.is_local(e.buffer, names[0])), None)
    if wanted is None:
        raise ScheduleError(explain(f"loop `{ahead}` walks no array named {array!r} that outlives its nest"))
    direct = [block for block in loop.body if isinstance(block, Block)]
    pace = next((e for b in direct for e in _elements(b) if e.address.slope(at) == e.dtype.itemsize), None)
    if pace is None:
        raise ScheduleError(explain(f"no statement of loop `{at}` walks along a row, to set the pace"))
    at_row_start = dict.fromkeys(rows.names - {ahead}, Index.of(0))
    progress = (pace.address - pace.address.substitute(at_row_start)) // pace.dtype.itemsize
    next_row = wanted.address.substitute({**at_row_start, ahead: Index.of(ahead) + 1})
    if not progress.variables <= {*names, *draft.program.shapes.labels}:
        raise ScheduleError(explain(f"loop `{at}` does not walk its row at a steady pace"))
    statement = Prefetch(IndexValue(next_row + progress * wanted.dtype.itemsize), wanted.buffer)
    block = replace(direct[0], name=draft.block_names.fresh(f"{array}_prefetch"), statement=statement)
    draft.replace(at, [replace(loop, body=(*loop.body, block))])
    return block.name


def _elements(tree: Loop | Block) -> list[Element]:
    return [access.element for access in tree.accesses if not access.element.is_gather]
