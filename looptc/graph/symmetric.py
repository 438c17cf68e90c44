"""Recognises the product of a matrix with its own transpose, of which one triangle is enough."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes

# The panels along the diagonal are computed whole, so this many leave 9/16 of the work.
_PANELS = 8
# A panel's width is a multiple of any register tile's. The widest amply repays a copy of the rows.
_PANEL_UNIT, _WIDEST_PANEL = 64, 512
_FEWEST_PANELS = 3
# Half of a shorter sum costs less than to store its result and mirror it.
_SHORTEST_SUM_BYTES = 1024


@dataclass(frozen=True)
class Gram:
    """`matrix.T @ matrix` if the `summed` axis is 0, and otherwise `matrix @ matrix.T`."""

    matrix: Node
    summed: int
    panel: int


def as_gram(node: Node, shapes: Shapes) -> Gram | None:
    """None for any other node, and for a product that is too small to gain."""
    match node:
        case Node(
            nodes.Reduce("sum", (axis,)), (Node(nodes.Elementwise("multiply"), factors),), (int(side), _)
        ) if node.dtype.kind == "f" and side >= _FEWEST_PANELS * _PANEL_UNIT:
            (matrix, left), (other, right) = map(_placement, factors)
        case _:
            return None
    if matrix is not other or len(left) != 2 or axis not in left:
        return None
    summed = left.index(axis)
    is_long = shapes.estimate(matrix.shape[summed]) * node.dtype.itemsize >= _SHORTEST_SUM_BYTES
    if right[summed] != axis or left == right or not is_long:
        return None
    units = min(max(side // (_PANELS * _PANEL_UNIT), 1), _WIDEST_PANEL // _PANEL_UNIT)
    return Gram(matrix, summed, units * _PANEL_UNIT)


def _placement(factor: Node) -> tuple[Node, list[int]]:
    """What is under the broadcasts and transposes, and the factor's axis for each of its own."""
    places = list(range(len(factor.shape)))
    while True:
        match factor.operation:
            case nodes.Broadcast(axes):
                places = [places[axis] for axis in axes]
            case nodes.TransposeView(axes):
                places = [places[axes.index(axis)] for axis in range(len(axes))]
            case _:
                return factor, places
        factor = factor.inputs[0]
