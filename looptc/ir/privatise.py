"""Gives a local variable one copy for each iteration of the loops that carry no value in it.

`s = 0; for k: s += ...; out[i] = s` then leaves the loop over `i` free of dependences.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import reduce

import islpy as isl

from looptc.ir import polyhedra
from looptc.ir.loops import Access, Block, Loop, LoopProgram, Tree, paths
from looptc.ir.segments import per_iteration, relocate
from looptc.ir.statements import Buffer
from looptc.shapes.index import Index


def privatise(program: LoopProgram, variables: set[Buffer]) -> LoopProgram:
    around: dict[Buffer, list[tuple[Loop, ...]]] = defaultdict(list)
    for outer, tree in paths(program.trees):
        for buffer in tree.buffers & variables if isinstance(tree, Block) else ():
            around[buffer].append(outer)
    places = {}
    for buffer, outers in around.items():
        common = [loops[0] for loops in zip(*outers, strict=False) if len(set(loops)) == 1]
        for depth in range(len(common), 0, -1):
            if _flow(common[depth - 1].body, buffer, depth)[0].is_empty():
                places[buffer] = per_iteration(buffer, common[:depth])
                break
    return replace(program, nests=tuple(relocate(program.nests, places)))


def _flow(trees: tuple[Tree, ...], buffer: Buffer, depth: int) -> tuple[isl.Map, isl.Map]:
    """For each iteration of the enclosing loops: the elements that may be read before they are written,
    and those that are surely written."""
    nothing = polyhedra.relation([None] * len(buffer.shape), [""] * depth)
    exposed = written = nothing.subtract(nothing)
    for tree in trees:
        if buffer not in tree.buffers:
            continue
        if isinstance(tree, Block):
            accesses = [access for access in tree.accesses if access.element.buffer is buffer]
            reads = reduce(
                isl.Map.union, (a.relation for a in accesses if not a.writes or a.reduction), exposed
            )
            writes = reduce(isl.Map.union, (a.relation for a in accesses if _surely_writes(a)), written)
        else:
            reads, writes = _loop_flow(tree, buffer, depth)
        exposed = exposed.union(reads.subtract(written)).coalesce()
        written = written.union(writes).coalesce()
    return exposed, written


def _loop_flow(loop: Loop, buffer: Buffer, depth: int) -> tuple[isl.Map, isl.Map]:
    reads, writes = _flow(loop.body, buffer, depth + 1)
    sometimes = writes.project_out(polyhedra.IN, depth, 1)
    if loop.kind == "while" or loop.exits:
        sometimes = sometimes.subtract(sometimes)
    elif loop.kind != "for":
        # The variable has one value, which is unknown, so only what is written for all of them counts.
        anything = polyhedra.universe(len(buffer.shape))
        missed = isl.Map.from_domain_and_range(loop.blocks[0].domain, anything).subtract(writes)
        sometimes = sometimes.subtract(missed.project_out(polyhedra.IN, depth, 1))
    return reads.project_out(polyhedra.IN, depth, 1), sometimes


def _surely_writes(access: Access) -> bool:
    subscripts = access.element.subscripts
    exact = all(isinstance(at, Index) and polyhedra.affine(at, access.axes) is not None for at in subscripts)
    return access.writes and access.reduction is None and exact
