"""If-conversion: a short branch on data becomes selects, which neither mispredict nor pin loops.

if x[i] > 0:    ->   taken = x[i] > 0
    s += x[i]        s += where(taken, x[i], -0.0)
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from looptc.graph.operations import neutral
from looptc.ir.analysis.work import work
from looptc.ir.loops import Block, Loop, LoopProgram, Tree
from looptc.ir.lowering.segments import per_iteration
from looptc.ir.statements import (
    Apply,
    Buffer,
    Element,
    Expression,
    Holds,
    Number,
    Raise,
    Store,
    applied,
    subexpressions,
)
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index

# A mispredicted branch costs about this many instructions, so both sides may take as many together.
_MOST_WORK = 40


def predicate_branches(program: LoopProgram) -> LoopProgram:
    users = Counter(buffer for block in program.blocks for buffer in block.buffers)
    return replace(program, nests=tuple(_convert(nest, (), users) for nest in program.nests))


def _convert(trees: tuple[Tree, ...], outer: tuple[Loop, ...], users: Counter[Buffer]) -> tuple[Tree, ...]:
    result: list[Tree] = []
    for tree in trees:
        if isinstance(tree, Loop):
            tree = replace(tree, body=_convert(tree.body, (*outer, tree), users))
            if outer and _is_short_branch(tree):
                result += _selects(tree, outer, users)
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


def _selects(loop: Loop, outer: tuple[Loop, ...], users: Counter[Buffer]) -> list[Tree]:
    """`users` counts the blocks of the whole program that touch each buffer."""
    definition, *inside = loop.blocks
    axes = definition.axes[:-1]
    test = definition.statement.value
    place = per_iteration(Buffer(loop.name, test.dtype, ()), outer)
    blocks: list[Tree] = [definition.outside(definition.name, axes, Store(place.at(()), test))]
    sides = [polyhedra.extremes(x.domain, Index.of(loop.name), x.axes) == (1, 1) for x in inside]
    stores = [x.outside(x.name, axes, x.statement) for x in inside]
    for position, (block, on_true) in enumerate(zip(stores, sides, strict=True)):
        store = block.statement
        assert isinstance(store, Store | Raise)
        own = [x for x, side in zip(stores, sides, strict=True) if side == on_true]
        later = [x for x in stores[position:] if x not in own]
        if isinstance(store, Raise):
            taken = place.at(()) if on_true else applied("logical_not", place.at(()))
            value: Expression = applied("bitwise_and", taken, store.value)
        elif _is_overwritten(block, later) or _is_own_local(block, own, place.at(()), users):
            value = store.value
        else:
            idle: Expression = replace(store.target)
            if store.reduction is not None:
                idle = Number(neutral(store.reduction, store.target.dtype))
            choices = (store.value, idle) if on_true else (idle, store.value)
            value = Apply("where", (place.at(()), *choices), store.target.dtype)
        blocks.append(replace(block, statement=replace(store, value=value)))
    return blocks


def _is_overwritten(block: Block, other_side: list[Block]) -> bool:
    """Whether the other side's first use of the buffer replaces the same element."""
    first = next((x for x in other_side if block.result in x.buffers), None)
    if not (first and first.target and block.target) or block.reduction or first.reduction:
        return False
    is_read = sum(access.element.buffer is block.result for access in first.accesses) > 1
    places = [(x.buffer, x.subscripts, x.guard) for x in (first.target, block.target)]
    is_same = not block.target.is_gather and places[0] == places[1]
    return is_same and not is_read and bool(first.domain.is_equal(block.domain))


def _is_own_local(block: Block, side: list[Block], test: Element, users: Counter[Buffer]) -> bool:
    """Whether only this side, in this iteration, sees what the block stores."""
    buffer, target = block.result, block.target
    if buffer is None or target is None or buffer.role != "temporary" or block.reduction:
        return False
    touched = [x.element for other in side for x in other.accesses if x.element.buffer is buffer]
    is_private = all(x.subscripts == test.subscripts for x in touched)
    return is_private and sum(buffer in x.buffers for x in side) == users[buffer]
