"""If-conversion: a short branch on data becomes selects, which neither mispredict nor pin loops.

if x[i] > 0:    ->   taken = x[i] > 0
    s += x[i]        s += where(taken, x[i], -0.0)
"""

from __future__ import annotations

from dataclasses import replace

from looptc.graph.operations import neutral
from looptc.ir.analysis.work import work
from looptc.ir.loops import Block, Loop, LoopProgram, Tree
from looptc.ir.lowering.segments import per_iteration
from looptc.ir.statements import (
    Apply,
    Buffer,
    Expression,
    Holds,
    Number,
    Raise,
    Store,
    subexpressions,
)
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index

# A mispredicted branch costs about this many instructions, so both sides may take as many together.
_MOST_WORK = 40


def predicate_branches(program: LoopProgram) -> LoopProgram:
    return replace(program, nests=tuple(_convert(nest, ()) for nest in program.nests))


def _convert(trees: tuple[Tree, ...], outer: tuple[Loop, ...]) -> tuple[Tree, ...]:
    result: list[Tree] = []
    for tree in trees:
        if isinstance(tree, Loop):
            tree = replace(tree, body=_convert(tree.body, (*outer, tree)))
            if outer and _is_short_branch(tree):
                result += _selects(tree, outer)
                continue
        result.append(tree)
    return tuple(result)


def _is_short_branch(loop: Loop) -> bool:
    """Stores are safe on either side, as a branch on data never helps to prove a subscript in range."""
    stores = all(isinstance(x, Block) and isinstance(x.statement, Store | Raise) for x in loop.body[1:])
    if loop.kind != "if" or not stores or work(loop).offset > _MOST_WORK:
        return False
    # A test of counters that isl was not given may well be what keeps a subscript in range.
    return not all(isinstance(part, Holds | Apply) for part in subexpressions(loop.blocks[0].statement.value))


def _selects(loop: Loop, outer: tuple[Loop, ...]) -> list[Tree]:
    definition, *stores = loop.blocks
    axes = definition.axes[:-1]
    test = definition.statement.value
    place = per_iteration(Buffer(loop.name, test.dtype, ()), outer)
    blocks: list[Tree] = [definition.outside(definition.name, axes, Store(place.at(()), test))]
    for block in stores:
        store = block.statement
        on_true = polyhedra.extremes(block.domain, Index.of(loop.name), block.axes) == (1, 1)
        if isinstance(store, Raise):
            taken = place.at(()) if on_true else Apply("logical_not", (place.at(()),), test.dtype)
            value = Apply("bitwise_and", (taken, store.value), test.dtype)
        else:
            assert isinstance(store, Store)
            idle: Expression = replace(store.target)
            if store.reduction is not None:
                idle = Number(neutral(store.reduction, store.target.dtype))
            sides = (store.value, idle) if on_true else (idle, store.value)
            value = Apply("where", (place.at(()), *sides), store.target.dtype)
        blocks.append(block.outside(block.name, axes, replace(store, value=value)))
    return blocks
