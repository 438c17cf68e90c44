"""Gathers a graph's operators into as few kernels as those that stay in PyTorch allow.

Each node gets a stage, as early as its inputs permit. PyTorch runs the even stages, and each odd one is a
kernel. A view, or a tensor that is made from nothing, has no stage: it is repeated wherever it is used.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from looptc.support.walk import postorder
from looptc.torch.kernels import GraphKernel
from looptc.torch.operators import lowering_for
from looptc.torch.sizes import SizeSources, is_size


def with_kernels(module: GraphModule, left_to_pytorch: Counter[str]) -> GraphModule:
    return _Partition(module, left_to_pytorch).rebuilt()


class _Partition:
    def __init__(self, module: GraphModule, left_to_pytorch: Counter[str]) -> None:
        self._module, self._left_to_pytorch = module, left_to_pytorch
        self._sizes = SizeSources(module.graph)
        self._stage: dict[Node, int] = {}
        self._floating: set[Node] = set()
        self._graph = Graph()
        self._new: dict[Node, Node] = {}
        last_effect = 0
        for node in module.graph.nodes:
            stage = max((self._stage[source] for source in node.all_input_nodes), default=0)
            lowering = lowering_for(node) if self._sizes.cover(node) else None
            if node.target is operator.getitem:
                self._floating.update([node] * (node.args[0] in self._floating))
            elif (lowering and lowering.is_free) or (is_size(node) and self._sizes.cover(node)):
                self._floating.update([node] * (node.op != "placeholder"))
            elif lowering:
                stage |= 1
            else:
                stage += stage % 2
                if node.op == "call_function" and _has_effect(node):
                    stage = last_effect = max(stage, last_effect)
            self._stage[node] = stage

    def rebuilt(self) -> GraphModule:
        stages: dict[int, list[Node]] = defaultdict(list)
        *nodes, output = self._module.graph.nodes
        for node in nodes:
            if node not in self._floating:
                stages[self._stage[node]].append(node)
        wanted: dict[int, dict[Node, None]] = defaultdict(dict)
        for stage, members in [*stages.items(), (-1, [output])]:
            for source in self._sources(members, in_kernel=stage > 0 and stage % 2 == 1):
                if self._stage[source] != stage:
                    wanted[self._stage[source]][source] = None
        for stage, members in sorted(stages.items()):
            if stage % 2:
                self._call_kernel(members, [*wanted[stage]])
            else:
                self._left_to_pytorch.update(_operators(members))
                for node in members:
                    self._copy(node)
        self._copy(output)
        return GraphModule(self._module, self._graph)

    def _inputs(self, node: Node, in_kernel: bool) -> list[Node]:
        """A kernel works its sizes out from its symbols."""
        return [source for source in node.all_input_nodes if not (in_kernel and is_size(source))]

    def _with_floating(self, members: Iterable[Node], in_kernel: bool) -> list[Node]:
        own = dict.fromkeys(members)
        return postorder(
            own, lambda node: [x for x in self._inputs(node, in_kernel) if x in self._floating or x in own]
        )

    def _sources(self, members: Iterable[Node], in_kernel: bool) -> list[Node]:
        """What the nodes read from others, through views."""
        inside = dict.fromkeys(self._with_floating(members, in_kernel))
        return [*{x: None for node in inside for x in self._inputs(node, in_kernel) if x not in inside}]

    def _copy(self, node: Node) -> Node:
        if node not in self._new:
            self._new[node] = self._graph.node_copy(node, self._copy)
        return self._new[node]

    def _call_kernel(self, members: list[Node], outputs: list[Node]) -> None:
        nodes, inputs = self._with_floating(members, in_kernel=True), self._sources(members, in_kernel=True)
        symbols = self._sizes.beyond(nodes, inputs)
        kernel = GraphKernel(
            nodes, inputs, [*symbols], outputs, lambda: self._left_to_pytorch.update(_operators(members))
        )
        sizes = (
            self._copy(source)
            if axis is None
            else self._graph.call_method("size", (self._copy(source), axis))
            for source, axis in symbols.values()
        )
        call = self._graph.call_function(kernel.run, (*map(self._copy, inputs), *sizes))
        for position, node in enumerate(outputs):
            self._new[node] = self._graph.call_function(operator.getitem, (call, position))


def _has_effect(node: Node) -> bool:
    tags: Any = getattr(node.target, "tags", ())
    return bool(node.is_impure()) or torch.Tag.nondeterministic_seeded in tags


def _operators(nodes: Iterable[Node]) -> list[str]:
    return [str(node.target) for node in nodes if isinstance(node.target, torch._ops.OperatorBase)]
