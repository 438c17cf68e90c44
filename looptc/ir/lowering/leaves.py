"""The buffers of a graph's arguments, constants, variables and stored nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from looptc.fusion.elements import extents_of
from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable, read_under
from looptc.graph.program import Graph
from looptc.ir.loops import Names
from looptc.ir.lowering.enclosure import Enclosure
from looptc.ir.lowering.segments import per_iteration
from looptc.ir.statements import Buffer, BufferPart
from looptc.support.walk import postorder
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index


class Leaves:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.shapes = graph, graph.shapes
        self.buffer_names = Names()
        # What a segment sees of an array, a variable or a stored node: a leaf, with its buffer.
        self.of: dict[Node | Variable, Node] = {}
        self.buffers: dict[Node, Buffer] = {}
        # Where those buffers really are, for the ones that have a copy in each iteration.
        self.places: dict[Buffer, BufferPart] = {}
        self.constants: dict[Buffer, np.ndarray[Any, Any]] = {}
        self.inputs = tuple(self._input(node) for node in graph.inputs)

    def local_variables(self) -> set[Buffer]:
        variables = (self.buffers[leaf] for key, leaf in self.of.items() if isinstance(key, Variable))
        return {buffer for buffer in variables if buffer.role == "temporary"}

    def subgraph(self, values: Sequence[Node], checks: Sequence[Node], where: Enclosure) -> Graph:
        """The part of the graph that this statement computes, over leaves for all that is in memory."""
        new: dict[Node, Node] = {}
        for node in postorder([*checks, *values], lambda node: () if node in self.of else node.inputs):
            if node in self.of:
                new[node] = self.of[node]
            elif isinstance(node.operation, nodes.Read):
                new[node] = self.variable(node.operation.variable, node, where)
            elif isinstance(node.operation, nodes.Constant):
                buffer = Buffer(
                    self.buffer_names.fresh("table"), node.dtype, self._shape(node.shape, where), "constant"
                )
                self.constants[buffer] = node.operation.array
                new[node] = self.of[node] = node
                self.buffers[node] = buffer
            else:
                sources = tuple(new[source] for source in node.inputs)
                new[node] = node.with_inputs(sources)
        leaves = tuple(node for node in dict.fromkeys(new.values()) if node in self.buffers)
        outputs, tests = (tuple(new[node] for node in roots) for roots in (values, checks))
        return replace(self.graph, inputs=leaves, outputs=outputs, checks=tests, statements=())

    def leaf(self, buffer: Buffer, like: Node) -> Node:
        # Rows of a buffer with room to spare are not contiguous, but nothing relies on that before codegen.
        leaf = Node(nodes.Input(-1, buffer.name), (), like.shape, like.dtype, like.where)
        self.buffers[leaf] = buffer
        return leaf

    def temporary(self, stem: str, like: Node, where: Enclosure) -> tuple[Buffer, BufferPart]:
        buffer = Buffer(self.buffer_names.fresh(stem), like.dtype, self._shape(like.shape, where))
        self.places[buffer] = per_iteration(buffer, where.loops)
        return buffer, self.places[buffer]

    def variable(self, variable: Variable, seen_as: Node, where: Enclosure) -> Node:
        if variable.argument is not None:
            return variable.argument
        seen_as = read_under(seen_as)
        if variable not in self.of:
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
            self.of[variable] = self.leaf(buffer, seen_as)
        known = self.of[variable]
        return known if variable.shape is not None else self.leaf(self.buffers[known], seen_as)

    def _shape(self, shape: Sequence[Dim], where: Enclosure) -> tuple[Index, ...]:
        return tuple(where.room(where.index(dim)) for dim in shape)

    def _input(self, node: Node) -> Buffer:
        assert isinstance(node.operation, nodes.Input)
        name, strides = self.buffer_names.fresh(node.operation.name), node.operation.strides
        steps = None if strides is None else extents_of(strides, self.shapes)
        self.buffers[node] = Buffer(name, node.dtype, extents_of(node.shape, self.shapes), "input", steps)
        return self.buffers[node]
