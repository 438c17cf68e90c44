"""Makes nodes and statements again, with other values for their symbols."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import assert_never

from looptc.graph import nodes, statements
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node, Variable
from looptc.graph.recorder import Recorder
from looptc.graph.statements import Branch, ForRange, Repeat, Statement, Statements
from looptc.symbolic.dims import Dim, Shape, normalise
from looptc.symbolic.facts import Test
from looptc.symbolic.index import Index


class Substitution:
    """`value_of` gives a symbol's new value, or None if it stays."""

    def __init__(self, builder: GraphBuilder, value_of: Callable[[str], Dim | None]) -> None:
        self._builder, self._value_of = builder, value_of

    def dim(self, dim: Dim) -> Dim:
        if isinstance(dim, int):
            return dim
        values = {name: self._value_of(name) for name in sorted(dim.variables)}
        changed = dim.substitute({name: Index.of(x) for name, x in values.items() if x is not None})
        return normalise(self._builder.shapes.simplify(changed))

    def shape(self, shape: Shape) -> Shape:
        return tuple(map(self.dim, shape))

    def test(self, test: Test) -> Test:
        return tuple(map(self.shape, test))

    def operation(self, operation: nodes.Operation) -> nodes.Operation:
        match operation:
            case nodes.SizeValue(value):
                return nodes.SizeValue(self.dim(value))
            case nodes.SliceView(starts) | nodes.Update(starts):
                return replace(operation, starts=self.shape(starts))
            case nodes.Reindex(_, subscripts):
                return replace(operation, subscripts=self.shape(subscripts))
        return operation

    def node(self, node: Node, inputs: Sequence[Node]) -> Node:
        operation, shape = self.operation(node.operation), self.shape(node.shape)
        return self._builder.node(operation, inputs, shape, node.dtype, node.where)


class Rerun:
    """Records statements that have run without a failure once more, on variables of their own.

    `values` has what stands for each node from outside them, and `outer` renames the symbols from there.
    """

    def __init__(
        self, builder: Recorder, outer: Substitution, values: dict[Node, Node], live: set[Node]
    ) -> None:
        self._builder, self._values, self._live = builder, values, live
        self._symbols: dict[str, Dim] = {}
        self._variables: dict[Variable, Variable] = {}
        self._outer, self._new = outer, Substitution(builder, self._symbol)

    def _symbol(self, name: str) -> Dim:
        return self._symbols[name] if name in self._symbols else self._outer.dim(Index.of(name))

    def whole(self, variable: Variable) -> Node:
        """What the variable's twin now holds."""
        if variable not in self._variables:
            assert variable.shape is not None
            self._variables[variable] = Variable(
                variable.name, variable.dtype, self._new.shape(variable.shape)
            )
        return self._builder.target(self._variables[variable])

    def loop(self, loop: ForRange | Repeat, start: Dim, stop: Dim, is_counted: bool = False) -> None:
        label = self._builder.shapes.labels[loop.symbol]
        with self._builder.loop(label, start, stop, isinstance(loop, Repeat) and not is_counted) as counter:
            self._symbols[loop.symbol] = counter
            self._record(loop.body)

    def _target(self, target: Node) -> Node:
        if isinstance(target.operation, nodes.Read):
            return self.whole(target.operation.variable)
        return self._new.node(target, [self._target(target.inputs[0])])

    def _record(self, body: Statements) -> None:
        for statement in body:
            self._statement(statement)

    def _statement(self, statement: Statement) -> None:
        builder, values, new = self._builder, self._values, self._new
        match statement:
            case statements.Made(made):
                for node in (node for node in made if node in self._live and node not in values):
                    is_read = isinstance(node.operation, nodes.Read)
                    inputs = [values[source] for source in node.inputs]
                    values[node] = self._target(node) if is_read else new.node(node, inputs)
            case statements.Assign(targets, stored):
                builder.assign([(self._target(t), values[x]) for t, x in zip(targets, stored, strict=True)])
            case statements.Let(symbol, value):
                span = new.shape(builder.shapes.spans[symbol])
                self._symbols[symbol] = builder.let(values[value], builder.shapes.labels[symbol], *span)
            case statements.Leave(symbol, condition):
                builder.add(statements.Leave(str(self._symbols[symbol]), values[condition]))
            case ForRange(_, start, stop):
                self.loop(statement, new.dim(start), new.dim(stop))
            case Repeat(symbol):
                self.loop(statement, 0, normalise(builder.shapes.spans[symbol][1] + 1))
            case Branch(test, body, otherwise):
                decided = values[test] if isinstance(test, Node) else new.test(test)
                with builder.only_if(decided, lambda: self._record(otherwise)):
                    self._record(body)
            case statements.Verify() | statements.Fail():
                pass
            case statements.Call():
                raise AssertionError("a call is not made twice")
            case unknown:
                assert_never(unknown)
