"""Specialises a program for symbolic sizes that are multiples, so that its rows are known to be aligned.

x: float32[m, n]   ->   x: float32[m, 4 * n]
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from math import gcd

import islpy as isl

from looptc.ir.loops import Block, LoopProgram, Tree
from looptc.ir.statements import Buffer, Element, map_elements, substitute
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index


def aligning_factors(program: LoopProgram, alignment: int) -> dict[str, int]:
    """What each symbol must be a multiple of, for the rows that it measures to start at aligned bytes."""
    factors: dict[str, int] = {}
    buffers = {buffer for tree in program.trees for buffer in tree.buffers if buffer.role != "temporary"}
    for stride in (stride for buffer in buffers for stride in buffer.byte_strides):
        for name in stride.variables & program.shapes.labels.keys():
            if (factor := alignment // gcd(alignment, stride.terms.get((name,), 0))) > 1:
                factors[name] = max(factor, factors.get(name, 1))
    return dict(sorted(factors.items()))


def with_multiples(program: LoopProgram, factors: Mapping[str, int]) -> LoopProgram:
    """In the result, each of these symbols stands for its old value divided by its factor."""
    if not factors:
        return program
    values = {name: Index.of(name) * factor for name, factor in factors.items()}

    @cache
    def scaled(buffer: Buffer) -> Buffer:
        if buffer.role == "growable":
            return buffer
        strides = buffer.strides and tuple(stride.substitute(values) for stride in buffer.strides)
        return replace(buffer, shape=tuple(size.substitute(values) for size in buffer.shape), strides=strides)

    def move(element: Element) -> Element:
        return replace(element, buffer=scaled(element.buffer))

    def change(tree: Tree) -> Tree:
        if isinstance(tree, Block):
            statement = map_elements(substitute(tree.statement, values), move)
            return replace(tree, domain=_domain(tree, values), statement=statement, history=())
        start, extent = tree.start.substitute(values), tree.extent.substitute(values)
        return replace(tree, start=start, extent=extent, body=tuple(map(change, tree.body)))

    return replace(
        program,
        nests=tuple(tuple(map(change, nest)) for nest in program.nests),
        inputs=tuple(map(scaled, program.inputs)),
        constants={scaled(buffer): array for buffer, array in program.constants.items()},
        outputs=tuple(map(scaled, program.outputs)),
        shapes=program.shapes.divided(factors),
    )


def _domain(block: Block, values: Mapping[str, Index]) -> isl.Set:
    terms = [term.substitute(values) for term in polyhedra.parameters(block.domain)]
    points = block.domain.move_dims(polyhedra.SET, 0, polyhedra.PARAMETER, 0, len(terms))
    anonymous = points.reset_space(polyhedra.universe(len(terms) + len(block.axes)).get_space())
    return polyhedra.preimage(anonymous, [*terms, *map(Index.of, block.axes)], block.axes)
