"""FMA contraction: decides, once and before fusion, which multiplies and adds round only once.

    a * b + c       ->   fma(a, b, c)
    a * d - b * c        a * d - b * c

A value that is recomputed in several nests is then the same in all of them.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from looptc.graph.nodes import Elementwise, Node
from looptc.graph.program import Graph


def contract_multiply_adds(graph: Graph) -> Graph:
    if graph.strict_fp:
        return graph
    order = graph.nodes()
    users = Counter([*(source for node in order for source in node.inputs), *graph.outputs])
    new: dict[Node, Node] = {}
    for node in order:
        inputs = tuple(new[source] for source in node.inputs)
        new[node] = node.with_inputs(inputs)
        if node.dtype.kind != "f" or not _is(node, "add", "subtract"):
            continue
        # Of two products neither is contracted, so that `a * a - b * b` is 0 for equal inputs.
        products = [side for side, source in enumerate(node.inputs) if _is_product(source)]
        if len(products) != 1:
            continue
        side = products[0]
        if _is(node.inputs[side], "multiply") and users[node.inputs[side]] == 1:
            operands = [*inputs[side].inputs, inputs[1 - side]]
            if _is(node, "subtract"):
                negated = 0 if side == 1 else 2
                operands[negated] = replace(
                    node, operation=Elementwise("negative"), inputs=(operands[negated],)
                )
            new[node] = replace(node, operation=Elementwise("multiply_add"), inputs=tuple(operands))
    return graph.with_roots(new)


def _is(node: Node, *names: str) -> bool:
    return isinstance(node.operation, Elementwise) and node.operation.name in names


def _is_product(node: Node) -> bool:
    """Whether the node is a product, perhaps negated or seen through a view."""
    while node.inputs and (_is(node, "negative") or not isinstance(node.operation, Elementwise)):
        node = node.inputs[0]
    return _is(node, "multiply", "square")
