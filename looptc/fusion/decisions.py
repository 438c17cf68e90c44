"""One fusion that was considered. Its route and text are worked out when they are read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from looptc.fusion.routes import Route
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.support.lock import COMPILER_LOCK


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """One fusion that was considered. `kind` is "vertical", "recompute", "input" or "horizontal"."""

    kind: str
    fused: bool
    _first: Node
    _second: Node
    _find_route: Callable[[], Route | None]
    _find_reason: Callable[[], str]

    @property
    def route(self) -> Route | None:
        """From the first value's loop to the second's; None if no route joins them. `()` is the identity."""
        with COMPILER_LOCK:
            return self._find_route()

    @property
    def reason(self) -> str:
        """Why the two were fused, or why not."""
        with COMPILER_LOCK:
            return self._find_reason()

    def __repr__(self) -> str:
        verb = "copied {} into {}" if self.kind == "recompute" else "fused {} with {}"
        if not self.fused:
            verb = "did not copy {} into {}" if self.kind == "recompute" else "did not fuse {} with {}"
        by = f" by {' -> '.join(map(str, self.route))}" if self.fused and self.route else ""
        what = verb.format(describe(self._first), describe(self._second))
        return f"{self.kind}: {what}{by}: {self.reason}"


class Decisions(list[Decision]):
    """A list that prints one decision to a line."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self))


def values_of(decision: Decision) -> tuple[Node, Node]:
    return decision._first, decision._second


def describe(node: Node) -> str:
    """The node's operation and the user's line."""
    match node.operation:
        case nodes.Elementwise(name) | nodes.Reduce(name) | nodes.Named(name) | nodes.Input(_, name):
            text = name
        case nodes.CheckSubscripts():
            text = "the check of subscripts"
        case other:
            text = nodes.operation_name(other)
    return text if node.where is None else f"{text} ({node.where.place})"
