"""Recognises scatters: stores whose subscripts a loop reads from data."""

from __future__ import annotations

from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import Block, Loop, block_paths


def scatters_in(loop: Loop) -> list[Block]:
    return [
        block
        for around, block in block_paths(loop.body)
        if block.target and any(runs_once(inner) and inner.name in block.target.variables for inner in around)
    ]
