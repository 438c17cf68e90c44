"""Decides at which statement each pure node is computed.

    t = exp(x); u = x + 1   ->   t = exp(x)
    for i: y += t                for i: y += t
    z[:] = u                     z[:] = x + 1

A node is computed inside the statement that uses it, where it can fuse with the other work. It is instead
stored where it was made if a variable that it reads is overwritten first, or if its uses would repeat it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import assert_never

from looptc.graph import nodes, statements
from looptc.graph.nodes import Node, Variable, ancestors, root_of
from looptc.graph.operations import PRIMITIVES
from looptc.graph.program import Graph

_VIEWS = nodes.View | nodes.Reindex
_INDEX_LEAVES = nodes.Literal | nodes.SizeValue | nodes.Iota


@dataclass(frozen=True, eq=False)
class _Site:
    """A statement's place: its number in program order, and the loops and the sides of branches around it."""

    position: int
    loops: tuple[statements.Statement, ...]
    sides: tuple[tuple[statements.Branch, bool], ...]


def stored_nodes(graph: Graph) -> set[Node]:
    """The nodes to compute and store at the `Made` statement that lists them."""
    return _Placement(graph).run() if graph.statements else set()


def _always_leaves(statement: statements.Statement) -> bool:
    return isinstance(statement, statements.Leave) and statement.condition.operation == nodes.Literal(b"\x01")


class _Placement:
    def __init__(self, graph: Graph) -> None:
        self.positions = count()
        self.made: dict[Node, _Site] = {}
        self.uses: dict[Node, set[_Site]] = defaultdict(set)
        self.writes: dict[Variable | Node, list[_Site]] = defaultdict(list)
        self.spans: dict[statements.Statement, tuple[int, int]] = {}
        self._survey(graph.statements, (), ())
        end = _Site(next(self.positions), (), ())
        for node in (*graph.outputs, *graph.checks):
            self.uses[node].add(end)

    def _survey(
        self,
        body: statements.Statements,
        loops: tuple[statements.Statement, ...],
        sides: tuple[tuple[statements.Branch, bool], ...],
    ) -> None:
        for statement in body:
            site = _Site(next(self.positions), loops, sides)
            match statement:
                case statements.Made(made):
                    self.made.update(dict.fromkeys(made, site))
                case statements.Assign() | statements.Call():
                    for variable in map(root_of, statement.targets):
                        self.writes[variable.argument or variable].append(site)
                    for value in statements.operands(statement):
                        self.uses[value].add(site)
                case statements.Verify(node) | statements.Let(_, node) | statements.Leave(_, node):
                    self.uses[node].add(site)
                case statements.ForRange(_, 0, 1, inner):
                    self._survey(inner, loops, sides)
                case statements.ForRange() | statements.Repeat():
                    self._survey(statement.body, (*loops, statement), sides)
                    self.spans[statement] = site.position, next(self.positions)
                case statements.Branch(condition):
                    if isinstance(condition, Node):
                        self.uses[condition].add(site)
                    self._survey(statement.body, loops, (*sides, (statement, True)))
                    self._survey(statement.otherwise, loops, (*sides, (statement, False)))
                    # What follows is as good as in one side, if the other leaves.
                    for taken, side in ((True, statement.body), (False, statement.otherwise)):
                        if side and _always_leaves(side[-1]):
                            sides = (*sides, (statement, not taken))
                case statements.Fail():
                    pass
                case unknown:
                    assert_never(unknown)

    def run(self) -> set[Node]:
        order = ancestors(list(self.uses))
        stored: set[Node] = set()
        reads: dict[Node, frozenset[Node]] = {}
        free: set[Node] = set()
        for node in order:
            stored.update(source for source in node.inputs if self._is_stale(reads[source], self.made[node]))
            inherited = (reads[source] for source in node.inputs if source not in stored)
            reads[node] = frozenset([node] if self._memory(node) in self.writes else []).union(*inherited)
            operation = node.operation
            cheap = isinstance(operation, nodes.Elementwise) and PRIMITIVES[operation.name].cost <= 2
            if isinstance(operation, _INDEX_LEAVES) or (
                (cheap or isinstance(operation, _VIEWS)) and free.issuperset(node.inputs)
            ):
                free.add(node)
        for node in reversed(order):
            sites, home = self.uses[node], self.made[node]
            costs_nothing = (
                not node.inputs or node in free or isinstance(node.operation, _VIEWS | nodes.CheckSubscripts)
            )
            repeated = len(sites) > 1 or any(site.loops != home.loops for site in sites)
            if isinstance(node.operation, nodes.Broadcast):
                # What it repeats is smaller, and is stored in its place.
                stored.discard(node)
            elif (repeated and not costs_nothing) or any(self._is_stale(reads[node], site) for site in sites):
                stored.add(node)
            for source in node.inputs:
                self.uses[source] |= {home} if node in stored else sites
        return stored

    @staticmethod
    def _memory(node: Node) -> Variable | Node:
        if isinstance(node.operation, nodes.Read):
            return node.operation.variable.argument or node.operation.variable
        return node

    def _is_stale(self, reads: frozenset[Node], site: _Site) -> bool:
        """Whether one of the variables may have changed between its read and the site."""
        for read in reads:
            home, writes = self.made[read], self.writes[self._memory(read)]
            entered = next((loop for loop in site.loops if loop not in home.loops), None)
            start, end = (site.position, site.position) if entered is None else self.spans[entered]
            first = bisect_right(writes, home.position, key=lambda write: write.position)
            for write in writes[first:]:
                if write.position >= end:
                    break
                if write.position > start or not any(
                    (branch, not side) in site.sides for branch, side in write.sides
                ):
                    return True
        return False
