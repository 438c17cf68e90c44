"""Builds an array of many small parts by assigning each in turn.

    out = stack([a, b, ..., z])   ->   out[0] = a; out[1] = b; ...; out[25] = z

As one expression, a stack of 200 rows would test every element against every part. That suits a padding
or a pair of halves, which then fuse with their neighbours, but not an unrolled Python loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable
from looptc.graph.program import Graph
from looptc.graph.statements import Assign, Made, Statement
from looptc.symbolic.dims import Dim

_MOST_INLINE_PARTS = 8


def assemble_in_place(graph: Graph) -> Graph:
    order = [] if graph.statements else graph.nodes()
    variables = _variables(order, graph)
    if not variables:
        return graph
    # Each node is made as soon as its inputs are, so that it reads a variable before the next assignment.
    made: dict[int, list[Node]] = defaultdict(list)
    assignments: list[list[Statement]] = []
    new: dict[Node, Node] = {}
    ready: dict[Node, int] = {}
    for node in order:
        inputs = tuple(new[source] for source in node.inputs)
        if node in variables:
            continues = variables.get(node.inputs[0]) is variables[node]
            assignments.append(list(_assignments(node, inputs, variables[node], continues)))
            new[node], ready[node] = _read(variables[node], node), len(assignments)
        else:
            new[node] = node.with_inputs(inputs)
            ready[node] = max((ready[source] for source in node.inputs), default=0)
        made[ready[node]].append(new[node])
    statements: list[Statement] = [Made(tuple(made[0]))]
    for count, group in enumerate(assignments, 1):
        statements += [*group, Made(tuple(made[count]))]
    return replace(graph.with_roots(new), statements=tuple(statements))


def _variables(order: list[Node], graph: Graph) -> dict[Node, Variable]:
    """The variable for each wide concatenation, and for each link of a long chain of small updates."""

    def size(node: Node) -> int:
        return graph.shapes.estimate(*node.shape)

    chains: dict[Node, list[Node]] = {}
    variables = {}
    for node in order:
        if isinstance(node.operation, nodes.Update) and 2 * size(node.inputs[1]) <= size(node):
            chains[node] = chains.pop(node.inputs[0], [])
            chains[node].append(node)
        elif isinstance(node.operation, nodes.Concatenate) and len(node.inputs) > _MOST_INLINE_PARTS:
            variables[node] = Variable("joined", node.dtype, node.shape)
    for last, chain in chains.items():
        if len(chain) > _MOST_INLINE_PARTS:
            variables |= dict.fromkeys(chain, Variable("filled", last.dtype, last.shape))
    return variables


def _read(variable: Variable, like: Node) -> Node:
    return Node(nodes.Read(variable), (), like.shape, like.dtype, like.where)


def _assignments(
    node: Node, inputs: tuple[Node, ...], variable: Variable, continues: bool
) -> Iterator[Assign]:
    whole = _read(variable, node)

    def assign(region: nodes.SliceView, value: Node) -> Assign:
        return Assign((Node(region, (whole,), value.shape, value.dtype),), (value,), node.where)

    match node.operation:
        case nodes.Update(starts, steps):
            if not continues:
                yield Assign((whole,), inputs[:1], node.where)
            yield assign(nodes.SliceView(starts, steps), inputs[1])
        case nodes.Concatenate(axis):
            corner: list[Dim] = [0] * len(node.shape)
            for part in inputs:
                yield assign(nodes.SliceView(tuple(corner), (1,) * len(corner)), part)
                corner[axis] += part.shape[axis]
        case other:
            raise AssertionError(f"{other} is not assembled from parts")
