"""Chooses the values that are stored. Every other value is computed where it is used.

Walking from the outputs, a node whose uses all want the same element in the same stage joins that
stage, so a diamond is one stage. A node that would be computed more than once is copied into its
consumers if it is cheap, and becomes a stage of its own if it is not.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import prod

from looptc.fusion.elements import Element, extents_of, is_unrolled, operands, reduced_element
from looptc.fusion.policy import Policy
from looptc.graph import nodes
from looptc.graph.nodes import Graph, Node
from looptc.operations import PRIMITIVES
from looptc.shapes.constraints import Shapes
from looptc.shapes.index import ZERO, Index
from looptc.shapes.ranges import Ranges, estimate

# Bounds the size of a stage's body, which stacked stencils or concatenations would double at each level.
MOST_COPIES = 32


@dataclass(eq=False)
class Stage:
    """One stored value and the loop that computes it.

    The loop's axes are `extents`, in order, the `reduced` ones last; an extent of 1 has no axis.
    `element` is the value at one point of the loop. `sources` gives the stage of each stored node
    that it reads; any other node is computed in place, unless it is an input or a constant.
    """

    node: Node
    extents: dict[str, Index]
    reduced: tuple[str, ...]
    element: Element
    output: int | None = None
    reads: list[Element] = field(default_factory=list)
    sources: dict[Node, Stage] = field(default_factory=dict)
    # For each of the node's dimensions, the axes that it is divided into, outermost first.
    layout: list[list[str]] = field(default_factory=list)

    @property
    def kept(self) -> list[str]:
        return [axis for axis in self.extents if axis not in self.reduced]

    @property
    def name(self) -> str | None:
        """The user's name for a stage whose loops stay as they were written."""
        operation = self.node.operation
        return (
            operation.name if isinstance(operation, nodes.Named) and self.node not in self.sources else None
        )

    @property
    def reduction(self) -> str | None:
        operation = (
            (self.node if self.name is None else self.node.inputs[0]).operation if self.reduced else None
        )
        return operation.name if self.reduced and isinstance(operation, nodes.Reduce) else None

    def ranges(self, shapes: Shapes) -> Ranges:
        return Ranges(self.extents, shapes.sizes)

    def trips(self, shapes: Shapes, axes: list[str] | tuple[str, ...] | None = None) -> int:
        return prod(estimate(self.extents[axis], shapes) for axis in (self.extents if axes is None else axes))


def is_array(node: Node) -> bool:
    return isinstance(node.operation, nodes.Input | nodes.Constant)


def choose_stages(graph: Graph, policy: Policy) -> list[Stage]:
    """The stages, producers first."""
    return _Chooser(graph, policy).run()


@dataclass(frozen=True)
class _Cost:
    """Instructions per element, if the node is computed in place."""

    operations: int = 0
    loads: int = 0


class _Chooser:
    def __init__(self, graph: Graph, policy: Policy) -> None:
        self.graph, self.shapes, self.policy = graph, graph.shapes, policy
        self.order = graph.nodes()
        self.stages: list[Stage] = []
        # For each node, who wants which element, and about how many times in all.
        self.uses: dict[Node, dict[tuple[Stage, Element], float]] = defaultdict(dict)
        self.users = Counter(
            [*(source for node in self.order for source in set(node.inputs)), *graph.outputs]
        )
        self.costs = self._costs()

    def run(self) -> list[Stage]:
        outputs: dict[Node, list[int]] = defaultdict(list)
        for position, node in enumerate(self.graph.outputs):
            outputs[node].append(position)
        for node in reversed(self.order):
            # A reduction accumulates in a temporary, which can live in registers, and is then copied out.
            copied = outputs[node][0 if is_array(node) or self._reduces(node) else 1 :]
            for position in copied:
                copy = self._add_stage(node, position, None, as_written=False)
                self.uses[node][copy, copy.element] = copy.trips(self.shapes)
            own_output = next((position for position in outputs[node] if position not in copied), None)
            uses = self.uses.pop(node, {})
            if is_array(node):
                for stage, element in uses:
                    stage.reads.append(element)
            elif own_output is not None or self._must_store(node, uses) or self._is_worth_storing(node, uses):
                self._store(node, own_output, uses)
            else:
                for (stage, element), count in uses.items():
                    self._use_operands(stage, element, count)
        return self.stages[::-1]

    def _reduces(self, node: Node) -> bool:
        return isinstance(node.operation, nodes.Reduce) and not is_unrolled(node, self.shapes)

    def _size(self, node: Node) -> int:
        return max(1, prod(estimate(extent, self.shapes) for extent in extents_of(node.shape, self.shapes)))

    def _costs(self) -> dict[Node, _Cost]:
        users = Counter(source for node in self.order for source in set(node.inputs))
        costs: dict[Node, _Cost] = {}
        for node in self.order:
            cost = _Cost(0, 1 if is_array(node) or self._reduces(node) else 0)
            if isinstance(node.operation, nodes.Named):
                cost = _Cost(0, 1)
            elif not self._reduces(node):
                own, repeats = self._own_cost(node)
                for source in set(node.inputs):
                    part = costs[source]
                    shared = users[source] > 1 or self._size(source) < self._size(node) / 2
                    if shared and part.operations + part.loads > self.policy.recompute_budget:
                        part = _Cost(0, 1)
                    cost = _Cost(
                        cost.operations + repeats * part.operations, cost.loads + repeats * part.loads
                    )
                cost = _Cost(cost.operations + own, cost.loads if node.shape else 0)
            costs[node] = cost
        return costs

    def _own_cost(self, node: Node) -> tuple[int, int]:
        """The node's own instructions, and how many elements of each input it needs."""
        match node.operation:
            case nodes.Elementwise(name):
                return PRIMITIVES[name].cost, 1
            case nodes.Reduce():
                count = max(1, self._size(node.inputs[0]) // self._size(node))
                return count - 1, count
            case nodes.Gather():
                return self.policy.gather_cost, 1
            case nodes.Concatenate() | nodes.Update():
                return len(node.inputs) - 1, 1
        return 0, 1

    def _must_store(self, node: Node, uses: dict[tuple[Stage, Element], float]) -> bool:
        if isinstance(node.operation, nodes.CheckSubscripts | nodes.Named):
            return True
        gathered = any(None in element.index for _, element in uses)
        return gathered or (bool(uses) and self._reduces(node))

    def _is_worth_storing(self, node: Node, uses: dict[tuple[Stage, Element], float]) -> bool:
        cost, size = self.costs[node], self._size(node)
        if cost.operations == 0:
            return False
        if len(uses) > MOST_COPIES:
            return True
        if not isinstance(node.operation, nodes.Elementwise | nodes.Reduce | nodes.Gather):
            # Storing what the view shows would store no less, so let its source decide.
            return False
        if cost.loads == 0 and cost.operations <= self.policy.recompute_budget:
            return False
        for (stage, _), count in uses.items():
            if count > 1.5 * size and (stage.reduced or cost.operations > self.policy.repeat_budget):
                return True
        copies = sum(min(1.0, count / size) for count in uses.values())
        return (copies - 1) * (cost.operations + cost.loads) > self.policy.recompute_budget

    def _add_stage(self, node: Node, output: int | None, reduction: Node | None, as_written: bool) -> Stage:
        extents: dict[str, Index] = {}

        def axes_for(dims: list[Index] | tuple[Index, ...]) -> list[Index]:
            index = []
            for extent in dims:
                name = f"a{len(extents)}"
                index.append(Index.of(name) if as_written or extent != 1 else ZERO)
                if as_written or extent != 1:
                    extents[name] = extent
            return index

        index = axes_for(extents_of(node.shape, self.shapes))
        element, kept = Element(node, tuple(index)), len(extents)
        if reduction is not None:
            assert isinstance(reduction.operation, nodes.Reduce)
            dims = extents_of(reduction.inputs[0].shape, self.shapes)
            position = axes_for([dims[axis] for axis in reduction.operation.axes])
            element = reduced_element(Element(reduction, tuple(index)), position)
        layout = [sorted(at.variables) for at in index]
        self.stages.append(Stage(node, extents, tuple(extents)[kept:], element, output, layout=layout))
        return self.stages[-1]

    def _store(self, node: Node, output: int | None, uses: dict[tuple[Stage, Element], float]) -> None:
        named = isinstance(node.operation, nodes.Named)
        reduction = node if self._reduces(node) else None
        if named and isinstance(node.inputs[0].operation, nodes.Reduce) and self.users[node.inputs[0]] == 1:
            reduction = node.inputs[0]
        stage = self._add_stage(node, output, reduction, as_written=named)
        for consumer, element in uses:
            consumer.reads.append(element)
            consumer.sources[node] = stage
        if stage.reduced:
            self.uses[stage.element.node][stage, stage.element] = stage.trips(self.shapes)
        else:
            self._use_operands(stage, stage.element, stage.trips(self.shapes))

    def _use_operands(self, stage: Stage, element: Element, count: float) -> None:
        if 0 in stage.extents.values():
            return
        partial = isinstance(element.node.operation, nodes.Concatenate | nodes.Update)
        for operand in operands(element, self.shapes, stage.ranges(self.shapes)):
            share = self._size(operand.node) / self._size(element.node) if partial else 1
            uses = self.uses[operand.node]
            uses[stage, operand] = max(uses.get((stage, operand), 0), count * share)
