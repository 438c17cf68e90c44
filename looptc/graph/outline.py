"""Where each node and statement lies, and where values are used and variables are written."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable, root_of
from looptc.graph.statements import (
    Assign,
    Branch,
    Call,
    ForRange,
    Leave,
    Loop,
    Made,
    Statement,
    Statements,
    operands,
    sides,
)

# The statements around a place, outermost first, and whether it is in the body of each or in `otherwise`.
Path: TypeAlias = tuple[tuple[Loop | Branch, bool], ...]


@dataclass(frozen=True, eq=False)
class Site:
    """A place in program order. `taken` is its path, and the sides of earlier branches that alone go on."""

    position: int
    path: Path = ()
    taken: Path = ()

    @property
    def loops(self) -> list[Loop]:
        return [outer for outer, _ in self.path if isinstance(outer, Loop) and not runs_once(outer)]


def runs_once(loop: Loop) -> bool:
    """Such a loop is there only to be left."""
    return isinstance(loop, ForRange) and (loop.start, loop.stop) == (0, 1)


class Outline:
    def __init__(self, body: Statements) -> None:
        self.body, self._positions = body, count()
        self.sites: dict[Node | Statement, Site] = {}
        self._ends: dict[Statement, int] = {}
        self.uses: dict[Node, set[Site]] = defaultdict(set)
        self.writes: dict[Variable, list[Site]] = defaultdict(list)
        self._survey(body, (), ())
        self.end = Site(next(self._positions))

    def _survey(self, body: Statements, path: Path, taken: Path) -> None:
        for statement in body:
            site = self.sites[statement] = Site(next(self._positions), path, taken)
            self.sites.update(dict.fromkeys(statement.nodes if isinstance(statement, Made) else (), site))
            for value in operands(statement):
                self.uses[value].add(site)
            for target in statement.targets if isinstance(statement, Assign | Call) else ():
                self.writes[root_of(target)].append(site)
            for side, inner in sides(statement):
                assert isinstance(statement, Loop | Branch)
                self._survey(inner, (*path, (statement, side)), (*site.taken, (statement, side)))
                if isinstance(statement, Branch) and inner and _always_leaves(inner[-1]):
                    taken = (*taken, (statement, not side))
            self._ends[statement] = next(self._positions)

    def is_inside(self, site: Site, statement: Statement) -> bool:
        return self.sites[statement].position <= site.position < self._ends[statement]

    def is_current(self, read: Node, variable: Variable, site: Site) -> bool:
        """Whether the variable is sure to hold at the site what it held at the read."""
        home, writes = self.sites[read], self.writes.get(variable, [])
        entered = next((loop for loop in site.loops if (loop, True) not in home.path), None)
        start = end = site.position
        if entered:
            # A write anywhere in a loop that the read is outside of may come before a later trip.
            start, end = self.sites[entered].position, self._ends[entered]
        first, last = (bisect_right(writes, at, key=lambda x: x.position) for at in (home.position, end - 1))
        return all(
            write.position < start and any((branch, not side) in site.taken for branch, side in write.taken)
            for write in writes[first:last]
        )


def _always_leaves(statement: Statement) -> bool:
    return isinstance(statement, Leave) and statement.condition.operation == nodes.Literal(b"\x01")
