"""Conditions that are known only as the function runs."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.frontend.tracer.context import current
from looptc.graph.nodes import Node
from looptc.graph.statements import Branch, Statements
from looptc.symbolic.dims import Dim
from looptc.symbolic.facts import ALWAYS, NEVER, Test, both, either
from looptc.symbolic.scoped import as_relation, comparison_test, opposite_test

# `and` multiplies the alternatives of its sides. Past this many, isl would gain little from them.
_MAX_ALTERNATIVES = 16


@dataclass(frozen=True)
class Truth:
    """A bool at rank 0, and a test of symbols that each outcome implies.

    With no `data`, the two tests are each other's opposite, and so they are the condition.
    """

    data: Node | None
    if_true: Test = ALWAYS
    if_false: Test = ALWAYS

    @staticmethod
    def of(value: bool) -> Truth:
        return Truth(None, ALWAYS, NEVER) if value else Truth(None, NEVER, ALWAYS)

    @staticmethod
    def compare(name: str, left: Dim, right: Dim) -> Truth:
        """For the stem of a comparison's special method."""
        relation = as_relation(name, left, right)
        return Truth(None, comparison_test(*relation), opposite_test(*relation))

    @property
    def node(self) -> Node:
        return self.data or current().builder.holds(self.if_true)

    def settled(self) -> bool | None:
        """The outcome, if only one is possible here."""
        shapes = current().shapes
        for outcome, other in ((True, self.if_false), (False, self.if_true)):
            if other == NEVER or (other != ALWAYS and not shapes.is_possible(other)):
                return outcome
        return None

    def __invert__(self) -> Truth:
        data = self.data and current().builder.apply("logical_not", self.data)
        return Truth(data, self.if_false, self.if_true)

    def __and__(self, other: Truth) -> Truth:
        is_exact = self.data is None and other.data is None
        if_true, if_false = both(self.if_true, other.if_true), either(self.if_false, other.if_false)
        if is_exact and max(len(if_true), len(if_false)) <= _MAX_ALTERNATIVES:
            return Truth(None, if_true, if_false)
        return self.with_data(current().builder.apply("bitwise_and", self.node, other.node), other)

    def __or__(self, other: Truth) -> Truth:
        return ~(~self & ~other)

    def with_data(self, node: Node, other: Truth) -> Truth:
        """`self and other`, which `node` computes."""
        tests = both(self.if_true, other.if_true), either(self.if_false, other.if_false)
        return Truth(node, *(test if len(test) <= _MAX_ALTERNATIVES else ALWAYS for test in tests))

    def branch(self, if_true: Statements, if_false: Statements) -> Statements:
        if self.data is None:
            return (Branch(self.if_true, if_true, if_false),)
        # A side's subscripts may have been proved from its test, so the test must be there to see.
        sides = [
            statements if test == ALWAYS else (Branch(test, statements, ()),)
            for test, statements in ((self.if_true, if_true), (self.if_false, if_false))
        ]
        return (Branch(self.data, *sides),)
