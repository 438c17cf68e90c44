"""Chooses the values that are stored. Every other value is computed where it is used.

    a = x + 1; b = exp(a)        ->   b = exp(x + 1)
    return sum(a * b), max(b)         return sum((x + 1) * b), max(b)

Walking from the outputs, a post-dominator group with one use joins that use's stage: a vertical
merge. One that would be computed more than once is copied into all of its consumers if it is cheap,
which is the recompute merge, and becomes a stage of its own if it is not.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from looptc.errors import LimitError, explain
from looptc.fusion.costs import Costs
from looptc.fusion.elements import NodeElement, extents_of, operands, reduced_element
from looptc.fusion.kinds import PatternKind
from looptc.fusion.policy import Policy
from looptc.fusion.stages import Stage, is_array
from looptc.fusion.windows import needed_windows
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.graph.program import Graph
from looptc.graph.recorder import UNROLLING_ADVICE
from looptc.symbolic.index import ZERO, Compound, Index

# Bounds the size of a stage's body, which stacked stencils or concatenations would double at each level.
MOST_COPIES = 32
# Bound its subscripts, which double in length with each reshape of a transpose, and its guards, which grow
# with each padding. A reshape nests two divisions, and a padding has two bounds for each axis.
_DEEPEST_SUBSCRIPT = 6
_MOST_BOUNDS = 24
# A stage takes 5 to 30 ms to compile, unless it is in a nest like an earlier one.
MOST_STAGES = 10_000
# A use that visits each element more often than this is a broadcast, and not just an overlap.
_REPEATED = 1.5
# A convolution or a product visits each element this often, and tests would break up its register tile.
_OFTEN_REPEATED = 8

# Who wants which element of a node, and about how many times in all.
Uses: TypeAlias = dict[tuple[Stage, NodeElement], float]


@dataclass(frozen=True)
class Staging:
    """`stages` lists producers first. `refusals` says why a value that could be inlined is stored."""

    stages: list[Stage]
    costs: Costs
    refusals: dict[Stage, str]


def choose_stages(graph: Graph, policy: Policy, recomputed: Collection[Node] = ()) -> Staging:
    """The nodes in `recomputed` are inlined whatever they cost, where that is possible."""
    return _Chooser(graph, policy, recomputed).run()


def _is_intricate(element: NodeElement) -> bool:
    def depth(index: Index) -> int:
        atoms = (atom for monomial in index.terms for atom in monomial if isinstance(atom, Compound))
        return max((1 + max(depth(atom.left), depth(atom.right)) for atom in atoms), default=0)

    return len(element.guard) > _MOST_BOUNDS or any(
        depth(at) > _DEEPEST_SUBSCRIPT for at in element.subscripts
    )


class _Chooser:
    def __init__(self, graph: Graph, policy: Policy, recomputed: Collection[Node]) -> None:
        self.graph, self.shapes, self.policy, self.recomputed = graph, graph.shapes, policy, recomputed
        self.costs = Costs(graph, policy, recomputed)
        self.stages: list[Stage] = []
        self.refusals: dict[Stage, str] = {}
        self.uses: dict[Node, Uses] = defaultdict(dict)
        self.users = Counter(source for node in self.costs.order for source in node.inputs)
        self.users.update(graph.outputs)

    def run(self) -> Staging:
        outputs: dict[Node, list[int]] = defaultdict(list)
        for position, node in enumerate(self.graph.outputs):
            outputs[node].append(position)
        for node in reversed(self.costs.order):
            kind, positions = self.costs.kinds[node], outputs.get(node, [])
            # A reduction accumulates in a temporary, which can live in registers, and is then copied out.
            in_place = bool(positions) and not is_array(node) and kind is not PatternKind.REDUCTION
            for position in positions[in_place:]:
                copy = self._add_stage(node, position, {})
                self.uses[node][copy, copy.element] = copy.trips(self.shapes)
            uses = self.uses.pop(node, {})
            if is_array(node):
                for stage, element in uses:
                    stage.reads.append(element)
            elif in_place:
                self._store(node, positions[0], uses)
            elif self._must_store(node, uses):
                self._store(node, None, uses)
            elif refusal := self._reason_to_store(node, uses):
                self.refusals[self._store(node, None, uses)] = refusal
            else:
                for (stage, element), count in uses.items():
                    self._compute(stage, element, count)
        return Staging(self.stages[::-1], self.costs, self.refusals)

    def _must_store(self, node: Node, uses: Uses) -> bool:
        if isinstance(node.operation, nodes.CheckSubscripts):
            return True
        always = self.costs.kinds[node].is_always_stored
        return any(always or None in element.index for _, element in uses)

    def _reason_to_store(self, node: Node, uses: Uses) -> str | None:
        if not self.policy.inlines and uses and node.inputs:
            return "the policy inlines nothing"
        if self.costs.roots[node] is not node:
            return None
        if self.costs.of[node].loads and any(_is_intricate(element) for _, element in uses):
            return "its subscripts have grown too intricate to take further"
        if self.costs.of[node].operations == 0:
            return None
        most = self.policy.most_instructions
        if not self.costs.kinds[node].is_view and any(stage.instructions >= most for stage, _ in uses):
            return f"its consumer's loop already has {most} instructions"
        cost, size, budget = self.costs.of[node], self.costs.size(node), self.policy.recompute_budget
        if len(uses) > MOST_COPIES:
            return f"it has {len(uses)} uses, and at most {MOST_COPIES} copies are made"
        if isinstance(node.operation, nodes.Concatenate | nodes.Update):
            for (stage, _), count in uses.items():
                if stage.reduced and count > _OFTEN_REPEATED * size:
                    return f"a reduction would test for each element's part about {count / size:.0f} times"
        # Storing what a view shows would store no less, so its source decides.
        if self.costs.kinds[node].is_view or node in self.recomputed:
            return None
        if cost.loads == 0 and cost.operations <= budget:
            return None
        is_cast = node.operation == nodes.Elementwise("cast") and cost.operations == 1
        if is_cast and (node.inputs[0].dtype.name, node.dtype.name) in self.policy.free_casts:
            return None
        for (stage, _), count in uses.items():
            if count > _REPEATED * size and (stage.reduced or cost.operations > self.policy.repeat_budget):
                return f"each element would be computed about {count / size:.0f} times"
        extra = (sum(min(1.0, count / size) for count in uses.values()) - 1) * cost.instructions
        if extra > budget:
            return f"the copies would add {extra:.0f} instructions an element, and storing it costs {budget}"
        return None

    def _add_stage(
        self,
        node: Node,
        output: int | None,
        uses: Uses,
        reduction: Node | None = None,
        name: str | None = None,
    ) -> Stage:
        if len(self.stages) == MOST_STAGES:
            cause = f"the function needs more than {MOST_STAGES:,} intermediate arrays"
            raise LimitError(explain(cause, UNROLLING_ADVICE, node.where))
        extents: dict[str, Index] = {}
        labels: dict[str, str] = {}

        def axes_for(dims: Sequence[Index], names: Sequence[str | None]) -> list[Index]:
            index = [ZERO] * len(dims)
            for dimension, extent in enumerate(dims):
                if extent != 1 or name is not None:
                    axis = f"a{len(extents)}"
                    index[dimension], extents[axis] = Index.of(axis), extent
                    labels.update((axis, label) for label in names[dimension : dimension + 1] if label)
            return index

        whole = output is not None or self.costs.kinds[node] is PatternKind.OPAQUE
        windows = needed_windows(extents_of(node.shape, self.shapes), () if whole else uses, self.shapes)
        axes = axes_for([window.extent for window in windows], node.labels)
        index = tuple(window.start + at * window.step for window, at in zip(windows, axes, strict=True))
        stage = Stage(
            node, extents, (), NodeElement(node, index), output, name=name, labels=labels, windows=windows
        )
        stage.layout = [sorted(at.variables) for at in axes]
        if reduction is not None:
            assert isinstance(reduction.operation, nodes.Reduce)
            dims, kept = extents_of(reduction.inputs[0].shape, self.shapes), len(extents)
            position = axes_for(
                [dims[axis] for axis in reduction.operation.axes], reduction.labels[len(node.shape) :]
            )
            stage.element = reduced_element(NodeElement(reduction, index), position)
            stage.reduced, stage.reduction = tuple(extents)[kept:], reduction.operation.name
        self.stages.append(stage)
        return stage

    def _reduction_of(self, node: Node) -> Node | None:
        """The reduction whose loop the node's stage runs. A named stage takes over one that only it uses."""
        if isinstance(node.operation, nodes.Named):
            source = node.inputs[0]
            return source if isinstance(source.operation, nodes.Reduce) and self.users[source] == 1 else None
        return node if self.costs.kinds[node] is PatternKind.REDUCTION else None

    def _store(self, node: Node, output: int | None, uses: Uses) -> Stage:
        name = node.operation.name if isinstance(node.operation, nodes.Named) else None
        stage = self._add_stage(node, output, uses, self._reduction_of(node), name)
        for consumer, element in uses:
            consumer.reads.append(element)
            consumer.sources[node] = stage
        if stage.reduced:
            self.uses[stage.element.node][stage, stage.element] = stage.trips(self.shapes)
        else:
            self._compute(stage, stage.element, stage.trips(self.shapes))
        return stage

    def _compute(self, stage: Stage, element: NodeElement, count: float) -> None:
        if 0 in stage.extents.values():
            return
        stage.computed.append(element)
        stage.instructions += self.costs.own(element.node)
        partial = isinstance(element.node.operation, nodes.Concatenate | nodes.Update)
        for operand in operands(element, self.shapes, stage.ranges(self.shapes)):
            share = self.costs.size(operand.node) / self.costs.size(element.node) if partial else 1
            uses = self.uses[operand.node]
            uses[stage, operand] = max(uses.get((stage, operand), 0), count * share)
