"""Decides which values of the forward run are kept, and which the reverse run computes again from those."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import prod

import numpy as np

from looptc.graph import nodes
from looptc.graph.dtypes import BOOL, INT64
from looptc.graph.gradients.outline import ForwardOutline
from looptc.graph.gradients.substitution import Substitution
from looptc.graph.gradients.tapes import IndexedTape, StackTape, tape_for, trip_count
from looptc.graph.nodes import Node
from looptc.graph.outline import Site
from looptc.graph.recorder import Recorder
from looptc.graph.statements import Branch, ForRange, Let, Loop, Made, Statement, Statements
from looptc.support.walk import postorder
from looptc.symbolic.constraints import TYPICAL_SIZE
from looptc.symbolic.dims import Dim, normalise
from looptc.symbolic.index import Index

# A node's inputs, which others may use too, are kept for it up to this many times its own bytes.
_SHARING_FACTOR = 1.5


class KeptValues:
    """What the reverse statements know of the forward ones.

    A rehearsal of the reverse run asks for what it needs. `instrumented` then gives forward statements that
    keep it, and the real reverse run asks for the same again.
    """

    def __init__(self, builder: Recorder, outline: ForwardOutline) -> None:
        self._builder, self._outline = builder, outline
        self.new = Substitution(builder, self._symbol)
        self._values: dict[Node, IndexedTape | StackTape] = {}
        # How many trips a loop began, and whether a statement that may leave one did not.
        self._trips: dict[Statement, IndexedTape | StackTape] = {}
        self._passed: dict[Statement, IndexedTape | StackTape] = {}
        self._known: ChainMap[Node, Node] = ChainMap()
        self._symbols: ChainMap[str, Dim] = ChainMap()

    @property
    def _tapes(self) -> list[IndexedTape | StackTape]:
        return [*self._values.values(), *self._trips.values(), *self._passed.values()]

    @contextmanager
    def scope(self, symbols: Mapping[str, Dim] | None = None) -> Iterator[None]:
        outer = self._known, self._symbols
        self._known, self._symbols = self._known.new_child(), self._symbols.new_child(dict(symbols or {}))
        yield
        self._known, self._symbols = outer

    def rewind(self) -> None:
        for tape in self._tapes:
            tape.rewind()

    def arrive_at(self, statement: Statement) -> None:
        """For each statement of a list in turn, before the list is reversed."""
        tapes = [*map(self._values.get, self._outline.made_at(statement))]
        for tape in filter(None, (*tapes, self._trips.get(statement), self._passed.get(statement))):
            tape.pop(self.new)

    def value(self, root: Node) -> Node:
        def is_missing(node: Node) -> bool:
            return not (self._outline.is_visible(node) or node in self._known)

        for node in self._plan(root):
            if node not in self._values:
                self._values[node] = self._tape(self._outline.sites[node], node)
        for node in postorder([root], lambda x: self._sources(x) if is_missing(x) else ()):
            if not is_missing(node):
                continue
            inputs = [self._known.get(source, source) for source in self._sources(node)]
            if node in self._values:
                self._known[node] = self._values[node].value(self.new)
            else:
                self._known[node] = (
                    inputs[0] if node in self._outline.earlier else self.new.node(node, inputs)
                )
        return self._known.get(root, root)

    def trips(self, loop: Loop) -> Dim:
        shapes = self._builder.shapes
        if isinstance(loop, ForRange) and not self._outline.can_end_early(loop):
            return self.new.dim(loop.stop - loop.start)
        least, most = shapes.spans[loop.symbol]
        count = self._recorded(self._trips, loop, INT64)
        limit = self.new.dim(trip_count(loop) if isinstance(loop, ForRange) else most - least)
        return self._builder.let(self._builder.clamp(count, 0, limit), "trips", 0, limit)

    def was_passed(self, statement: Statement) -> Node:
        return self._recorded(self._passed, statement, BOOL)

    def bytes_kept_in(self, loop: Loop) -> int:
        return self._bytes(x for x in self._values if loop in self._outline.sites[x].loops)

    def _recorded(
        self, tapes: dict[Statement, IndexedTape | StackTape], statement: Statement, dtype: nodes.DType
    ) -> Node:
        if statement not in tapes:
            tapes[statement] = tape_for(
                self._builder, self._outline, self._outline.sites[statement], (), dtype
            )
        return tapes[statement].value(self.new)

    def _tape(self, site: Site, node: Node) -> IndexedTape | StackTape:
        return tape_for(self._builder, self._outline, site, node.shape, node.dtype)

    def _symbol(self, name: str) -> Dim | None:
        let, shapes = self._outline.inner.get(name), self._builder.shapes
        if name not in self._symbols and isinstance(let, Let):
            span = self.new.shape(shapes.spans[name])
            self._symbols[name] = self._builder.let(self.value(let.value), shapes.labels[name], *span)
        return self._symbols.get(name)

    def _sources(self, node: Node) -> tuple[Node, ...]:
        if node in self._values or self._outline.is_visible(node):
            return ()
        return (self._outline.earlier[node],) if node in self._outline.earlier else node.inputs

    def _plan(self, root: Node) -> frozenset[Node]:
        """The nodes to keep, beside those that are kept already, so that the root can be had."""
        plans: dict[Node, frozenset[Node]] = {}
        for node in postorder([root], lambda x: () if x in self._known else self._sources(x)):
            if node in self._known or node in self._values or self._outline.is_visible(node):
                plans[node] = frozenset()
                continue
            before = frozenset[Node]().union(*(plans[source] for source in self._sources(node)))
            is_lost = isinstance(node.operation, nodes.Read) and node not in self._outline.earlier
            is_smaller = _SHARING_FACTOR * self._bytes([node]) < self._bytes(before)
            plans[node] = frozenset([node]) if is_lost or is_smaller else before
        return plans[root]

    def usual_trips(self, loop: Loop) -> int:
        """A later call may take far more steps than the first."""
        if not isinstance(loop, ForRange):
            return TYPICAL_SIZE
        trips = self._builder.shapes.simplify(normalise(Index.of(loop.stop - loop.start)))
        is_open = not isinstance(trips, int) and not self._outline.sites[loop].loops
        return max(TYPICAL_SIZE if is_open else 1, self._builder.shapes.estimate(trips))

    def _bytes(self, kept: Iterable[Node]) -> int:
        estimate = self._builder.shapes.estimate

        def runs(node: Node) -> int:
            return prod(map(self.usual_trips, self._outline.sites[node].loops))

        return sum(runs(node) * max(1, estimate(*node.shape)) * node.dtype.itemsize for node in kept)

    def preparation(self) -> Statements:
        def prepare() -> None:
            for tape in self._tapes:
                tape.prepare()

        return aside(self._builder, prepare)

    def instrumented(self, body: Statements, at_start: Mapping[Statement, Statements]) -> Statements:
        """`at_start` has more statements for the start of some loops' bodies."""
        return tuple(new for statement in body for new in self._instrumented(statement, at_start))

    def _instrumented(
        self, statement: Statement, at_start: Mapping[Statement, Statements]
    ) -> Iterator[Statement]:
        builder, made = self._builder, self._outline.made_at(statement)
        passed, trips = self._passed.get(statement), self._trips.get(statement)

        def before() -> None:
            for node in made:
                if node in self._values:
                    self._values[node].push(node)
            if passed:
                passed.push(builder.literal(np.False_))
            if trips:
                trips.push(builder.size_value(0))

        yield Made(made)
        yield from aside(builder, before)
        if isinstance(statement, Branch):
            body, otherwise = (self.instrumented(x, at_start) for x in (statement.body, statement.otherwise))
            yield Branch(statement.condition, body, otherwise)
        elif isinstance(statement, Loop):
            begun = (
                Index.of(statement.symbol) + 1 - (statement.start if isinstance(statement, ForRange) else 0)
            )
            first = aside(builder, lambda: trips.replace(builder.size_value(begun))) if trips else ()
            inner = self.instrumented(statement.body, at_start)
            yield replace(statement, body=(*at_start.get(statement, ()), *first, *inner))
        elif not isinstance(statement, Made):
            yield statement
        if passed:
            yield from aside(builder, lambda: passed.replace(builder.literal(np.True_)))


def aside(builder: Recorder, record: Callable[[], None]) -> Statements:
    """Statements for another place than the builder's present one."""
    with builder.nested(is_conditional=False) as scope:
        pass
    with builder.visit(scope):
        record()
    return scope.statements()
