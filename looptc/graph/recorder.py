"""A graph builder that also records steps, and where among them each node was made."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from looptc.graph import nodes
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node, Variable
from looptc.graph.steps import Made, Step, Steps
from looptc.shapes.constraints import Shapes
from looptc.shapes.dims import Shape


class Recorder(GraphBuilder):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__(shapes)
        self._steps: list[Step] = []
        self._placed = 0

    def read(self, variable: Variable, shape: Shape | None = None) -> Node:
        """The variable's present value. `shape` is for a shapeless variable."""
        known = variable.shape if shape is None else shape
        assert known is not None, "a shapeless variable is read with the shape that it now has"
        return self.node(nodes.Read(variable), (), known, variable.dtype)

    def add(self, step: Step) -> None:
        self._place_nodes()
        self._steps.append(step)

    @contextmanager
    def nested(self) -> Iterator[list[Step]]:
        """Collects the steps of a loop's or a branch's body. To discard them, do not add their loop."""
        self._place_nodes()
        outer, self._steps, known = self._steps, [], len(self._made)
        try:
            yield self._steps
            self._place_nodes()
        finally:
            # Nothing outside the body may share a node that was made in it.
            while len(self._made) > known:
                self._made.popitem()
            self._steps, self._placed = outer, known

    def finish(self) -> Steps:
        """The steps for `Graph.steps`; none if there was no control flow and no assignment."""
        if self._steps:
            self._place_nodes()
        return tuple(self._steps)

    def _place_nodes(self) -> None:
        fresh = tuple(islice(reversed(self._made.values()), len(self._made) - self._placed))
        if fresh:
            self._steps.append(Made(fresh[::-1]))
        self._placed = len(self._made)
