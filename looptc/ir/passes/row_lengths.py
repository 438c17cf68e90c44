"""Specialises a program for a bound on the length of its rows, so that a row can be kept in registers.

for i:                                  ->   for i:
    for j in range(n): s += x[i, j]              for j in range(1024): if j < n: s += x[i, j]
    for k in range(n): f(x[i, k], s)             for k in range(1024): if k < n: f(x[i, k], s)
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from looptc.ir.loops import Block, Loop, LoopProgram, Tree, loops_in, map_blocks, map_loops
from looptc.ir.statements import Buffer
from looptc.symbolic.index import ZERO, Index

# Shorter rows share this bound, since each is another compilation.
_LEAST_BOUND = 16
# No block has the registers for a longer row.
_GREATEST_BOUND = 1 << 15


def row_lengths(program: LoopProgram) -> tuple[Index, ...]:
    """The symbolic lengths of the rows that are reduced, and walked more than once."""
    return tuple(dict.fromkeys(sweep.extent for sweep in _all_sweeps(program)))


def bound_for(length: int) -> int | None:
    """The power of two whose kernels take rows of this length."""
    return max(_LEAST_BOUND, 1 << max(0, length - 1).bit_length()) if length <= _GREATEST_BOUND else None


def with_bounds(program: LoopProgram, bounds: Mapping[Index, int]) -> LoopProgram:
    """The result is the same program wherever each of these lengths is within its bound."""
    if not bounds:
        return program
    sweeps = _all_sweeps(program)
    # What fills or uses the sweeps' temporaries can only be merged with them if it has the same range.
    passed = {buffer for sweep in sweeps for buffer in _temporaries_along(sweep)}
    names = {x.name for x in loops_in(program.trees) if x in sweeps or passed & _temporaries_along(x)}

    def bounded(loop: Loop) -> Loop:
        if loop.name not in names or loop.is_pinned or loop.start != 0 or loop.extent not in bounds:
            return loop
        bound = Index.of(bounds[loop.extent])
        within = [bound - loop.extent]
        body = map_blocks(loop.body, lambda block: [block.over(block.axes, {}, within)])
        return replace(loop, extent=bound, body=body)

    nests = tuple(map_loops(nest, bounded) for nest in program.nests)
    return replace(program, nests=nests, shapes=program.shapes.bounded(bounds))


def _temporaries_along(loop: Loop) -> set[Buffer]:
    along = (access.element for access in loop.accesses if loop.name in access.element.variables)
    return {element.buffer for element in along if element.buffer.role == "temporary"}


def _all_sweeps(program: LoopProgram) -> list[Loop]:
    return [sweep for row in loops_in(program.trees) for sweep in _sweeps(program, row)]


def _sweeps(program: LoopProgram, row: Loop) -> list[Loop]:
    """The loops along a row, if that has several of one symbolic length, and no other work of that kind."""
    sweeps = [loop for loop in loops_in(row.body) if loop.extent.constant is None or loop.is_pinned]
    is_alike = all(
        sweep in row.body and not sweep.is_pinned and (sweep.start, sweep.extent) == (ZERO, sweeps[0].extent)
        for sweep in sweeps
    )
    if len(sweeps) < 2 or not is_alike or not sweeps[0].extent.variables <= program.shapes.labels.keys():
        return []
    reduces = any(block.reduction for sweep in sweeps for block in sweep.blocks)
    is_along = any(_walks_row(tree, row, sweep) for sweep in sweeps for tree in sweep.body)
    return sweeps if reduces and is_along else []


def _walks_row(tree: Tree, row: Loop, sweep: Loop) -> bool:
    return isinstance(tree, Block) and any(
        element.buffer.role != "temporary"
        and row.name in element.variables
        and element.address.slope(sweep.name) == element.dtype.itemsize
        for element in (access.element for access in tree.accesses)
    )
