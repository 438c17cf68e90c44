"""Large reductions that run in two stages, partial and final. This is decided before loops are shared.

sum(x, axes=(0, 2))   ->   sum(sum(x, axes=(0,)), axes=(1,))
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from looptc.fusion.policy import Policy
from looptc.fusion.refine import Refinement
from looptc.fusion.stages import Stage
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.graph.program import Graph
from looptc.symbolic.constraints import Shapes


def needs_two_stages(stage: Stage, refinement: Refinement, shapes: Shapes, policy: Policy) -> bool:
    """Whether threads have to divide the reduced axes, since the results give them too little to divide.

    Results that lie along the contiguous axis do not count: that axis belongs innermost, in vector lanes.
    No consumer may pull a loop outside such a reduction, and the scheduler adds the partial results.
    """
    extent = stage.trips(shapes, stage.reduced)
    if extent < policy.two_stage_extent or isinstance(stage.node.operation, nodes.ChunkReduce):
        return False
    lasts = [read.subscripts[-1] for read in refinement.reads if len(read.subscripts) > 1]
    along_rows = len(stage.kept) == 1 and any(
        at is not None and stage.kept[0] in at.variables for at in lasts
    )
    has_few_results = stage.trips(shapes, stage.kept) < policy.fewest_shared_trips
    return along_rows or (has_few_results and extent >= policy.longest_undivided_row)


def split_interleaved_reductions(graph: Graph, policy: Policy) -> Graph:
    """Reduces `(pixels, groups, channels)` over the pixels first, and then over the few channels of a group.

    The large partial stage then reads whole rows, where one stage would pick a short run from each.
    """
    named = {node.inputs[0] for node in graph.nodes() if isinstance(node.operation, nodes.Named)}
    return graph.rewritten(lambda old, node: None if old in named else _split(node, graph.shapes, policy))


def _split(node: Node, shapes: Shapes, policy: Policy) -> Node:
    if not isinstance(reduce := node.operation, nodes.Reduce):
        return node
    shape = node.inputs[0].shape
    sizes = list(map(shapes.estimate, shape))
    last_kept = max(
        (axis for axis, size in enumerate(sizes) if axis not in reduce.axes and size > 1), default=0
    )
    outer = tuple(axis for axis in reduce.axes if axis < last_kept)
    inner = tuple(axis - len(outer) for axis in reduce.axes if axis > last_kept)
    run = prod(sizes[last_kept + 1 :])
    if (
        not outer
        or not 1 < run < policy.shortest_run
        or prod(sizes[axis] for axis in outer) < policy.two_stage_extent // run
    ):
        return node
    partial_shape = tuple(dim for axis, dim in enumerate(shape) if axis not in outer)
    partial = replace(node, operation=nodes.Reduce(reduce.name, outer), shape=partial_shape)
    return replace(node, operation=nodes.Reduce(reduce.name, inner), inputs=(partial,))
