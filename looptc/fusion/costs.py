"""What one element of each value costs, if it is computed where it is used."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import assert_never

from looptc.fusion.dominators import post_dominators
from looptc.fusion.kinds import kind_of
from looptc.fusion.policy import Policy
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.graph.operations import PRIMITIVES
from looptc.graph.program import Graph
from looptc.symbolic.dims import Shape


@dataclass(frozen=True)
class Cost:
    operations: int = 0
    loads: int = 0

    @property
    def instructions(self) -> int:
        return self.operations + self.loads


_LOAD = Cost(0, 1)
# A complex operation is about this many real ones: two for a sum, six for a product.
_COMPLEX_FACTOR = 4


class Costs:
    """`of` has the cost of each post-dominator group, under the group's last node."""

    def __init__(self, graph: Graph, policy: Policy, recomputed: Collection[Node]) -> None:
        self.shapes, self.policy = graph.shapes, policy
        self.order = graph.nodes()
        self.kinds = {node: kind_of(node, self.shapes) for node in self.order}
        self._sizes: dict[Shape, int] = {}
        self.roots = post_dominators(
            self.order, graph.outputs, self.kinds, self.own, policy.most_instructions
        )
        self.of = self._group_costs(recomputed)

    def size(self, node: Node) -> int:
        if node.shape not in self._sizes:
            self._sizes[node.shape] = max(1, self.shapes.estimate(*node.shape))
        return self._sizes[node.shape]

    def own(self, node: Node) -> int:
        """The instructions of the node alone."""
        match node.operation:
            case nodes.Elementwise(name):
                return PRIMITIVES[name].cost * (_COMPLEX_FACTOR if node.inputs[-1].dtype.kind == "c" else 1)
            case nodes.Reduce():
                return self._elements_per_input(node) - 1
            case nodes.Gather():
                return self.policy.gather_cost
            case nodes.Concatenate() | nodes.Update():
                return len(node.inputs) - 1
            case nodes.Terminal() | nodes.Standalone() | nodes.CheckSubscripts():
                return 0
            case nodes.View() | nodes.Reindex() | nodes.Named():
                return 0
            case unknown:
                assert_never(unknown)

    def _elements_per_input(self, node: Node) -> int:
        reduces = isinstance(node.operation, nodes.Reduce)
        return max(1, self.size(node.inputs[0]) // self.size(node)) if reduces else 1

    def _group_costs(self, recomputed: Collection[Node]) -> dict[Node, Cost]:
        inside: Counter[Node] = Counter()
        outside: dict[Node, set[Node]] = defaultdict(set)
        for node, root in self.roots.items():
            inside[root] += self.own(node)
            outside[root].update(source for source in node.inputs if self.roots[source] is source)
        users = Counter(source for sources in outside.values() for source in sources)
        costs: dict[Node, Cost] = {}
        for node in self.order:
            if self.kinds[node].is_always_stored:
                costs[node] = _LOAD
            elif self.roots[node] is node:
                operations, loads, repeats = inside[node], 0, self._elements_per_input(node)
                for source in outside[node]:
                    part = costs[source]
                    shared = users[source] > 1 or self.size(source) < self.size(node) / 2
                    if (
                        shared
                        and part.instructions > self.policy.recompute_budget
                        and source not in recomputed
                    ):
                        # It will be stored, whatever becomes of this node.
                        part = _LOAD
                    operations, loads = operations + repeats * part.operations, loads + repeats * part.loads
                costs[node] = Cost(operations, loads if node.shape else 0)
        return costs
