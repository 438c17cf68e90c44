"""Names the blocks that survive dead-code elimination, so that dead ones leave no gaps."""

from __future__ import annotations

from dataclasses import replace

from looptc.ir.loops import LoopProgram, Names


def with_final_names(program: LoopProgram) -> LoopProgram:
    """Blocks that share a name become "a", "a.1" and so on, in program order."""
    names = Names(separator=".")
    return program.with_blocks(lambda block: [replace(block, name=names.fresh(block.name))])
