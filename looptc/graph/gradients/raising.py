"""Turns nests of independent scalar statements into statements on slices, before they are differentiated.

    for i in range(1, n - 1):       ->   v[1:-1] = u[:-2] + u[2:]
        v[i] = u[i - 1] + u[i + 1]

Reversed as it stands, a stencil scatters each of its terms. The reverse of the right form is a stencil again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable, root_of
from looptc.graph.statements import (
    Assign,
    ForRange,
    Made,
    Statement,
    Statements,
    operands,
    rebuilt,
)
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Shape, normalise, symbols_in
from looptc.symbolic.index import Index


class _StaysLoop(Exception):
    pass


def with_slices(body: Statements, shapes: Shapes) -> Statements:
    return tuple(new for statement in body for new in _raised(statement, shapes))


def _raised(statement: Statement, shapes: Shapes) -> Statements:
    if isinstance(statement, ForRange):
        try:
            return tuple(_ScalarNest(statement, shapes).statements())
        except _StaysLoop:
            pass
    return (rebuilt(statement, lambda node: node, lambda body: with_slices(body, shapes)),)


def _require(condition: object) -> None:
    if not condition:
        raise _StaysLoop


class _ScalarNest:
    """Each value that varies gets an axis for each loop. Nodes are made directly, so that none is shared."""

    def __init__(self, loop: ForRange, shapes: Shapes) -> None:
        self._loops, self._body = [loop], list(loop.body)
        while inner := [x for x in self._body if isinstance(x, ForRange)]:
            _require(all(isinstance(x, Made) for x in self._body if x is not inner[0]))
            self._loops.append(inner[0])
            self._body = [*self._body[: self._body.index(inner[0])], *inner[0].body]
        self._counters = [x.symbol for x in self._loops]
        self._shape = tuple(shapes.simplify(normalise(Index.of(x.stop - x.start))) for x in self._loops)
        _require(all(isinstance(x, Made | Assign) for x in self._body))
        _require(all(symbols_in((x.start, x.stop)).isdisjoint(self._counters) for x in self._loops))
        _require(all(shapes.implies(trips, ">=", 2) for trips in self._shape))
        self._targets = [
            x for statement in self._body if isinstance(statement, Assign) for x in statement.targets
        ]
        self._used = set(nodes.ancestors([*self._targets, *(x for own in self._body for x in operands(own))]))
        self._new: dict[Node, Node] = {}
        self._made: list[Node] = []

    def statements(self) -> Iterator[Statement]:
        self._require_independence()
        for statement in self._body:
            if isinstance(statement, Made):
                for node in filter(self._used.__contains__, statement.nodes):
                    self._raise(node)
            elif isinstance(statement, Assign):
                _require(all(target in self._new for target in statement.targets))
                targets, values = (tuple(map(self._whole, x)) for x in (statement.targets, statement.values))
                yield from (Made(tuple(self._made)), Assign(targets, values, statement.where))
                self._made = []

    def _require_independence(self) -> None:
        """Each iteration has an element of its own in what is written, and uses no other part of that."""
        places: dict[Variable, Shape] = {}
        for target in self._targets:
            _require(_is_element(target) and isinstance(target.inputs[0].inputs[0].operation, nodes.Read))
            starts = _starts(target.inputs[0])
            _require(all(any(name in Index.of(at).variables for at in starts) for name in self._counters))
            _require(places.setdefault(root_of(target), starts) == starts)
        values = [x for own in self._body for x in operands(own)]
        for user, source in (*((x, y) for x in self._used for y in x.inputs), *((None, x) for x in values)):
            if isinstance(source.operation, nodes.Read) and source.operation.variable in places:
                _require(user and _is_one(user) and _starts(user) == places[source.operation.variable])

    def _raise(self, node: Node) -> None:
        operation = node.operation
        if not (
            nodes.symbols_of(node).intersection(self._counters)
            or any(source in self._new for source in node.inputs)
        ):
            self._made.append(node)
        elif _is_one(node) and node.inputs[0] not in self._new:
            self._new[node] = self._slice(node)
        elif _is_element(node):
            self._new[node] = self._new[node.inputs[0]]
        else:
            _require(isinstance(operation, nodes.Elementwise) and not node.shape)
            self._new[node] = self._node(node, operation, [*map(self._whole, node.inputs)], self._shape)

    def _slice(self, element: Node) -> Node:
        starts, steps, shape, order = [], [], [], list[int]()
        for at in map(Index.of, _starts(element)):
            own = [k for k, name in enumerate(self._counters) if name in at.variables]
            slope = at.slope(self._counters[own[0]]) if own else Index.of(1)
            _require(len(own) <= 1 and not set(own) & set(order) and slope is not None and slope.constant)
            assert slope is not None
            starts.append(normalise(at.substitute({x.symbol: Index.of(x.start) for x in self._loops})))
            steps.append(slope.offset)
            shape.append(self._shape[own[0]] if own else 1)
            order += own
        value = self._node(
            element, nodes.SliceView(tuple(starts), tuple(steps)), element.inputs, tuple(shape)
        )
        if len(order) < len(shape):
            value = self._node(element, nodes.ReshapeView(), [value], tuple(self._shape[k] for k in order))
        if order != (axes := sorted(order)):
            turn = nodes.TransposeView(tuple(map(order.index, axes)))
            value = self._node(element, turn, [value], tuple(self._shape[k] for k in axes))
        return (
            value
            if len(axes) == len(self._shape)
            else self._node(element, nodes.Broadcast(tuple(axes)), [value], self._shape)
        )

    def _whole(self, node: Node) -> Node:
        return self._new.get(node) or self._node(node, nodes.Broadcast(()), [node], self._shape)

    def _node(self, like: Node, operation: nodes.Operation, inputs: Sequence[Node], shape: Shape) -> Node:
        self._made.append(Node(operation, tuple(inputs), shape, like.dtype, like.where))
        return self._made[-1]


def _is_one(node: Node) -> bool:
    """Whether it is a slice of one element."""
    return isinstance(node.operation, nodes.SliceView) and all(extent == 1 for extent in node.shape)


def _is_element(node: Node) -> bool:
    return isinstance(node.operation, nodes.ReshapeView) and not node.shape and _is_one(node.inputs[0])


def _starts(node: Node) -> Shape:
    assert isinstance(node.operation, nodes.SliceView)
    return node.operation.starts
