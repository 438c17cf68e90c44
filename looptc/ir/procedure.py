"""A graph, with its steps, as one loop program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Literal

import islpy as isl
import numpy as np

from looptc.errors import Location
from looptc.fusion.elements import extents_of
from looptc.fusion.fuse import Fused
from looptc.fusion.stages import Stage
from looptc.graph import nodes, steps
from looptc.graph.nodes import Graph, Node, Variable
from looptc.graph.placement import root_of, stored_nodes
from looptc.ir.enclosure import UNBOUNDED, Enclosure
from looptc.ir.loops import Block, Loop, LoopProgram, Names, Nest, map_blocks, wrap
from looptc.ir.lowering import Lowering, stage_stem
from looptc.ir.segments import Place, can_write_directly, output_stages, per_iteration, relocate, view_place
from looptc.ir.statements import Apply as ApplyPrimitive
from looptc.ir.statements import (
    Buffer,
    Define,
    Element,
    Exit,
    Expression,
    HandOver,
    Holds,
    IndexValue,
    Number,
    Raise,
    Resize,
    Statement,
    Store,
)
from looptc.ir.verify import verify_order
from looptc.shapes.dims import Dim
from looptc.shapes.index import ONE, ZERO, Index, maximum, product
from looptc.walk import postorder


def lower(graph: Graph, fuse: Callable[[Graph], Fused]) -> tuple[LoopProgram, set[Buffer]]:
    """The program, and the buffers of its local variables."""
    procedure = _Procedure(graph, fuse)
    program = procedure.run()
    variables = {
        procedure.buffers[leaf] for key, leaf in procedure.leaves.items() if isinstance(key, Variable)
    }
    return program, {buffer for buffer in variables if buffer.role == "temporary"}


class _Procedure:
    def __init__(self, graph: Graph, fuse: Callable[[Graph], Fused]) -> None:
        self.graph, self.shapes, self.fuse = graph, graph.shapes, fuse
        self.stored = stored_nodes(graph)
        self.buffer_names = Names()
        # What a segment sees of an array, a variable or a stored node: a leaf, with its buffer.
        self.leaves: dict[Node | Variable, Node] = {}
        self.buffers: dict[Node, Buffer] = {}
        # Where those buffers really are, for the ones that have a copy in each iteration.
        self.places: dict[Buffer, Place] = {}
        self.constants: dict[Buffer, np.ndarray[Any, Any]] = {}
        self.inputs = tuple(self._input(node) for node in graph.inputs)
        self.loop_names = Names([*(buffer.name for buffer in self.inputs), *self.shapes.labels])

    def run(self) -> LoopProgram:
        self.outputs: list[Buffer] = []
        nests: list[Nest] = []
        for nest in self._steps(self.graph.steps, Enclosure(self.shapes), self._results):
            if not nest:
                continue
            # Scalar work is not a nest of its own.
            if nests and not (_has_loop(nest) and _has_loop(nests[-1])):
                nests[-1] += nest
            else:
                nests.append(nest)
        graph, outputs = self.graph, tuple(self.outputs)
        return LoopProgram(
            graph.name, tuple(nests), self.inputs, self.constants, outputs, self.shapes, graph.strict_fp
        )

    def _steps(
        self,
        body: Sequence[steps.Step],
        where: Enclosure,
        last: Callable[[Enclosure], list[Nest]] | None = None,
    ) -> list[Nest]:
        nests: list[Nest] = []
        outer: list[tuple[list[Nest], Loop]] = []
        for step in body:
            if isinstance(step, steps.Let):
                before, value = self._scalar(step.value, where)
                where, definition = self._let(value, where, step.value.where, step.symbol)
                outer.append((nests + before, where.loops[-1]))
                nests = [(definition,)]
            else:
                nests += self._step(step, where)
        nests += last(where) if last else []
        for before, loop in reversed(outer):
            nests = [*before, _around([loop], nests)]
        return nests

    def _step(self, step: steps.Step, where: Enclosure) -> list[Nest]:
        match step:
            case steps.Made(made):
                return self._store([node for node in made if node in self.stored], where)
            case steps.Assign():
                return self._assign(step, where)
            case steps.Verify(check):
                return self._segment([], [], where, checks=[check])
            case steps.Fail(error, message):
                return [(_block("fail", Raise(Number(np.True_), error, message), where, None),)]
            case steps.Leave(symbol, condition):
                before, value = self._scalar(condition, where)
                return [
                    *before,
                    (_block("leave", Exit(value, str(where.names[symbol])), where, condition.where),),
                ]
            case steps.Repeat(symbol, body):
                loop = Loop(self._loop_name(symbol), Index.of(UNBOUNDED), (), kind="while")
                counter = Index.of(loop.name)
                return [
                    _around(
                        [loop], self._steps(body, where.inside(loop, [counter, UNBOUNDED - counter], symbol))
                    )
                ]
            case steps.ForRange():
                return self._for_range(step, where)
            case steps.Branch():
                return self._branch(step, where)
        raise AssertionError(f"unexpected step {step}")

    def _loop_name(self, symbol: str | None, stem: str = "size") -> str:
        label = self.shapes.labels[symbol] if symbol else stem
        return self.loop_names.fresh(label if label.isidentifier() else stem)

    def _let(
        self,
        value: Expression,
        where: Enclosure,
        location: Location | None,
        symbol: str | None = None,
        kind: Literal["let", "if"] = "let",
    ) -> tuple[Enclosure, Block]:
        loop = Loop(self._loop_name(symbol, "taken" if kind == "if" else "size"), ONE, (), kind=kind)
        low = 0 if kind == "if" or symbol in self.shapes.sizes else -UNBOUNDED
        variable = Index.of(loop.name)
        inside = where.inside(loop, [variable - low, (1 if kind == "if" else UNBOUNDED) - variable], symbol)
        return inside, _block(f"{loop.name}.value", Define(value), inside, location)

    def _exactly(
        self,
        indices: Sequence[Index],
        where: Enclosure,
        inner: Callable[[Enclosure, dict[Index, Index]], list[Nest]],
    ) -> list[Nest]:
        """Gives `inner` a variable for each index that isl cannot hold as a bound."""
        aliases: dict[Index, Index] = {}
        lets = []
        for index in indices:
            if index not in aliases and not where.is_exact(index):
                where, definition = self._let(IndexValue(index), where, None)
                aliases[index] = Index.of(where.loops[-1].name)
                lets.append((where.loops[-1], definition))
        nests = inner(where, aliases)
        for loop, definition in reversed(lets):
            nests = [_around([loop], [(definition,), *nests])]
        return nests

    def _for_range(self, step: steps.ForRange, where: Enclosure) -> list[Nest]:
        ends = where.index(step.start), where.index(step.stop)

        def build(where: Enclosure, aliases: dict[Index, Index]) -> list[Nest]:
            start, stop = (aliases.get(end, end) for end in ends)
            lowest = where.span(start)[0]
            extent = where.span(stop)[1] - lowest
            extent = extent if where.is_nonnegative(extent) else maximum(extent, 0)
            loop = Loop(self._loop_name(step.symbol, "i"), extent, (), lowest)
            counter = Index.of(loop.name)
            inside = where.inside(loop, [counter - start, stop - 1 - counter], step.symbol)
            return [_around([loop], self._steps(step.body, inside))]

        return self._exactly(ends, where, build)

    def _branch(self, step: steps.Branch, where: Enclosure) -> list[Nest]:
        def sides(where: Enclosure, taken: isl.Set) -> list[Nest]:
            body = self._steps(step.body, where.restricted(taken))
            return body + self._steps(step.otherwise, where.restricted(where.domain.subtract(taken)))

        if isinstance(step.condition, Node):
            before, value = self._scalar(step.condition, where)
        else:
            cases = [tuple(map(where.index, case)) for case in step.condition]
            if all(where.is_exact(bound) for case in cases for bound in case):
                nothing = where.domain.subtract(where.domain)
                return sides(
                    where, reduce(isl.Set.union, (where.points([], case) for case in cases), nothing)
                )
            tests: list[Expression] = [Holds(case or (ZERO,)) for case in cases]
            before, value = [], reduce(lambda a, b: ApplyPrimitive("bitwise_or", (a, b), a.dtype), tests)
        location = step.condition.where if isinstance(step.condition, Node) else None
        inside, definition = self._let(value, where, location, kind="if")
        taken = inside.points([], [Index.of(inside.axes[-1]) - 1])
        return [*before, _around(inside.loops[-1:], [(definition,), *sides(inside, taken)])]

    def _scalar(self, node: Node, where: Enclosure) -> tuple[list[Nest], Expression]:
        """A value at rank 0 as an expression, and whatever has to run before it."""
        _, place = self._temporary("t", node, where)
        nests = self._segment([node], [place], where)
        match nests:
            case [(Block(statement=Store(value=value, reduction=None)),)]:
                return [], value
        return nests, Element(place.buffer, place.locate(()))

    def _store(self, values: Sequence[Node], where: Enclosure) -> list[Nest]:
        temporaries = [self._temporary("t", node, where) for node in values]
        nests = self._segment(values, [place for _, place in temporaries], where)
        for node, (buffer, _) in zip(values, temporaries, strict=True):
            self.leaves[node] = self._leaf(buffer, node)
        return nests

    def _assign(self, step: steps.Assign, where: Enclosure) -> list[Nest]:
        variables = [root_of(target) for target in step.targets]
        buffers = [self.buffers[self._variable(root_of(t), t, where)] for t in step.targets]
        # The last of two assignments to one element wins, and a resize loses the old value: both need copies.
        late = [variable.shape is None or variables.count(variable) > 1 for variable in variables]
        wholes = [self.places.get(buffer) or per_iteration(buffer, ()) for buffer in buffers]
        copies: dict[int, Node] = {}
        wanted = [None if is_late else whole for whole, is_late in zip(wholes, late, strict=True)]
        nests = self._segment(step.values, wanted, where, step.targets, copies, location=step.where)
        for position, leaf in sorted(copies.items()):
            target = step.targets[position]
            if variables[position].shape is None:
                shape = [where.index(dim) for dim in target.shape]
                resize = Resize(IndexValue(product(shape)), buffers[position], tuple(map(IndexValue, shape)))
                nests.append((_block(f"{buffers[position].name}.resize", resize, where, step.where),))
            nests += self._segment([leaf], [wholes[position]], where, [target], location=step.where)
        return nests

    def _results(self, where: Enclosure) -> list[Nest]:
        computed = [node for node in self.graph.outputs if not isinstance(node.operation, nodes.Release)]
        fresh: list[Buffer] = []
        nests = self._segment(
            computed, [None] * len(computed), where, checks=self.graph.checks, results=fresh
        )
        made = iter(fresh)
        for node in self.graph.outputs:
            if isinstance(node.operation, nodes.Release):
                self.outputs.append(Buffer(self.buffer_names.fresh("out"), node.dtype, (), "output"))
                source = self.buffers[self.leaves[node.operation.variable]]
                handing = HandOver(Element(self.outputs[-1], ()), source)
                nests.append((_block(self.outputs[-1].name, handing, where, node.where),))
            else:
                self.outputs.append(next(made))
        return nests

    def _segment(
        self,
        values: Sequence[Node],
        wholes: Sequence[Place | None],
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
        fused = self.fuse(self._subgraph(values, checks, where))
        extents = [e.substitute(where.names) for stage in fused.refinements for e in stage.extents.values()]

        def build(inside: Enclosure, aliases: dict[Index, Index]) -> list[Nest]:
            finals = output_stages(fused)
            buffers: dict[Stage | Node, Buffer] = {node: self.buffers[node] for node in fused.graph.inputs}
            for stage in (*finals, *(stage for stage in fused.refinements if stage.output is None)):
                whole = None if stage.output is None else wholes[stage.output]
                buffers[stage] = self._stage_buffer(stage, whole, results is not None, inside)
            nests = Lowering(fused, inside, buffers, aliases, self.loop_names).nests()
            for nest in nests:
                verify_order(nest, len(inside.loops))
            nests = relocate(nests, self.places)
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
                if place is None or (
                    views and not can_write_directly(nests, buffer, place, len(inside.loops))
                ):
                    assert copies is not None, "only an assignment can overlap its own operands"
                    spare, whole = self._temporary("new", values[position], where)
                    copies[position], name = self._leaf(spare, values[position]), spare.name
                    place = view_place(stage, None, whole, inside)
                nests = [_relabelled(nest, buffer, name, location) for nest in nests]
                places[buffer] = place
            return relocate(nests, places) if inside.loops or results is None else nests

        return self._exactly(extents, where, build)

    def _stage_buffer(self, stage: Stage, whole: Place | None, is_result: bool, where: Enclosure) -> Buffer:
        shape = tuple(where.room(stage.extents[axis].substitute(where.names)) for axis in stage.kept)
        stem = stage_stem(stage)
        if stage.output is not None and is_result:
            stem = stage.name or "out"
            return Buffer(self.buffer_names.fresh(stem), stage.node.dtype, shape, "output")
        return Buffer(whole.buffer.name if whole else self.buffer_names.fresh(stem), stage.node.dtype, shape)

    def _subgraph(self, values: Sequence[Node], checks: Sequence[Node], where: Enclosure) -> Graph:
        """The part of the graph that this step computes, over leaves for all that is in memory."""
        new: dict[Node, Node] = {}
        for node in postorder([*checks, *values], lambda node: () if node in self.leaves else node.inputs):
            if node in self.leaves:
                new[node] = self.leaves[node]
            elif isinstance(node.operation, nodes.Read):
                new[node] = self._variable(node.operation.variable, node, where)
            elif isinstance(node.operation, nodes.Constant):
                buffer = Buffer(
                    self.buffer_names.fresh("table"), node.dtype, self._shape(node.shape, where), "constant"
                )
                self.constants[buffer] = node.operation.array
                new[node] = self.leaves[node] = node
                self.buffers[node] = buffer
            else:
                sources = tuple(new[source] for source in node.inputs)
                new[node] = node if sources == node.inputs else replace(node, inputs=sources)
        leaves = tuple(node for node in dict.fromkeys(new.values()) if node in self.buffers)
        outputs, tests = (tuple(new[node] for node in roots) for roots in (values, checks))
        return replace(self.graph, inputs=leaves, outputs=outputs, checks=tests, steps=())

    def _shape(self, shape: Sequence[Dim], where: Enclosure) -> tuple[Index, ...]:
        return tuple(where.room(where.index(dim)) for dim in shape)

    def _leaf(self, buffer: Buffer, like: Node) -> Node:
        # Rows of a buffer with room to spare are not contiguous, but nothing relies on that before codegen.
        leaf = Node(nodes.Input(-1, buffer.name), (), like.shape, like.dtype, like.where)
        self.buffers[leaf] = buffer
        return leaf

    def _input(self, node: Node) -> Buffer:
        assert isinstance(node.operation, nodes.Input)
        name, strides = self.buffer_names.fresh(node.operation.name), node.operation.strides
        steps = None if strides is None else extents_of(strides, self.shapes)
        self.buffers[node] = Buffer(name, node.dtype, extents_of(node.shape, self.shapes), "input", steps)
        return self.buffers[node]

    def _temporary(self, stem: str, like: Node, where: Enclosure) -> tuple[Buffer, Place]:
        buffer = Buffer(self.buffer_names.fresh(stem), like.dtype, self._shape(like.shape, where))
        self.places[buffer] = per_iteration(buffer, where.loops)
        return buffer, self.places[buffer]

    def _variable(self, variable: Variable, seen_as: Node, where: Enclosure) -> Node:
        if variable.argument is not None:
            return variable.argument
        while not isinstance(seen_as.operation, nodes.Read):
            seen_as = seen_as.inputs[0]
        if variable not in self.leaves:
            name = self.buffer_names.fresh(variable.name)
            if variable.shape is None:
                dims = tuple(Index.of(f"{name}.shape[{axis}]") for axis in range(len(seen_as.shape)))
                buffer = Buffer(name, variable.dtype, dims, "growable")
            else:
                buffer = Buffer(name, variable.dtype, self._shape(variable.shape, where))
                # A shape that depends on a loop's variable ties the variable's life to that iteration.
                used = {name for dim in variable.shape for name in where.index(dim).variables}
                depth = max((k + 1 for k, axis in enumerate(where.axes) if axis in used), default=0)
                if depth:
                    self.places[buffer] = per_iteration(buffer, where.loops[:depth])
            self.leaves[variable] = self._leaf(buffer, seen_as)
        known = self.leaves[variable]
        return known if variable.shape is not None else self._leaf(self.buffers[known], seen_as)


def _block(name: str, statement: Statement, where: Enclosure, location: Location | None) -> Block:
    return Block(name, where.axes, where.domain, statement, location)


def _relabelled(nest: Nest, buffer: Buffer, name: str, location: Location | None) -> Nest:
    def change(block: Block) -> list[Block]:
        if block.target is None or block.target.buffer is not buffer:
            return [block]
        return [
            replace(block, name=name + block.name.removeprefix(buffer.name), where=location or block.where)
        ]

    return map_blocks(nest, change)


def _around(loops: Sequence[Loop], nests: Sequence[Nest]) -> Nest:
    body = [tree for nest in nests for tree in nest]
    return wrap(loops, body) if body else ()


def _has_loop(nest: Nest) -> bool:
    return any(isinstance(tree, Loop) for tree in nest)
