"""Computes the values that a statement needs, and writes them to temporaries, variables or results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from looptc.errors import Location
from looptc.fusion.fuse import Fused
from looptc.fusion.stages import Stage
from looptc.graph import nodes, statements
from looptc.graph.nodes import Node, root_of
from looptc.graph.program import Graph
from looptc.ir.analysis.verify import verify_order
from looptc.ir.loops import Block, Nest, map_blocks
from looptc.ir.lowering.enclosure import Enclosure
from looptc.ir.lowering.leaves import Leaves
from looptc.ir.lowering.lets import Lets, block_at
from looptc.ir.lowering.nests import Lowering, stage_stem
from looptc.ir.lowering.segments import (
    can_write_directly,
    output_stages,
    per_iteration,
    relocate,
    view_place,
)
from looptc.ir.statements import (
    Buffer,
    BufferPart,
    Element,
    Expression,
    HandOver,
    IndexValue,
    Resize,
    Store,
)
from looptc.symbolic import budgets
from looptc.symbolic.index import Index, product


class Assigner:
    def __init__(self, leaves: Leaves, lets: Lets, fuse: Callable[[Graph], Fused]) -> None:
        self.graph, self.leaves, self.lets, self.fuse = leaves.graph, leaves, lets, fuse
        self.outputs: list[Buffer] = []

    def scalar(self, node: Node, where: Enclosure) -> tuple[list[Nest], Expression]:
        """A value at rank 0 as an expression, and whatever has to run before it."""
        _, place = self.leaves.temporary("t", node, where)
        nests = self._segment([node], [place], where)
        match nests:
            case [(Block(statement=Store(value=value, reduction=None)),)]:
                return [], value
        return nests, place.at(())

    def store(self, values: Sequence[Node], where: Enclosure) -> list[Nest]:
        temporaries = [self.leaves.temporary("t", node, where) for node in values]
        nests = self._segment(values, [place for _, place in temporaries], where)
        for node, (buffer, _) in zip(values, temporaries, strict=True):
            self.leaves.of[node] = self.leaves.leaf(buffer, node)
        return nests

    def assign(self, statement: statements.Assign, where: Enclosure) -> list[Nest]:
        variables = [root_of(target) for target in statement.targets]
        buffers = [self.leaves.buffers[self.leaves.variable(root_of(t), t, where)] for t in statement.targets]
        if isinstance(statement.values[0].operation, nodes.Reserve):
            reserved = zip(buffers, statement.values, strict=True)
            return [_resize(buffer, room, where, statement.where, keeps=True) for buffer, room in reserved]
        resizes = [
            x.shape is None and not t.inputs for x, t in zip(variables, statement.targets, strict=True)
        ]
        sources = self.leaves.subgraph(statement.values, (), where).inputs if any(resizes) else ()
        read = {self.leaves.buffers[source] for source in sources}
        # The last of two assignments to one element wins, and a resize loses the old value: both need copies.
        late = [
            (is_resized and buffer in read) or variables.count(variable) > 1
            for variable, buffer, is_resized in zip(variables, buffers, resizes, strict=True)
        ]

        def resized(position: int) -> list[Nest]:
            buffer, target = buffers[position], statement.targets[position]
            return [_resize(buffer, target, where, statement.where, keeps=False)] if resizes[position] else []

        wholes = [self.leaves.places.get(buffer) or BufferPart(buffer) for buffer in buffers]
        copies: dict[int, Node] = {}
        wanted = [None if is_late else whole for whole, is_late in zip(wholes, late, strict=True)]
        nests = [nest for position, is_late in enumerate(late) if not is_late for nest in resized(position)]
        nests += self._segment(
            statement.values, wanted, where, statement.targets, copies, location=statement.where
        )
        for position, leaf in sorted(copies.items()):
            target = statement.targets[position]
            nests += resized(position) if late[position] else []
            nests += self._segment([leaf], [wholes[position]], where, [target], location=statement.where)
        return nests

    def compute(self, value: Node, place: BufferPart, where: Enclosure) -> list[Nest]:
        return self._segment([value], [place], where)

    def check(self, check: Node, where: Enclosure) -> list[Nest]:
        return self._segment([], [], where, checks=[check])

    def results(self, where: Enclosure) -> list[Nest]:
        computed = [node for node in self.graph.outputs if not isinstance(node.operation, nodes.Release)]
        fresh: list[Buffer] = []
        nests = self._segment(
            computed, [None] * len(computed), where, checks=self.graph.checks, results=fresh
        )
        made = iter(fresh)
        for node in self.graph.outputs:
            if isinstance(node.operation, nodes.Release):
                self.outputs.append(Buffer(self.leaves.buffer_names.fresh("out"), node.dtype, (), "output"))
                source = self.leaves.buffers[self.leaves.of[node.operation.variable]]
                handing = HandOver(Element(self.outputs[-1], ()), source)
                nests.append((block_at(self.outputs[-1].name, handing, where, node.where),))
            else:
                self.outputs.append(next(made))
        return nests

    def _segment(
        self,
        values: Sequence[Node],
        wholes: Sequence[BufferPart | None],
        where: Enclosure,
        views: Sequence[Node] | None = None,
        copies: dict[int, Node] | None = None,
        checks: Sequence[Node] = (),
        results: list[Buffer] | None = None,
        location: Location | None = None,
    ) -> list[Nest]:
        """Computes each value into its view of a place.

        With `results` the values go to fresh outputs instead. A value that has no place, or cannot be
        written while the place is being read, goes to a temporary, which is entered in `copies`.
        """
        if not values and not checks:
            return []
        fused = self.fuse(self.leaves.subgraph(values, checks, where))
        extents = [e.substitute(where.names) for stage in fused.refinements for e in stage.extents.values()]

        def build(inside: Enclosure, aliases: dict[Index, Index]) -> list[Nest]:
            finals = output_stages(fused)
            buffers: dict[Stage | Node, Buffer] = {
                node: self.leaves.buffers[node] for node in fused.graph.inputs
            }
            for stage in (*finals, *(stage for stage in fused.refinements if stage.output is None)):
                whole = None if stage.output is None else wholes[stage.output]
                buffers[stage] = self._stage_buffer(stage, whole, results is not None, inside)
            nests = Lowering(fused, inside, buffers, aliases, self.lets).nests()
            for nest in nests:
                verify_order(nest, len(inside.loops))
            nests = relocate(nests, self.leaves.places)
            places = {
                buffers[s]: per_iteration(buffers[s], inside.loops)
                for s in fused.refinements
                if s.output is None
            }
            for position, (stage, whole) in enumerate(zip(finals, wholes, strict=True)):
                buffer, view = buffers[stage], None if views is None else views[position]
                if results is not None:
                    results.append(buffer)
                    continue
                place = None if whole is None else view_place(stage, view, whole, inside)
                name = buffer.name
                depth = len(inside.loops)
                if place is None or (
                    views and not budgets.proves(partial(can_write_directly, nests, buffer, place, depth))
                ):
                    assert copies is not None, "only an assignment can overlap its own operands"
                    spare, whole = self.leaves.temporary("new", values[position], where)
                    copies[position], name = self.leaves.leaf(spare, values[position]), spare.name
                    place = view_place(stage, None, whole, inside)
                nests = [_relabelled(nest, buffer, name, location) for nest in nests]
                places[buffer] = place
            return relocate(nests, places) if inside.loops or results is None else nests

        return self.lets.exactly(extents, where, build)

    def _stage_buffer(
        self, stage: Stage, whole: BufferPart | None, is_result: bool, where: Enclosure
    ) -> Buffer:
        shape = tuple(where.room(stage.extents[axis].substitute(where.names)) for axis in stage.kept)
        stem = stage_stem(stage)
        if stage.output is not None and is_result:
            stem = stage.name or "out"
            return Buffer(self.leaves.buffer_names.fresh(stem), stage.node.dtype, shape, "output")
        return Buffer(
            whole.buffer.name if whole else self.leaves.buffer_names.fresh(stem), stage.node.dtype, shape
        )


def _resize(buffer: Buffer, like: Node, where: Enclosure, location: Location | None, keeps: bool) -> Nest:
    shape = [where.index(dim) for dim in like.shape]
    resize = Resize(IndexValue(product(shape)), buffer, tuple(map(IndexValue, shape)), keeps)
    return (block_at(f"{buffer.name}.resize", resize, where, location),)


def _relabelled(nest: Nest, buffer: Buffer, name: str, location: Location | None) -> Nest:
    def change(block: Block) -> list[Block]:
        if block.result is not buffer:
            return [block]
        return [
            replace(block, name=name + block.name.removeprefix(buffer.name), where=location or block.where)
        ]

    return map_blocks(nest, change)
