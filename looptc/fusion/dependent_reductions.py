"""Takes a reduction, and another that needs its result, in one pass over an array that is too large to keep.

    m = max(x)                  ->   own = max(chunks, axes=(1,));   m = max(own)
    z = sum(exp(x - m))              z = sum(sum(exp(chunks - own), axes=(1,)) * exp(own - m))

Each chunk is reduced about a centre of its own, while it is at hand, and its result is then moved to the
common centre. For exponentials that is the online softmax, and for squares the parallel variance of Chan,
Golub and LeVeque. The position of an extreme is found likewise.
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
from looptc.graph.nodes import Elementwise, Node, Reduce
from looptc.graph.operations import REDUCTIONS
from looptc.graph.program import Graph
from looptc.support.lines import at_line
from looptc.support.walk import postorder

# More than a chunk's length, so that finite terms which are divided by it have a finite sum.
_HEADROOM = 2.0**15


@dataclass(frozen=True)
class _Dependent:
    """A reduction of `term`, which is elementwise in the `operands`: the values, their centre, and others.

    The centre comes from the reduction `first` of the values. `moved` gives each chunk's part of the result,
    from the centre in the shape of those parts.
    """

    term: Node
    operands: tuple[Node, ...]
    first: Reduce
    moved: Callable[[Chunks, Node, _Dependent], Node]

    def term_of(self, builder: GraphBuilder, *operands: Node) -> Node:
        new = dict(zip(self.operands, operands, strict=True))
        for node in postorder([self.term], lambda node: () if node in self.operands else node.inputs):
            if node not in new:
                new[node] = builder.node(
                    node.operation, [new[x] for x in node.inputs], operands[0].shape, node.dtype
                )
        return new[self.term]


def _finite(chunks: Chunks, own: Node) -> Node:
    """A centre for each value. An infinity less itself would be NaN, even where the common one is finite."""
    apply = chunks.builder.apply
    return chunks.spread(apply("where", apply("isfinite", own), own, 0))


def _exponentials(chunks: Chunks, centre: Node, found: _Dependent) -> Node:
    builder, highest = chunks.builder, chunks.each("max", chunks.values)
    total = chunks.each("sum", found.term_of(builder, chunks.values, _finite(chunks, highest)))
    return builder.apply("multiply", total, found.term_of(builder, highest, centre))


def _squares(chunks: Chunks, centre: Node, _: _Dependent) -> Node:
    apply = chunks.builder.apply
    count = chunks.length()
    divisor = apply("maximum", count, 1)
    own = apply("divide", chunks.each("sum", chunks.values), divisor)
    offsets = apply("subtract", chunks.values, _finite(chunks, own))
    squares = chunks.each("sum", apply("multiply", offsets, offsets))
    residue = chunks.each("sum", apply("multiply", offsets, 1 / _HEADROOM))
    # What rounding took from the chunk's mean, which matters where that is far larger than the spread.
    error = apply("multiply", apply("divide", residue, divisor), _HEADROOM)

    def weighted(length: Node) -> Node:
        return apply("multiply", count, apply("multiply", length, length))

    inner = apply("maximum", apply("subtract", squares, weighted(error)), 0)
    # A node of its own, so that it is worked out again instead of being stored.
    distance = apply("add", apply("subtract", replace(own), centre), error)
    # Infinite squares become NaN only beside a centre that is NaN, or the same infinity as a value.
    clash = apply("where", apply("isfinite", centre), 0, weighted(apply("subtract", residue, centre)))
    is_infinite = apply("equal", squares, np.inf)
    return apply("where", is_infinite, apply("add", squares, clash), apply("add", inner, weighted(distance)))


def _position(chunks: Chunks, centre: Node, found: _Dependent) -> Node:
    """Only a chunk whose own extreme is the common one has a position to give."""
    builder, (positions, none) = chunks.builder, found.operands[2:]
    own = chunks.each(found.first.name, chunks.values)
    term = found.term_of(builder, chunks.values, chunks.spread(own), chunks.of(positions), chunks.of(none))
    return found.term_of(builder, own, centre, chunks.each("min", term), chunks.for_each(none))


def _as_dependent(total: Node) -> _Dependent | None:
    if not isinstance(reduce := total.operation, Reduce):
        return None
    (term,), axes = total.inputs, reduce.axes
    match reduce.name, term.operation, term.inputs:
        case "sum", Elementwise("exp"), (Node(Elementwise("subtract"), operands),) if term.dtype.kind == "f":
            if not _is_safe_shift(operands[0], operands[1], axes):
                return None
            found = _Dependent(term, operands, Reduce("max", axes), _exponentials)
        case "sum", Elementwise("multiply"), (Node(Elementwise("subtract"), operands) as one, other) if (
            one is other and term.dtype.kind == "f"
        ):
            found = _Dependent(term, operands, Reduce("sum", axes), _squares)
        case "min", Elementwise("where"), (test, positions, Node(nodes.Broadcast(())) as none):
            if not (extreme := _extreme_in(test)) or extreme[0].axes != axes:
                return None
            found = _Dependent(term, (*extreme[1:], positions, none), extreme[0], _position)
        case _:
            return None
    spread = found.operands[1].operation
    is_common = isinstance(spread, nodes.Broadcast) and set(spread.axes).isdisjoint(axes)
    return found if is_common and len(set(found.operands)) == len(found.operands) else None


def _is_safe_shift(values: Node, shift: Node, axes: tuple[int, ...]) -> bool:
    """Whether it is -inf only where all the values are. A chunk's sum does not show that some of them are."""
    if not isinstance(shift.operation, nodes.Broadcast) or sorted(shift.operation.axes) != [
        *shift.operation.axes
    ]:
        return False
    (source,) = shift.inputs
    match source.inputs[0] if source.operation == nodes.ReshapeView() else source:
        case Node(Elementwise("where"), (Node(Elementwise("isfinite"), (tested,)), chosen, other)):
            other = other.inputs[0] if isinstance(other.operation, nodes.Broadcast) else other
            number = other.operation
            is_finite = isinstance(number, nodes.Literal) and np.isfinite(
                np.frombuffer(number.data, other.dtype)
            )
            return tested is chosen and bool(is_finite)
        case highest:
            return highest.operation == Reduce("max", axes) and highest.inputs[0] is values


def _extreme_in(test: Node) -> tuple[Reduce, Node, Node] | None:
    """For `values == extreme`, or that `| (values != values)`: the reduction, and those two."""
    match test:
        case Node(Elementwise("bitwise_or"), (equal, Node(Elementwise("not_equal"), (one, other)))):
            found = _extreme_in(equal)
            return found if found and found[1] is one is other else None
        case Node(Elementwise("equal"), (values, Node(nodes.Broadcast(axes), (extreme,)) as centre)):
            match values, extreme:
                # Short floats are compared as wide ones, and their extreme comes back from being narrowed.
                case Node(Elementwise("cast"), (short,)), Node(
                    Elementwise("cast"), (Node(Elementwise("cast"), (wide,), _, dtype),)
                ) if dtype == short.dtype:
                    extreme = wide
            match extreme:
                case Node(Reduce("max" | "min", reduced) as reduce, (source,)) if source is values:
                    is_in_place = axes == tuple(k for k in range(len(values.shape)) if k not in reduced)
                    return (reduce, values, centre) if is_in_place else None
    return None


def chunk_dependent_reductions(graph: Graph, policy: Policy) -> Graph:
    order = graph.nodes()
    if graph.strict_fp or any(isinstance(node.operation, nodes.Named) for node in order):
        return graph
    firsts, seconds = dict[Node, Cut](), dict[Node, tuple[_Dependent, Cut]]()
    for node in order:
        if found := _as_dependent(node):
            values, centre, *_ = found.operands
            if cut := cut_for(values, found.first.axes, graph.shapes, policy):
                for first in nodes.ancestors([centre]):
                    if first.operation == found.first and first.inputs[0] is values:
                        firsts[first], seconds[node] = cut, (found, cut)
    builder, new = GraphBuilder(graph.shapes), dict[Node, Node]()

    def rule(old: Node, node: Node) -> Node:
        new[old] = node
        if old in seconds:
            found, cut = seconds[old]
            found = replace(found, term=new[found.term], operands=tuple(new[x] for x in found.operands))
            new[old] = at_line(node.where, partial(_second, builder, node, found, cut))
        elif old in firsts:
            new[old] = at_line(node.where, partial(_first, builder, node, firsts[old]))
        return new[old]

    return graph.rewritten(rule) if seconds else graph


def _first(builder: GraphBuilder, node: Node, cut: Cut) -> Node:
    reduce, (values,) = node.operation, node.inputs
    assert isinstance(reduce, Reduce)
    chunks = Chunks(builder, values, reduce.axes, cut)
    rest = chunks.rest(values) if chunks.has_rest else None
    return _whole(chunks, reduce, chunks.each(reduce.name, chunks.values), rest)


def _second(builder: GraphBuilder, node: Node, found: _Dependent, cut: Cut) -> Node:
    reduce, (values, centre, *_) = node.operation, found.operands
    assert isinstance(reduce, Reduce)
    chunks = Chunks(builder, values, reduce.axes, cut)
    # A slice of the terms themselves would give them a second user, and so have them stored.
    rest = found.term_of(builder, *map(chunks.rest, found.operands)) if chunks.has_rest else None
    return _whole(chunks, reduce, found.moved(chunks, chunks.for_each(centre), found), rest)


def _whole(chunks: Chunks, reduce: Reduce, results: Node, rest: Node | None) -> Node:
    builder, total = chunks.builder, chunks.combined(reduce.name, results)
    if rest is None:
        return total
    left = builder.reduce(reduce.name, rest, reduce.axes)
    return builder.apply(REDUCTIONS[reduce.name].combine, total, left)
