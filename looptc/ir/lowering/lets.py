"""Names loops, and binds the variables whose values isl cannot follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from looptc.errors import Location
from looptc.ir.loops import Block, Loop, Names, Nest, wrap
from looptc.ir.lowering.enclosure import Enclosure
from looptc.ir.statements import (
    Define,
    Expression,
    IndexValue,
    Statement,
)
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import ONE, Index


@dataclass(frozen=True)
class Lets:
    shapes: Shapes
    loop_names: Names
    # What the user calls some of the loops that are named by their position.
    labels: dict[str, str] = field(default_factory=dict)

    def loop_name(self, symbol: str | None, stem: str = "size") -> str:
        label = self.shapes.labels[symbol] if symbol else stem
        return self.loop_names.fresh(label if label.isidentifier() else stem)

    def let(
        self,
        value: Expression,
        where: Enclosure,
        location: Location | None,
        symbol: str | None = None,
        kind: Literal["let", "if"] = "let",
    ) -> tuple[Enclosure, Block]:
        loop = Loop(self.loop_name(symbol, "taken" if kind == "if" else "size"), ONE, (), kind=kind)
        variable = Index.of(loop.name)
        bounds = [variable, 1 - variable] if kind == "if" else [variable] * (symbol in self.shapes.sizes)
        inside = where.inside(loop, bounds, symbol)
        return inside, block_at(f"{loop.name}.value", Define(value), inside, location)

    def exactly(
        self,
        indices: Sequence[Index],
        where: Enclosure,
        inner: Callable[[Enclosure, dict[Index, Index]], list[Nest]],
    ) -> list[Nest]:
        """Gives `inner` a variable for each index that isl cannot hold as a bound."""
        aliases: dict[Index, Index] = {}
        lets = []
        for index in indices:
            if index not in aliases and not where.is_exact(index):
                where, definition = self.let(IndexValue(index), where, None)
                aliases[index] = Index.of(where.loops[-1].name)
                lets.append((where.loops[-1], definition))
        nests = inner(where, aliases)
        for loop, definition in reversed(lets):
            nests = [around([loop], [(definition,), *nests])]
        return nests


def block_at(name: str, statement: Statement, where: Enclosure, location: Location | None) -> Block:
    return Block(name, where.axes, where.domain, statement, location)


def around(loops: Sequence[Loop], nests: Sequence[Nest]) -> Nest:
    body = [tree for nest in nests for tree in nest]
    return wrap(loops, body) if body else ()
