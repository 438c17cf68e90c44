"""Decides at which statement each pure node is computed.

    t = exp(x); u = x + 1   ->   t = exp(x)
    for i: y += t                for i: y += t
    z[:] = u                     z[:] = x + 1

A node is computed inside the statement that uses it, where it can fuse with the other work. It is instead
stored where it was made if a variable that it reads is overwritten first, or if its uses would repeat it.
"""

from __future__ import annotations

from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable, ancestors
from looptc.graph.operations import PRIMITIVES
from looptc.graph.outline import Outline, Site
from looptc.graph.program import Graph

_VIEWS = nodes.View | nodes.Reindex
_INDEX_LEAVES = nodes.Literal | nodes.SizeValue | nodes.Iota


def stored_nodes(graph: Graph) -> set[Node]:
    """The nodes to compute and store at the `Made` statement that lists them."""
    if not graph.statements:
        return set()
    outline = Outline(graph.statements)
    made, uses = outline.sites, outline.uses
    for node in (*graph.outputs, *graph.checks):
        uses[node].add(outline.end)
    written = {variable.argument or variable: variable for variable in outline.writes}

    def is_stale(node: Node, site: Site) -> bool:
        """Whether a variable that the node reads may have changed by the site."""
        return not all(outline.is_current(read, written[_memory(read)], site) for read in reads[node])

    order = ancestors(list(uses))
    stored: set[Node] = set()
    reads: dict[Node, frozenset[Node]] = {}
    free: set[Node] = set()
    for node in order:
        stored.update(source for source in node.inputs if is_stale(source, made[node]))
        inherited = (reads[source] for source in node.inputs if source not in stored)
        reads[node] = frozenset([node] if _memory(node) in written else []).union(*inherited)
        operation = node.operation
        cheap = isinstance(operation, nodes.Elementwise) and PRIMITIVES[operation.name].cost <= 2
        if isinstance(operation, _INDEX_LEAVES) or (
            (cheap or isinstance(operation, _VIEWS)) and free.issuperset(node.inputs)
        ):
            free.add(node)
    for node in reversed(order):
        sites, home = uses[node], made[node]
        costs_nothing = (
            not node.inputs or node in free or isinstance(node.operation, _VIEWS | nodes.CheckSubscripts)
        )
        repeated = len(sites) > 1 or any(site.loops != home.loops for site in sites)
        if isinstance(node.operation, nodes.Broadcast):
            # What it repeats is smaller, and is stored in its place.
            stored.discard(node)
        elif (repeated and not costs_nothing) or any(is_stale(node, site) for site in sites):
            stored.add(node)
        for source in node.inputs:
            uses[source] |= {home} if node in stored else sites
    return stored


def _memory(node: Node) -> Variable | Node:
    if isinstance(node.operation, nodes.Read):
        return node.operation.variable.argument or node.operation.variable
    return node
