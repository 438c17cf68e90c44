"""Dead-code elimination: removes the blocks that no result needs, and the loops that they leave empty.

for i: t[i] = sin(x[i])    ->   for j: out[j] = 2 * x[j]
for j: out[j] = 2 * x[j]
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import assert_never

from looptc.ir.analysis.dependences import conflicts, in_order, shared_depth
from looptc.ir.analysis.liveness import is_self_contained
from looptc.ir.loops import Block, Loop, LoopProgram, Tree, blocks_in, map_blocks
from looptc.ir.statements import (
    Buffer,
    Check,
    Define,
    Exit,
    HandOver,
    Invoke,
    Number,
    Prefetch,
    Raise,
    Resize,
    Store,
)
from looptc.support.walk import postorder
from looptc.symbolic import budgets

# A fill under more loops and tests than this lies in branchy scalar code, where it costs next to nothing.
_DEEPEST_FILL = 16


def remove_dead_fills(program: LoopProgram, variables: set[Buffer]) -> LoopProgram:
    """Drops a variable's first value, such as `s = 0.0` ahead of a loop, if it is always overwritten."""
    writers: dict[Buffer, list[Block]] = defaultdict(list)
    for block in program.blocks:
        for access in block.accesses:
            if access.writes and access.element.buffer in variables:
                writers[access.element.buffer].append(block)
    for first, *others in writers.values():
        # Only a fill by a constant is tried: each question costs a pass over the variable's users.
        is_constant = isinstance(first.statement.value, Number) and first.reduction is None
        is_tried = others and is_constant and len(first.axes) <= _DEEPEST_FILL
        if is_tried and budgets.proves(partial(is_dead_fill, first, program.trees)):
            program = _without({first}, program)
    return program


def is_dead_fill(fill: Block, trees: Sequence[Tree]) -> bool:
    """Whether nothing reads the values of a buffer's first writer, since others replace them in time."""
    assert fill.target is not None
    buffer, depth = fill.target.buffer, 0
    body: Sequence[Tree] = map_blocks(trees, lambda block: [] if block is fill else [block])
    # Values that the fill replaces cannot stand in for its own, so only a single iteration's may count.
    while _overwrites(fill, blocks_in(body), depth):
        match [tree for tree in body if buffer in tree.buffers]:
            case [Loop() as loop]:
                body, depth = loop.body, depth + 1
            case _:
                return False
    return is_self_contained(buffer, body, depth)


def _overwrites(fill: Block, blocks: list[Block], depth: int) -> bool:
    """Whether, in one iteration of `depth` loops, it writes an element after one of the blocks has."""
    beside = [x for x in blocks if fill.result in x.buffers and shared_depth(fill, x) > depth]
    return any(
        conflict.first_access.writes
        and conflict.second_access.writes
        and any(in_order(conflict, depth, leads=False))
        for conflict in conflicts(beside, [fill])
    )


def _without(dead: set[Block], program: LoopProgram) -> LoopProgram:
    removed = (*program.dead, *(block for block in program.blocks if block in dead))
    return replace(program.with_blocks(lambda block: [] if block in dead else [block]), dead=removed)


def remove_dead_blocks(program: LoopProgram) -> LoopProgram:
    """Liveness is by buffer, backwards from the outputs, the written arguments and the checks."""
    roots: list[Block] = []
    # The blocks that a buffer's readers need, and those that everything inside a loop needs.
    providers: dict[Buffer | str, list[Block]] = defaultdict(list)
    for block in program.blocks:
        if block.domain.is_empty():
            continue
        match block.statement:
            case Store(target) if target.buffer.role in ("temporary", "growable"):
                providers[target.buffer].append(block)
            case Resize(_, buffer):
                providers[buffer].append(block)
            case Invoke(_, callee, writes=writes):
                if callee.must_run or any(x.buffer.role not in ("temporary", "growable") for x in writes):
                    roots.append(block)
                for element in writes:
                    providers[element.buffer].append(block)
            case Define():
                providers[block.axes[-1]].append(block)
            case Exit(_, loop):
                providers[loop].append(block)
            case Store() | Check() | Raise() | HandOver() | Prefetch():
                roots.append(block)
            case unknown:
                assert_never(unknown)

    def needs(block: Block) -> list[Block]:
        read: list[Buffer | str] = [access.element.buffer for access in block.accesses if not access.writes]
        read += [block.statement.buffer] if isinstance(block.statement, HandOver) else []
        return [provider for source in (*read, *block.axes) for provider in providers[source]]

    return _without(set(program.blocks).difference(postorder(roots, needs)), program)
