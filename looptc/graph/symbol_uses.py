"""Finds the symbols that each statement needs, so that a `Let` can end at its last use.

Otherwise every subscript from data would nest all the statements after it one level deeper.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import assert_never

from looptc.graph import nodes, statements
from looptc.graph.nodes import Node
from looptc.support.walk import postorder
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index


class SymbolUses:
    """A node is computed in the statement that uses it, unless it is among the `stored` ones."""

    def __init__(self, stored: set[Node]) -> None:
        self._stored = stored
        self._known: dict[Node | statements.Statement, frozenset[str]] = {}

    def of_statement(self, statement: statements.Statement) -> frozenset[str]:
        if statement not in self._known:
            self._known[statement] = self._of_statement(statement)
        return self._known[statement]

    def of_values(self, values: Iterable[Node]) -> frozenset[str]:
        def computed(some: Iterable[Node]) -> list[Node]:
            return [node for node in some if node not in self._stored and node not in self._known]

        values = list(values)
        for node in postorder(computed(values), lambda node: computed(node.inputs)):
            self._known[node] = _symbols(_dims(node)).union(*map(self._seen, node.inputs))
        return frozenset().union(*map(self._seen, values))

    def _seen(self, node: Node) -> frozenset[str]:
        return _symbols(node.shape) if node in self._stored else self._known[node]

    def _of_statement(self, statement: statements.Statement) -> frozenset[str]:
        match statement:
            case statements.Made(made):
                kept = [node for node in made if node in self._stored]
                own = _symbols(dim for node in kept for dim in _dims(node))
                return own | self.of_values(source for node in kept for source in node.inputs)
            case statements.Assign() | statements.Call():
                # A target is never read from a stored copy.
                dims = [dim for node in nodes.ancestors(statement.targets) for dim in _dims(node)]
                dims += statement.dims if isinstance(statement, statements.Call) else ()
                return _symbols(dims) | self.of_values(statements.operands(statement))
            case statements.Verify(node) | statements.Let(_, node) | statements.Leave(_, node):
                return self.of_values([node])
            case statements.Fail():
                return frozenset()
            case statements.ForRange(_, start, stop, body):
                return _symbols([start, stop]).union(*map(self.of_statement, body))
            case statements.Repeat(_, body):
                return frozenset().union(*map(self.of_statement, body))
            case statements.Branch(test, body, otherwise):
                own = self.of_values([test]) if isinstance(test, Node) else _symbols(sum(test, ()))
                return own.union(*map(self.of_statement, body + otherwise))
            case _:
                assert_never(statement)


def _dims(node: Node) -> tuple[Dim, ...]:
    match node.operation:
        case nodes.SizeValue(dim) | nodes.CheckSubscripts(dim):
            return (*node.shape, dim)
        case nodes.SliceView(dims) | nodes.Update(dims) | nodes.Reindex(_, dims):
            return (*node.shape, *dims)
        case nodes.Read(variable):
            return (*node.shape, *(variable.shape or ()))
        case nodes.Terminal() | nodes.View() | nodes.Named() | nodes.Concatenate() | nodes.Gather():
            return node.shape
        case nodes.Elementwise() | nodes.Reduce() | nodes.Standalone():
            return node.shape
        case unknown:
            assert_never(unknown)


def _symbols(dims: Iterable[Dim]) -> frozenset[str]:
    return frozenset().union(*(Index.of(dim).variables for dim in dims if not isinstance(dim, int)))
