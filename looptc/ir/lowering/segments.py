"""Fuses and lowers the pure values that one statement needs, and stores them where it wants them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from looptc.fusion import elements
from looptc.fusion.fuse import Fused
from looptc.fusion.stages import Stage
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.ir.analysis.dependences import conflicts, in_order, runs_once
from looptc.ir.loops import Loop, Nest, blocks_in, map_blocks
from looptc.ir.lowering.enclosure import UNBOUNDED, Enclosure
from looptc.ir.statements import Buffer, BufferPart, Store, Subscripts
from looptc.symbolic.index import Index


def per_iteration(buffer: Buffer, loops: Sequence[Loop]) -> BufferPart:
    """A buffer with one copy of `buffer` for each iteration, so that the loops carry nothing through it."""
    loops = [loop for loop in loops if not runs_once(loop)]
    if not loops:
        return BufferPart(buffer)
    shape = tuple(loop.extent if loop.kind == "for" else Index.of(UNBOUNDED) for loop in loops)
    iteration = tuple(Index.of(loop.name) - (loop.start if loop.kind == "for" else 0) for loop in loops)
    return BufferPart(replace(buffer, shape=shape + buffer.shape), lambda subscripts: iteration + subscripts)


def relocate(nests: Sequence[Nest], places: Mapping[Buffer, BufferPart]) -> list[Nest]:
    return [map_blocks(nest, lambda block: [block.relocated(places)]) if places else nest for nest in nests]


def view_place(stage: Stage, view: Node | None, whole: BufferPart, enclosure: Enclosure) -> BufferPart:
    """Where the stage's buffer lies, if the stage's value is `view` of the array at `whole`, or all of it."""
    shapes, ranges = enclosure.shapes, stage.ranges(enclosure.shapes)
    index = [
        elements.flatten([Index.of(axis) for axis in axes], [stage.extents[axis] for axis in axes])
        for axes in stage.layout
    ]
    element = elements.NodeElement(view or stage.node, tuple(index))
    while view is not None and not isinstance(element.node.operation, nodes.Read):
        (element,) = elements.operands(element, shapes, ranges)

    def locate(subscripts: Subscripts) -> Subscripts:
        given = dict(zip(map(Index.of, stage.kept), subscripts, strict=True))
        known = enclosure.names | {str(axis): at for axis, at in given.items() if isinstance(at, Index)}
        return whole.locate(
            tuple(given[at] if at in given else at.substitute(known) for at in element.subscripts)
        )

    return BufferPart(whole.buffer, locate)


def output_stages(fused: Fused) -> list[Stage]:
    found = {stage.output: stage for stage in fused.refinements if stage.output is not None}
    return [found[position] for position in range(len(found))]


def can_write_directly(nests: Sequence[Nest], result: Buffer, place: BufferPart, depth: int) -> bool:
    """Whether storing `result` at `place` as it is computed changes no element before it has been read."""
    blocks = [block for nest in nests for block in blocks_in(nest)]
    if any(
        access.element.buffer is result and access.element.is_gather for b in blocks for access in b.accesses
    ):
        return False
    for position, block in enumerate(blocks):
        if block.target is None or block.target.buffer is not result:
            continue
        target = place.at(block.target.subscripts)
        writer = replace(block, statement=Store(target, block.statement.value))
        for conflict in conflicts([writer], blocks, place.buffer):
            leads = position < blocks.index(conflict.second)
            if conflict.first_access.writes and any(in_order(conflict, depth, leads)):
                return False
    return True
