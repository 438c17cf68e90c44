"""Builds a returned variable, such as a running total or a scatter's target, in the result's own memory.

for i: t[at[i]] += 1   ->   for i: out[at[i]] += 1
for j: out[j] = t[j]
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from string import digits

from looptc.graph.nodes import UNNAMED
from looptc.ir.loops import Block, LoopProgram, map_blocks
from looptc.ir.lowering.segments import per_iteration, relocate
from looptc.ir.statements import Buffer, Element, Store


def build_in_results(program: LoopProgram, variables: set[Buffer]) -> LoopProgram:
    """An array that the user has named stays a temporary, since a schedule may inline or move it."""
    unnamed = {buffer for buffer in variables if buffer.shape and buffer.name.rstrip(digits) == UNNAMED}
    writers: dict[Buffer, list[Block]] = defaultdict(list)
    for block in program.blocks:
        if block.target is not None:
            writers[block.target.buffer].append(block)
    results: dict[Buffer, Buffer] = {}
    copies = set()
    for output in program.outputs:
        # Results are computed last, so the variable has its final value when it is copied.
        match writers[output]:
            case [Block(statement=Store(target, Element() as source, None)) as copy] if (
                source.buffer in unnamed
                and source.buffer not in results
                and (source.buffer.shape, source.subscripts) == (output.shape, target.subscripts)
                and source.dtype == output.dtype
            ):
                results[source.buffer] = output
                copies.add(copy)
    if not copies:
        return program
    nests = [map_blocks(nest, lambda block: [] if block in copies else [block]) for nest in program.nests]
    places = {variable: per_iteration(output, ()) for variable, output in results.items()}
    return replace(program, nests=tuple(relocate([nest for nest in nests if nest], places)))
