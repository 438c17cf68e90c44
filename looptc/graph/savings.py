"""Estimates what compiling a graph saves over running its operations in Python."""

from __future__ import annotations

from math import prod
from typing import assert_never

from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.graph.program import Graph
from looptc.graph.statements import (
    Assign,
    Branch,
    Call,
    Fail,
    ForRange,
    Leave,
    Let,
    Made,
    Repeat,
    Statements,
    Verify,
)
from looptc.symbolic.dims import Dim

# Nanoseconds in CPython and NumPy: for a number, a call on arrays, and a pass over an element.
_SCALAR, _CALL, _ELEMENT = 50, 600, 0.5
# What it costs to call Python back, beyond the statement's own time.
_CALLBACK = 4000
# What is taken for a number of trips or an extent that only the data decides.
_UNKNOWN = 100


def saved_nanoseconds(graph: Graph) -> float:
    """At the example's sizes. One array operation takes as long in NumPy, so the costliest is left out."""

    def size(dim: Dim) -> int:
        example = graph.shapes.example(dim)
        return _UNKNOWN if example is None else max(example, 0)

    def of_node(node: Node) -> float:
        if not (node.computes or isinstance(node.operation, nodes.SliceView)):
            return 0
        elements = prod(map(size, node.shape))
        if isinstance(node.operation, nodes.Reduce):
            elements = prod(map(size, node.inputs[0].shape))
        if elements == 1:
            return _SCALAR
        # The products inside a matrix product are no pass of NumPy's.
        is_stretched = all(isinstance(x.operation, nodes.Broadcast) for x in node.inputs)
        return _CALL + _ELEMENT * elements * (node.computes and not is_stretched)

    def of_body(body: Statements) -> float:
        total = 0.0
        for statement in body:
            match statement:
                case Made(made):
                    total += sum(map(of_node, made))
                case ForRange(_, start, stop, inner):
                    total += size(stop - start) * (_SCALAR + of_body(inner))
                case Repeat(_, inner):
                    total += _UNKNOWN * (_SCALAR + of_body(inner))
                case Branch(_, first, second):
                    total += max(of_body(first), of_body(second))
                case Assign():
                    total += _SCALAR
                case Call(callee):
                    total += -_CALLBACK if callee.is_python else _CALL
                case Let() | Verify() | Leave() | Fail():
                    pass
                case unknown:
                    assert_never(unknown)
        return total

    is_straight = not any(isinstance(x, ForRange | Repeat | Branch) for x in graph.statements)
    costs = [*map(of_node, graph.nodes()), *(_CALL for _ in graph.calls())]
    return sum(costs) - max(costs, default=0) if is_straight else of_body(graph.statements)
