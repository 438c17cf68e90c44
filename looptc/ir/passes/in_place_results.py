"""Builds a returned variable, such as a running total or a scatter's target, in the result's own memory.

for i: t[at[i]] += 1   ->   for i: out[at[i]] += 1
for j: out[j] = t[j]
"""

from __future__ import annotations

from string import digits

from looptc.graph.nodes import UNNAMED
from looptc.ir.loops import Block, LoopProgram
from looptc.ir.statements import Buffer, BufferPart, Element, Store


def build_in_results(program: LoopProgram, variables: set[Buffer]) -> LoopProgram:
    """An array that the user has named stays a temporary, since a schedule may inline or move it."""
    unnamed = {buffer for buffer in variables if buffer.shape and buffer.name.rstrip(digits) == UNNAMED}
    users = program.users()
    results: dict[Buffer, Buffer] = {}
    copies = set()
    for output in program.outputs:
        # Results are computed last, so the variable has its final value when it is copied.
        match [block for block in users[output] if block.result is output]:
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
    places = {variable: BufferPart(output) for variable, output in results.items()}
    return program.with_blocks(lambda block: [] if block in copies else [block.relocated(places)])
