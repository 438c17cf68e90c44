"""Finds the symbols that each statement needs, so that a `Let` can end at its last use.

Otherwise every subscript from data would nest all the statements after it one level deeper.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import assert_never

from looptc.graph import nodes, statements
from looptc.graph.nodes import Node, symbols_of
from looptc.graph.statements import held_by, operands
from looptc.support.walk import postorder
from looptc.symbolic.dims import symbols_in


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
            self._known[node] = symbols_of(node).union(*map(self._seen, node.inputs))
        return frozenset().union(*map(self._seen, values))

    def _seen(self, node: Node) -> frozenset[str]:
        return symbols_in(node.shape) if node in self._stored else self._known[node]

    def _of_statement(self, statement: statements.Statement) -> frozenset[str]:
        own = self.of_values(operands(statement)).union(*map(self.of_statement, held_by(statement)))
        match statement:
            case statements.Made(made):
                kept = [node for node in made if node in self._stored]
                return self.of_values(x for node in kept for x in node.inputs).union(*map(symbols_of, kept))
            case statements.Assign() | statements.Call():
                own |= symbols_in(statement.dims if isinstance(statement, statements.Call) else ())
                # A target is never read from a stored copy.
                return own.union(*map(symbols_of, nodes.ancestors(statement.targets)))
            case statements.ForRange(_, start, stop):
                return own | symbols_in([start, stop])
            case statements.Branch(test):
                return own if isinstance(test, Node) else own | symbols_in(sum(test, ()))
            case (
                statements.Verify()
                | statements.Let()
                | statements.Leave()
                | statements.Fail()
                | statements.Repeat()
            ):
                return own
            case _:
                assert_never(statement)
