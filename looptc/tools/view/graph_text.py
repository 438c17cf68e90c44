"""A traced graph and its statements, as text that reads like Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import assert_never

import numpy as np

from looptc.graph import nodes, statements
from looptc.graph.nodes import Node
from looptc.graph.program import Graph
from looptc.support.walk import postorder
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index
from looptc.tools.view.text import Line, definition, indented


def node_name(node: Node) -> str:
    match node.operation:
        case nodes.Elementwise(name) | nodes.Reduce(name) | nodes.Named(name) | nodes.Input(_, name):
            return name
        case nodes.Scan(name) | nodes.Scatter(name=str(name)):
            return f"{nodes.operation_name(node.operation)}_{name}"
        case nodes.Read(variable):
            return variable.name
        case nodes.Literal(data):
            return str(np.frombuffer(data, node.dtype)[0])
        case nodes.CheckSubscripts(failure=failure):
            return f"raise_{failure[0].__name__}_if" if failure else "check_subscripts"
    return nodes.operation_name(node.operation)


def node_type(node: Node, shapes: Shapes) -> str:
    return node.dtype.name + (f"[{', '.join(map(shapes.show, node.shape))}]" if node.shape else "")


def node_options(node: Node, shapes: Shapes) -> list[str]:
    """The operation's own parameters, such as `axes=(1,)`."""

    def show(value: object) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(show, value))}{',' * (len(value) == 1)})"
        return shapes.show(value) if isinstance(value, Index) else str(value)

    if isinstance(node.operation, nodes.Input | nodes.Literal) or getattr(node.operation, "failure", None):
        return []
    names = (
        field.name
        for field in fields(node.operation)
        if field.name not in ("name", "array", "variable", "failure")
    )
    return [f"{name}={show(getattr(node.operation, name))}" for name in names]


class GraphListing:
    """`lines` define each node before its first use."""

    def __init__(self, graph: Graph) -> None:
        self._shapes = graph.shapes
        self._names = {node: node_name(node) for node in graph.inputs}
        self._used = set(graph.nodes())
        self._count = 0
        body = [*self._statements(graph.statements), *self._define([*graph.checks, *graph.outputs])]
        parameters = (f"{node_name(node)}: {node_type(node, self._shapes)}" for node in graph.inputs)
        self.lines = definition(graph.name, parameters, body, self._listed(graph.outputs))

    def _listed(self, values: Sequence[Node]) -> str:
        return ", ".join(self._names[node] for node in values)

    def _define(self, roots: Sequence[Node]) -> Iterator[Line]:
        for node in postorder(roots, lambda node: () if node in self._names else node.inputs):
            if node in self._names:
                continue
            call = [*(self._names[source] for source in node.inputs), *node_options(node, self._shapes)]
            match node.operation:
                case nodes.Literal():
                    self._names[node] = node_name(node)
                    continue
                case nodes.SizeValue(size):
                    value = self._shapes.show(size)
                case nodes.Read():
                    value = node_name(node)
                case _:
                    value = f"{node_name(node)}({', '.join(call)})"
            self._names[node] = f"v{self._count}"
            self._count += 1
            yield Line(f"{self._names[node]}: {node_type(node, self._shapes)} = {value}", where=node.where)

    def _statements(self, body: statements.Statements) -> Iterator[Line]:
        show = self._shapes.show
        for statement in body:
            yield from self._define(statements.operands(statement))
            match statement:
                case statements.Made(made):
                    yield from self._define([node for node in made if node in self._used])
                case statements.Assign(targets, values):
                    left = ", ".join(self._target(node) + "[...]" * bool(node.inputs) for node in targets)
                    yield Line(f"{left} = {self._listed(values)}", where=statement.where)
                case statements.Call(callee, _, values, targets, changed):
                    left = ", ".join(map(self._target, targets)) + " = " * bool(targets)
                    given = ", ".join(
                        [*map(self._names.__getitem__, values), *map(self._target, targets[:changed])]
                    )
                    yield Line(f"{left}{callee.name}({given})", where=statement.where)
                case statements.Fail(error):
                    yield Line(f"raise {error.__name__}")
                case statements.Let(symbol, value):
                    yield Line(f"{self._label(symbol)} = {self._names[value]}")
                case statements.Leave(symbol, condition):
                    yield Line(f"if {self._names[condition]}: break  # out of {self._label(symbol)}")
                case statements.Repeat(symbol):
                    yield from self._suite(f"for {self._label(symbol)} in count():", statement.body)
                case statements.ForRange(symbol, start, stop):
                    head = f"for {self._label(symbol)} in range({show(start)}, {show(stop)}):"
                    yield from self._suite(head, statement.body)
                case statements.Branch(condition, _, otherwise):
                    if isinstance(condition, Node):
                        test = self._names[condition]
                    else:
                        test = " or ".join(
                            " and ".join(f"{show(b)} >= 0" for b in case) for case in condition
                        )
                    yield from self._suite(f"if {test}:", statement.body)
                    yield from self._suite("else:", otherwise) if otherwise else ()
                case statements.Verify():
                    pass
                case unknown:
                    assert_never(unknown)

    def _suite(self, head: str, body: statements.Statements) -> list[Line]:
        return [Line(head), *indented(list(self._statements(body)) or [Line("pass")])]

    def _label(self, symbol: str) -> str:
        return self._shapes.labels.get(symbol, symbol)

    def _target(self, node: Node) -> str:
        if not node.inputs:
            return node_name(node)
        return (
            f"{self._target(node.inputs[0])}.{node_name(node)}({', '.join(node_options(node, self._shapes))})"
        )
