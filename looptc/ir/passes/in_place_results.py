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
    copies: dict[Buffer, Block] = {}
    for copy, variable in copies_to_results(program).items():
        if variable in unnamed:
            copies.setdefault(variable, copy)
    return without_copies(program, copies) if copies else program


def copies_to_results(program: LoopProgram) -> dict[Block, Buffer]:
    """Each block that alone writes a result, from a temporary of its kind that has its final value."""
    users, found = program.users(), {}
    for output in program.outputs:
        match [block for block in users[output] if block.result is output]:
            case [Block(statement=Store(target, Element(source, subscripts), None)) as copy] if (
                source.role == "temporary"
                and (source.shape, source.dtype, subscripts)
                == (output.shape, output.dtype, target.subscripts)
                and users[output][0] is copy
                and not any(
                    access.writes and access.element.buffer is source
                    for block in users[source][users[source].index(copy) :]
                    for access in block.accesses
                )
            ):
                found[copy] = source
    return found


def without_copies(program: LoopProgram, copies: dict[Buffer, Block]) -> LoopProgram:
    """Each of these temporaries moves to where its copy went."""
    places = {source: BufferPart(copy.result) for source, copy in copies.items() if copy.result}
    return program.with_blocks(lambda block: [] if block in copies.values() else [block.relocated(places)])
