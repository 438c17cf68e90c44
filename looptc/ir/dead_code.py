"""Removes the blocks that cannot affect a result, and the loops that they leave empty."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from looptc.ir.loops import Block, LoopProgram, map_blocks
from looptc.ir.statements import Buffer
from looptc.walk import postorder


def remove_dead_blocks(program: LoopProgram) -> LoopProgram:
    """Liveness is by buffer, backwards from the outputs and the subscript checks."""
    roots: list[Block] = []
    writers: dict[Buffer, list[Block]] = defaultdict(list)
    for block in program.blocks:
        if block.domain.is_empty():
            continue
        if block.target is None or block.target.buffer.role != "temporary":
            roots.append(block)
        else:
            writers[block.target.buffer].append(block)

    def needs(block: Block) -> list[Block]:
        read = (access.element.buffer for access in block.accesses if not access.writes)
        return [writer for buffer in read for writer in writers[buffer]]

    live = set(postorder(roots, needs))
    nests = (map_blocks(nest, lambda block: [block] if block in live else []) for nest in program.nests)
    return replace(program, nests=tuple(nest for nest in nests if nest))
