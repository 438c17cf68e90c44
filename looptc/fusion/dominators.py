"""The first pass of fusion: groups each operation with its post-dominator, so a diamond is one group.

a = exp(x); y = (a + 1) * (a - 1)   ->   a, a + 1 and a - 1 all go with y
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from looptc.fusion.kinds import PatternKind
from looptc.graph.nodes import Node


def post_dominators(
    order: Sequence[Node],
    results: Iterable[Node],
    kinds: Mapping[Node, PatternKind],
    cost: Callable[[Node], int],
    most: int,
) -> dict[Node, Node]:
    """For each node, the last node that all of its uses lead to by elementwise paths; or itself.

    Such a node is needed exactly where that last one is, so the two are stored or recomputed as one.
    `order` lists inputs before their users. A group whose `cost` has reached `most` takes in no more.
    """
    roots = {node: node for node in results}
    costs: Counter[Node] = Counter()
    for node in reversed(order):
        root = roots.setdefault(node, node)
        if costs[root] >= most:
            root = roots[node] = node
        costs[root] += cost(node)
        for source in node.inputs:
            joins = kinds[node] is kinds[source] is PatternKind.ELEMENTWISE
            if not joins or roots.setdefault(source, root) is not root:
                roots[source] = source
    return roots
