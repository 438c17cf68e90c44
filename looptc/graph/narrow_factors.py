"""Widens a product's factors last, so that one which is stored keeps the type that tensor cores take.

sum(broadcast(float32(a)) * broadcast(float32(b)))   ->   sum(float32(broadcast(a)) * float32(broadcast(b)))
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.graph.program import Graph

_CAST = nodes.Elementwise("cast")


def widen_factors_last(graph: Graph, free_casts: Collection[tuple[str, str]]) -> Graph:
    """`free_casts` names the types between which a product's instruction converts."""

    def rule(_: Node, total: Node) -> Node | None:
        if not isinstance(total.operation, nodes.Reduce) or total.operation.name != "sum":
            return None
        (product,) = total.inputs
        if product.operation != nodes.Elementwise("multiply"):
            return None
        factors = [narrow for factor in product.inputs if (narrow := _before_cast(factor))]
        if len(factors) < 2 or factors[0].dtype != factors[1].dtype:
            return None
        if (factors[0].dtype.name, product.dtype.name) not in free_casts:
            return None
        wide = (replace(x, operation=_CAST, inputs=(x,), dtype=product.dtype) for x in factors)
        return replace(total, inputs=(replace(product, inputs=tuple(wide)),))

    return graph.rewritten(rule) if free_casts else graph


def _before_cast(node: Node) -> Node | None:
    """The same elements in the type that they had, if they are a view of a cast."""
    if not isinstance(node.operation, nodes.View):
        return None
    (source,) = node.inputs
    narrow = source.inputs[0] if source.operation == _CAST else _before_cast(source)
    return narrow and replace(node, inputs=(narrow,), dtype=narrow.dtype)
