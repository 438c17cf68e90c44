"""The first pass of fusion: groups each operation with its post-dominator, so a diamond is one group."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from looptc.fusion.kinds import Kind
from looptc.graph.nodes import Node


def post_dominators(
    order: Sequence[Node], results: Iterable[Node], kinds: Mapping[Node, Kind]
) -> dict[Node, Node]:
    """For each node, the last node that all of its uses lead to by elementwise paths; or itself.

    Such a node is needed exactly where that last one is, so the two are stored or recomputed as one.
    `order` lists inputs before their users.
    """
    roots = {node: node for node in results}
    for node in reversed(order):
        root = roots.setdefault(node, node)
        for source in node.inputs:
            joins = kinds[node] is kinds[source] is Kind.ELEMENTWISE
            if not joins or roots.setdefault(source, root) is not root:
                roots[source] = source
    return roots
