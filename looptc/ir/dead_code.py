"""Removes the blocks that cannot affect a result, and the loops and branches that they leave empty."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from looptc.ir.loops import Block, LoopProgram, map_blocks
from looptc.ir.statements import Buffer, Define, Exit, HandOver, Resize, Store
from looptc.walk import postorder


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
            case Define():
                providers[block.axes[-1]].append(block)
            case Exit(_, loop):
                providers[loop].append(block)
            case _:
                roots.append(block)

    def needs(block: Block) -> list[Block]:
        read: list[Buffer | str] = [access.element.buffer for access in block.accesses if not access.writes]
        read += [block.statement.buffer] if isinstance(block.statement, HandOver) else []
        return [provider for source in (*read, *block.axes) for provider in providers[source]]

    live = set(postorder(roots, needs))
    nests = (map_blocks(nest, lambda block: [block] if block in live else []) for nest in program.nests)
    return replace(program, nests=tuple(nest for nest in nests if nest))
