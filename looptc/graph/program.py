"""A whole traced function: its nodes, and the control flow around them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from looptc.errors import TraceError, explain
from looptc.graph.nodes import Node, Reserve, ancestors
from looptc.graph.statements import Call, Statement, operands, walk
from looptc.symbolic.constraints import Shapes


@dataclass(frozen=True)
class Graph:
    """A traced function. Its `statements` run first; then each output goes to a fresh C-contiguous array."""

    name: str
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    checks: tuple[Node, ...]
    shapes: Shapes
    strict_fp: bool = False
    statements: tuple[Statement, ...] = ()

    def with_roots(self, new: Mapping[Node, Node]) -> Graph:
        """The graph with each output and check exchanged for its entry in `new`."""
        outputs, checks = (tuple(new[node] for node in roots) for roots in (self.outputs, self.checks))
        return replace(self, outputs=outputs, checks=checks)

    def rewritten(self, rule: Callable[[Node, Node], Node | None]) -> Graph:
        """`rule` gets each node and that node on its new inputs, and may give another in its place."""
        new: dict[Node, Node] = {}
        for node in self.nodes():
            moved = node.with_inputs(tuple(new[source] for source in node.inputs))
            new[node] = rule(node, moved) or moved
        return self.with_roots(new)

    def nodes(self) -> list[Node]:
        """Every node that a statement, an output or a check needs, inputs before their users."""
        used = (node for statement in walk(self.statements) for node in operands(statement))
        return ancestors((*used, *self.checks, *self.outputs))

    def calls(self) -> list[Call]:
        return [statement for statement in walk(self.statements) if isinstance(statement, Call)]


def refuse_growth(graph: Graph, place: str) -> None:
    for node in graph.nodes():
        if isinstance(node.operation, Reserve):
            cause = f"a container that grows cannot be compiled {place}"
            raise TraceError(explain(cause, "Fill an array of the largest size.", node.where))


def refuse_library_calls(graph: Graph, place: str) -> None:
    for call in graph.calls():
        cause = f"`{call.callee.name}` is a routine in a library, which cannot be called {place}"
        cause = f"random numbers cannot be drawn {place}" if call.callee.sampler else cause
        raise TraceError(explain(cause, "Call it outside the compiled function.", call.where))
