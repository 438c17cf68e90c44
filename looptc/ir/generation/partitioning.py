"""Loop partitioning: cuts a domain where a concatenation or a padding changes from one part to the next.

    for i in range(n + m):                   ->   for i in range(n): y[i] = a[i]
        y[i] = a[i] if i < n else b[i - n]        for i in range(n, n + m): y[i] = b[i - n]

Each piece then runs without the test, in a loop of its own, instead of computing both parts under masks.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from looptc.ir.loops import Block
from looptc.ir.statements import Apply, Element, Expression, Holds, Number, rewrite, subexpressions
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index

# Each piece is a copy of the body to compile. Past this many, the remaining tests stay as masks.
MOST_PIECES = 24


def cut_into_pieces(block: Block) -> list[Block]:
    done: list[Block] = []
    pending = [block]
    while pending:
        piece = pending.pop()
        bound = _first_test(piece)
        if bound is None:
            done.append(piece)
            continue
        sides = []
        for truth, condition in ((True, bound), (False, -1 - bound)):
            domain = piece.domain.intersect(polyhedra.where([condition], piece.axes))
            if not domain.is_empty():
                statement = rewrite(piece.statement, partial(_assume, bound, truth))
                sides.append(replace(piece, domain=domain, statement=statement))
        if len(done) + len(pending) + len(sides) > MOST_PIECES:
            done.append(piece)
        else:
            pending += sides
    return done


def _first_test(block: Block) -> Index | None:
    """The outermost test that divides the domain by a plane."""
    for part in reversed(subexpressions(block.statement.value)):
        for bound in part.guard if isinstance(part, Holds | Element) else ():
            if not any(bound.compounds()) and polyhedra.affine(bound, block.axes) is not None:
                return bound
    return None


def _assume(bound: Index, truth: bool, part: Expression) -> Expression:
    match part:
        case Holds(guard) | Element(guard=guard) if bound in guard:
            if not truth:
                return Number(part.dtype.type(0))
            rest = tuple(other for other in guard if other != bound)
            return Number(np.True_) if isinstance(part, Holds) and not rest else replace(part, guard=rest)
        case Apply("where", (Number(condition), if_true, if_false)):
            return if_true if condition else if_false
    return part
