"""Takes a reduction, and a sum that needs its result, in one pass over an array that is too large to keep.

    m = max(x)                  ->   own = max(chunks, axes=(1,));   m = max(own)
    z = sum(exp(x - m))              z = sum(sum(exp(chunks - own), axes=(1,)) * exp(own - m))

Each chunk is reduced about a centre of its own, while it is in registers, and its sum is then moved to the
common centre. For exponentials that is the online softmax, and for squares the parallel variance of Chan,
Golub and LeVeque.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from looptc.fusion.chunks import Chunks, Cut, cut_for
from looptc.fusion.policy import Policy
from looptc.graph import nodes
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node
from looptc.graph.operations import REDUCTIONS
from looptc.graph.program import Graph
from looptc.support.lines import at_line


def _exponentials(chunks: Chunks, centre: Node) -> Node:
    apply, highest = chunks.builder.apply, chunks.each("max", chunks.values)
    # An infinity less itself would be NaN, even where the common centre is finite.
    own = apply("where", apply("isfinite", highest), highest, 0)
    total = chunks.each("sum", apply("exp", chunks.about(own)))
    return apply("multiply", total, apply("exp", apply("subtract", highest, centre)))


def _squares(chunks: Chunks, centre: Node) -> Node:
    apply = chunks.builder.apply
    terms = apply("maximum", chunks.terms, 1)
    own = apply("divide", chunks.each("sum", chunks.values), terms)
    offsets = chunks.about(own)
    squares, residue = chunks.each("sum", apply("multiply", offsets, offsets)), chunks.each("sum", offsets)
    # What rounding took from the chunk's mean, which matters where that is far larger than the spread.
    error = apply("divide", residue, terms)
    inner = apply("maximum", apply("subtract", squares, apply("multiply", error, residue)), 0)
    # A node of its own, so that it is worked out again instead of being stored.
    distance = apply("add", apply("subtract", replace(own), centre), error)
    total = apply("add", inner, apply("multiply", chunks.terms, apply("multiply", distance, distance)))
    # After an overflow the residue may be infinite too. The maximum only passes on a centre that is NaN.
    return apply("where", apply("equal", squares, np.inf), apply("maximum", squares, centre), total)


@dataclass(frozen=True)
class _Dependent:
    """A sum of some function of `values - centre`, which usually comes from the reduction `first`.

    `moved` gives each chunk's part of the sum, for any centre.
    """

    values: Node
    centre: Node
    first: nodes.Reduce
    moved: Callable[[Chunks, Node], Node]


def _as_dependent(total: Node) -> _Dependent | None:
    match total:
        case Node(nodes.Reduce("sum", axes), (Node(nodes.Elementwise("exp"), (offsets,)),)):
            first, moved = "max", _exponentials
        case Node(nodes.Reduce("sum", axes), (Node(nodes.Elementwise("multiply"), (offsets, x)),)) if (
            x is offsets
        ):
            first, moved = "sum", _squares
        case _:
            return None
    match offsets:
        case Node(nodes.Elementwise("subtract"), (values, Node(nodes.Broadcast(along)) as centre)):
            if values.dtype.kind == "f" and set(along).isdisjoint(axes):
                return _Dependent(values, centre, nodes.Reduce(first, axes), moved)
    return None


def chunk_dependent_reductions(graph: Graph, policy: Policy) -> Graph:
    order = graph.nodes()
    if graph.strict_fp or any(isinstance(node.operation, nodes.Named) for node in order):
        return graph
    firsts, seconds = dict[Node, Cut](), dict[Node, Cut]()
    for node in order:
        found = _as_dependent(node)
        if found and (cut := cut_for(found.values, found.first.axes, graph.shapes, policy)):
            for first in nodes.ancestors([found.centre]):
                if first.operation == found.first and first.inputs[0] is found.values:
                    firsts[first] = seconds[node] = cut
    builder = GraphBuilder(graph.shapes)

    def rule(old: Node, node: Node) -> Node | None:
        if old in seconds and (found := _as_dependent(node)):
            return at_line(node.where, partial(_second, builder, node, found, seconds[old]))
        return at_line(node.where, partial(_first, builder, node, firsts[old])) if old in firsts else None

    return graph.rewritten(rule) if seconds else graph


def _first(builder: GraphBuilder, node: Node, cut: Cut) -> Node:
    reduce = node.operation
    assert isinstance(reduce, nodes.Reduce)
    chunks = Chunks(builder, node.inputs[0], reduce.axes, cut)
    return _whole(chunks, reduce, chunks.each(reduce.name, chunks.values), chunks.rest(node.inputs[0]))


def _second(builder: GraphBuilder, node: Node, found: _Dependent, cut: Cut) -> Node:
    reduce = node.operation
    assert isinstance(reduce, nodes.Reduce)
    chunks, (term,) = Chunks(builder, found.values, reduce.axes, cut), node.inputs
    rest, centre = chunks.rest(found.values), chunks.rest(found.centre)
    if rest and centre:
        # A slice of the terms themselves would give them a second user, and so have them stored.
        offsets = builder.apply("subtract", rest, centre)
        rest = replace(term, inputs=(offsets,) * len(term.inputs), shape=offsets.shape)
    return _whole(chunks, reduce, found.moved(chunks, chunks.for_each(found.centre)), rest)


def _whole(chunks: Chunks, reduce: nodes.Reduce, results: Node, rest: Node | None) -> Node:
    builder, total = chunks.builder, chunks.combined(reduce.name, results)
    if rest is None:
        return total
    return builder.apply(
        REDUCTIONS[reduce.name].combine, total, builder.reduce(reduce.name, rest, reduce.axes)
    )
