"""Accumulates a float32 sum in float64, where the length of the sum costs no accuracy.

s: float32; (for i: s += x[i]); g(s)   ->   s: float64; (for i: s += float64(x[i])); g(float32(s))
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from looptc.errors import ScheduleError, explain
from looptc.ir.loops import Block
from looptc.ir.statements import Apply, Element, Expression, Statement, Store, cast_to, map_elements
from looptc.schedule.legality.draft import Draft

_NARROW, _WIDE = np.dtype(np.float32), np.dtype(np.float64)


def can_widen(block: Block) -> bool:
    target = block.target
    return (
        target is not None
        and block.reduction == "sum"
        and target.dtype == _NARROW
        and target.buffer.role == "temporary"
    )


def widen(draft: Draft, name: str) -> None:
    block = draft.block(name)
    if block.target is None or not can_widen(block):
        raise ScheduleError(explain(f"block `{name}` is not a float32 sum into a temporary"))
    narrow = block.target.buffer
    wide = replace(narrow, dtype=_WIDE)
    users = draft.users(narrow)
    if any(user.result is narrow and user.reduction != "sum" and _reads(user) for user in users):
        raise ScheduleError(explain(f"cannot widen `{narrow.name}`: it is also assigned computed values"))

    def changed(statement: Statement) -> Statement:
        target = statement.target if isinstance(statement, Store) else None

        def load(part: Element) -> Expression:
            is_read = part.buffer is narrow and part is not target
            return cast_to(replace(part, buffer=wide), _NARROW) if is_read else part

        statement = map_elements(statement, load)
        if isinstance(statement, Store) and statement.target.buffer is narrow:
            value = Apply("cast", (statement.value,), _WIDE)
            return Store(replace(statement.target, buffer=wide), value, statement.reduction)
        return statement

    draft.change_blocks({user: [replace(user, statement=changed(user.statement))] for user in users})
    if narrow in draft.privatised:
        draft.privatised |= {wide}


def _reads(block: Block) -> bool:
    return any(not access.writes for access in block.accesses)
