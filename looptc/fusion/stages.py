"""A stage: one stored value and the loop that computes it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from looptc.fusion.elements import NodeElement
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index
from looptc.symbolic.ranges import Ranges


@dataclass(frozen=True)
class Window:
    """The positions `start + step * i` of a dimension, for `i` below `extent`."""

    start: Index
    step: int
    extent: Index

    def position(self, subscript: Index) -> Index:
        """The `i` of a subscript that lies in the window."""
        if self.step == 1:
            return subscript - self.start if self.start.terms else subscript
        return (subscript - self.start) * (1 if self.step > 0 else -1) // abs(self.step)


@dataclass(eq=False)
class Stage:
    """The loop's axes are `extents`, in order, the `reduced` ones last; an extent of 1 has no axis.

    `element` is the value at one point of the loop. `sources` gives the stage of each stored node
    that it reads; any other node is computed in place, unless it is an input or a constant.
    """

    node: Node
    extents: dict[str, Index]
    reduced: tuple[str, ...]
    element: NodeElement
    output: int | None = None
    # A key of `operations.REDUCTIONS`, if there are reduced axes.
    reduction: str | None = None
    # The user's name for a stage whose loops stay as they were written, those of extent 1 too.
    name: str | None = None
    # What the user calls some of the axes.
    labels: dict[str, str] = field(default_factory=dict)
    reads: list[NodeElement] = field(default_factory=list)
    sources: dict[Node, Stage] = field(default_factory=dict)
    # For each of the node's dimensions, the part of it that is stored. An output is stored whole.
    windows: list[Window] = field(default_factory=list)
    # For each of the node's dimensions, the axes that its window is divided into, outermost first.
    layout: list[list[str]] = field(default_factory=list)
    # The elements that are computed in place at one point of the loop.
    computed: list[NodeElement] = field(default_factory=list)
    # What those cost together.
    instructions: int = 0

    @property
    def kept(self) -> list[str]:
        return [axis for axis in self.extents if axis not in self.reduced]

    @property
    def is_copy(self) -> bool:
        """Whether it only copies another stage of the same node to an output."""
        return self.node in self.sources

    def ranges(self, shapes: Shapes) -> Ranges:
        return Ranges(self.extents, shapes.sizes)

    def trips(self, shapes: Shapes, axes: Iterable[str] | None = None) -> int:
        return shapes.estimate(*(self.extents[axis] for axis in (self.extents if axes is None else axes)))


def is_array(node: Node) -> bool:
    return isinstance(node.operation, nodes.Input | nodes.Constant)
