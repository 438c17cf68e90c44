"""The dependences that a GPU's blocks and threads can keep while they run at once."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from looptc.ir.loops import Block, Loop
from looptc.ir.statements import Buffer, Element, Statement, Store, is_same_element, loads

# The reductions that PTX has as atomic instructions.
ATOMIC_REDUCTIONS = ("sum", "max", "min", "bitwise_and", "bitwise_or", "bitwise_xor")


def can_be_atomic(statement: Statement) -> bool:
    """Whether it is an update of whole words of an integer, whose order cannot show in the result."""
    if not isinstance(statement, Store) or statement.reduction not in ATOMIC_REDUCTIONS:
        return False
    return (
        not statement.target.is_gather
        and statement.target.dtype.kind in "iu"
        and statement.target.dtype.itemsize >= 4
    )


def handed_on(statements: Sequence[Statement | None]) -> dict[int, Element]:
    """Each `s` of `before = s; s += x`, by the place of the first. Blocks can take turns at a pair."""
    found = {}
    for place, pair in enumerate(pairwise(statements)):
        match pair:
            case Store(before, old, None), Store(total, _, str()) as update if is_same_element(old, total):
                is_plain = not (total.is_gather or total.guard) and total.dtype.kind != "b"
                if is_plain and {before.buffer, total.buffer}.isdisjoint(x.buffer for x in loads(update)):
                    found[place] = total
    return found


def totals_handed_on(loop: Loop) -> list[Buffer]:
    """The running totals that the loop touches only as `before = s; s += x`, as `scan` leaves them."""
    pairs = handed_on([tree.statement if isinstance(tree, Block) else None for tree in loop.body])
    return [
        total.buffer
        for total in pairs.values()
        if loop.name not in total.variables
        and sum(total.buffer in block.buffers for block in loop.blocks) == 2
    ]
