"""The outline of the forward run, with what its reverse asks: exits, inner symbols and variables' homes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable, root_of
from looptc.graph.outline import Outline, Path
from looptc.graph.statements import (
    Assign,
    Branch,
    Leave,
    Let,
    Loop,
    Made,
    Repeat,
    Statement,
    Statements,
    held_by,
    sides,
    walk,
)
from looptc.symbolic.dims import Dim, symbols_in


class ForwardOutline(Outline):
    def __init__(self, body: Statements) -> None:
        super().__init__(body)
        self.reads: dict[Variable, list[Node]] = defaultdict(list)
        for node in self.sites:
            if isinstance(node, Node) and isinstance(node.operation, nodes.Read):
                self.reads[node.operation.variable].append(node)
        # What defines each symbol that the top level cannot use.
        self.inner: dict[str, Let | Loop] = {
            x.symbol: x
            for x in walk(body)
            if isinstance(x, Loop) or (isinstance(x, Let) and self.sites[x].path)
        }
        # The loops around a statement that it may leave. In reverse, what a statement holds comes before it.
        self.exits: dict[Statement, frozenset[str]] = {}
        for statement in reversed([*walk(body)]):
            own = {statement.symbol} & self.inner.keys() if isinstance(statement, Leave) else set()
            left = frozenset(own).union(*map(self.exits.__getitem__, held_by(statement)))
            self.exits[statement] = left - {statement.symbol} if isinstance(statement, Loop) else left
        # A read inside statements that do not write its variable is as good as one made before them.
        self.earlier: dict[Node, Node] = {}
        self._made_before: dict[Statement, dict[Variable, Node]] = defaultdict(dict)
        for variable, reads in self.reads.items():
            for read in reads if variable.shape is not None else ():
                self._hoist(variable, read)

    def _hoist(self, variable: Variable, read: Node) -> None:
        for outer, _ in self.sites[read].path:
            if not self.is_written_in(variable, outer):
                twin = Node(nodes.Read(variable), (), read.shape, read.dtype, read.where)
                twin = self.earlier[read] = self._made_before[outer].setdefault(variable, twin)
                self.sites[twin] = self.sites[outer]
                return

    def made_at(self, statement: Statement) -> tuple[Node, ...]:
        """A `Made` statement's nodes, or the reads that have been moved to just before another."""
        return statement.nodes if isinstance(statement, Made) else (*self._made_before[statement].values(),)

    def is_visible(self, node: Node) -> bool:
        """Whether the statements after the forward run can use it."""
        return node not in self.sites or not self.sites[node].path

    def is_written_in(self, variable: Variable, statement: Statement) -> bool:
        return any(self.is_inside(site, statement) for site in self.writes.get(variable, ()))

    def varies_inside(self, *dims: Dim) -> bool:
        return not symbols_in(dims).isdisjoint(self.inner)

    def can_end_early(self, loop: Loop) -> bool:
        return isinstance(loop, Repeat) or any(self.exits[statement] for statement in loop.body)

    def home(self, variable: Variable, used: set[Node]) -> Path:
        """The innermost list of statements that holds all its uses, and takes no value of it from before."""
        reads = [read for read in self.reads[variable] if read in used]
        paths = [site.path for site in (*self.writes[variable], *(self.sites[read] for read in reads))]
        shared = takewhile(lambda steps: len(set(steps)) == 1, zip(*paths, strict=False))
        path = tuple(steps[0] for steps in shared)
        while path and not self.varies_inside(*variable.shape or ()):
            outer, side = path[-1]
            if next(self._first_uses(dict(sides(outer))[side], variable, reads), False):
                break
            path = path[:-1]
        return path

    def _first_uses(self, body: Statements, variable: Variable, reads: list[Node]) -> Iterator[bool]:
        """For each statement that uses the variable, whether it starts by replacing the whole of it."""
        for statement in body:
            if isinstance(statement, Branch) and self.is_written_in(variable, statement):
                yield all(next(self._first_uses(x, variable, reads), False) for _, x in sides(statement))
            elif self.is_written_in(variable, statement):
                targets = statement.targets if isinstance(statement, Assign) else ()
                yield any(not target.inputs and root_of(target) is variable for target in targets)
            elif any(self.is_inside(self.sites[read], statement) for read in reads):
                yield False
