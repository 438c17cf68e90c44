"""Nodes with arithmetic operators, in which derivatives are written."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node

Operand: TypeAlias = "Formula | float"


class Formula:
    """Its node is made only when it is used, since to use a value of the forward run may mean to keep it."""

    def __init__(self, builder: GraphBuilder, make: Callable[[], Node]) -> None:
        self.builder, self._make = builder, make

    @cached_property
    def node(self) -> Node:
        return self._make()

    def apply(self, name: str, *others: Operand) -> Formula:
        def make() -> Node:
            operands = [self.node, *map(self._node_of, others)]
            if name == "masked_product" and self.node.dtype.kind == "c":
                (a, b), (c, d) = self.parts, Formula(self.builder, lambda: operands[1]).parts
                real, imag = a.apply(name, c) - b.apply(name, d), a.apply(name, d) + b.apply(name, c)
                return self.builder.from_parts(real.node, imag.node)
            return self.builder.apply(name, *operands)

        return Formula(self.builder, make)

    @property
    def parts(self) -> tuple[Formula, Formula]:
        """Of a complex one."""
        real = Formula(self.builder, lambda: self.builder.parts(self.node)[0])
        return real, Formula(self.builder, lambda: self.builder.parts(self.node)[1])

    def where(self, condition: Formula, chosen: Operand, otherwise: Operand) -> Formula:
        """A plain number takes this one's type."""

        def make() -> Node:
            sides = [*map(self._node_of, (chosen, otherwise))]
            return self.builder.apply("where", condition.node, *sides)

        return Formula(self.builder, make)

    def filled(self, number: float) -> Formula:
        return Formula(self.builder, lambda: self._node_of(number))

    def _node_of(self, value: Operand) -> Node:
        return value.node if isinstance(value, Formula) else self.builder.filled(self.node, value)

    def __add__(self, other: Operand) -> Formula:
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> Formula:
        return self.apply("subtract", other)

    def __mul__(self, other: Operand) -> Formula:
        return self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> Formula:
        return self.apply("divide", other)

    def __rsub__(self, other: float) -> Formula:
        return self.filled(other) - self

    def __rtruediv__(self, other: float) -> Formula:
        return self.filled(other) / self

    def __neg__(self) -> Formula:
        return self.apply("negative")

    __radd__, __rmul__ = __add__, __mul__
