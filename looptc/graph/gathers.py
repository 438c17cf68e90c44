"""Moves a gather from a view onto the array behind the view, so that the view is never copied.

x.T[2:][at]   ->   x[j, 2 + at[i]]
"""

from __future__ import annotations

from dataclasses import replace

from looptc.graph import nodes
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node
from looptc.graph.program import Graph

# Undoing a reshape takes a division for each element fetched, which costs as much as copying this many.
_DIVISION_COST = 8


def gather_through_views(graph: Graph) -> Graph:
    builder = GraphBuilder(graph.shapes)

    def deepest(_: Node, node: Node) -> Node:
        while isinstance(node.operation, nodes.Gather) and (deeper := _through_view(builder, node)):
            node = deeper
        return node

    return graph.rewritten(deepest)


def _through_view(builder: GraphBuilder, gather: Node) -> Node | None:
    assert isinstance(gather.operation, nodes.Gather)
    view, data = gather.inputs[0], iter(gather.inputs[1:])
    # For each axis of the view: the result's axis that it follows, or its subscripts.
    picks: list[int | Node] = [next(data) if axis is None else axis for axis in gather.operation.axes]

    def size(node: Node) -> int:
        return builder.shapes.estimate(*node.shape)

    match view.operation:
        case nodes.TransposeView(order) if all(isinstance(pick, Node) for pick in picks) or size(view) > size(
            gather
        ):
            picks = [picks[order.index(axis)] for axis in range(len(order))]
        case nodes.SliceView(starts, steps):
            whole = view.inputs[0].shape
            for axis, (pick, start, step) in enumerate(zip(picks, starts, steps, strict=True)):
                if isinstance(pick, Node) and (start, step) != (0, 1):
                    picks[axis] = builder.apply("add", builder.apply("multiply", pick, step), start)
                elif isinstance(pick, int) and (start, step, view.shape[axis]) != (0, 1, whole[axis]):
                    return None
        case nodes.ReshapeView() if (
            len(picks) == 1 and size(view) > _DIVISION_COST * size(gather) and view.inputs[0].shape
        ):
            position, picks = gather.inputs[1], []
            for extent in view.inputs[0].shape[:0:-1]:
                picks.insert(0, builder.apply("remainder", position, extent))
                position = builder.apply("floor_divide", position, extent)
            picks.insert(0, position)
        case _:
            return None
    axes = tuple(None if isinstance(pick, Node) else pick for pick in picks)
    subscripts = (pick for pick in picks if isinstance(pick, Node))
    return replace(gather, operation=nodes.Gather(axes), inputs=(view.inputs[0], *subscripts))
