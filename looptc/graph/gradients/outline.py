"""Where each node and statement of the forward run lies, and where its variables are read and written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import TypeAlias

from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable, root_of
from looptc.graph.statements import (
    Assign,
    Branch,
    Call,
    ForRange,
    Leave,
    Let,
    Made,
    Repeat,
    Statement,
    Statements,
)
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index

Loop: TypeAlias = ForRange | Repeat
# The statements around a place, outermost first, and whether it is in the body of each or in `otherwise`.
Path: TypeAlias = tuple[tuple[Loop | Branch, bool], ...]


@dataclass(frozen=True)
class ForwardSite:
    position: int
    path: Path

    @property
    def loops(self) -> list[Loop]:
        return [outer for outer, _ in self.path if not isinstance(outer, Branch) and not runs_once(outer)]


def runs_once(loop: Loop) -> bool:
    """Such a loop is there only to be left."""
    return isinstance(loop, ForRange) and (loop.start, loop.stop) == (0, 1)


def sides(statement: Statement) -> list[tuple[bool, Statements]]:
    if isinstance(statement, Branch):
        return [(True, statement.body), (False, statement.otherwise)]
    return [(True, statement.body)] if isinstance(statement, Loop) else []


class ForwardOutline:
    def __init__(self, body: Statements) -> None:
        self.body, self._positions = body, count()
        self.sites: dict[Node | Statement, ForwardSite] = {}
        self._ends: dict[Statement, int] = {}
        self.writes: dict[Variable, list[ForwardSite]] = defaultdict(list)
        self.reads: dict[Variable, list[Node]] = defaultdict(list)
        # What defines each symbol that the top level cannot use.
        self.inner: dict[str, Let | Loop] = {}
        # The loops around a statement that it may leave.
        self.exits: dict[Statement, frozenset[str]] = {}
        self._survey(body, ())
        # A read inside statements that do not write its variable is as good as one made before them.
        self.earlier: dict[Node, Node] = {}
        self._made_before: dict[Statement, dict[Variable, Node]] = defaultdict(dict)
        for variable, reads in self.reads.items():
            for read in reads if variable.shape is not None else ():
                self._hoist(variable, read)

    def _survey(self, body: Statements, path: Path) -> None:
        for statement in body:
            site = self.sites[statement] = ForwardSite(next(self._positions), path)
            if isinstance(statement, Made):
                self.sites.update(dict.fromkeys(statement.nodes, site))
                for node in statement.nodes:
                    if isinstance(node.operation, nodes.Read):
                        self.reads[node.operation.variable].append(node)
            for target in statement.targets if isinstance(statement, Assign | Call) else ():
                self.writes[root_of(target)].append(site)
            if isinstance(statement, Loop) or (isinstance(statement, Let) and path):
                self.inner[statement.symbol] = statement
            left = {statement.symbol} & self.inner.keys() if isinstance(statement, Leave) else set()
            for side, inner in sides(statement):
                assert isinstance(statement, Loop | Branch)
                self._survey(inner, (*path, (statement, side)))
                left = left.union(*(self.exits[x] for x in inner))
            self.exits[statement] = frozenset(
                left - {statement.symbol} if isinstance(statement, Loop) else left
            )
            self._ends[statement] = next(self._positions)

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

    def is_inside(self, site: ForwardSite, statement: Statement) -> bool:
        return self.sites[statement].position <= site.position < self._ends[statement]

    def is_written_in(self, variable: Variable, statement: Statement) -> bool:
        return any(self.is_inside(site, statement) for site in self.writes.get(variable, ()))

    def varies_inside(self, *dims: Dim) -> bool:
        return any(not Index.of(dim).variables.isdisjoint(self.inner) for dim in dims)

    def can_end_early(self, loop: Loop) -> bool:
        return isinstance(loop, Repeat) or any(self.exits[statement] for statement in loop.body)

    def is_current(self, read: Node, site: ForwardSite) -> bool:
        """Whether the variable is sure to hold at the site what it held at the read."""
        home = self.sites[read]
        entered = next((loop for loop in site.loops if loop not in home.loops), None)
        return not any(
            (entered and self.is_inside(write, entered))
            or (
                home.position < write.position < site.position
                and not any((branch, not side) in site.path for branch, side in write.path)
            )
            for write in self.writes.get(root_of(read), ())
        )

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
