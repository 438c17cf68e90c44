"""What a program knows of its dimensions, under the user's names for them."""

from __future__ import annotations

import operator

from looptc.errors import ShapeError, explain
from looptc.support.lock import COMPILER_LOCK
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Dim


class ShapeFacts:
    """`program.shapes`. An answer is True only if it holds for every call that the program accepts.

    A dimension is an int, a name from an `lt.tensor`, or a label such as `"x.shape[0]"`.
    """

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes

    def equal(self, a: int | str, b: int | str) -> bool:
        """Whether the two are always equal."""
        with COMPILER_LOCK:
            return self._shapes.implies(self._dim(a), "==", self._dim(b))

    def greater_than_one(self, a: int | str) -> bool:
        """Whether it is always at least 2, so that it is never stretched."""
        with COMPILER_LOCK:
            return self._shapes.greater_than_one(self._dim(a))

    def broadcastable(self, a: int | str, b: int | str) -> bool:
        """Whether the two are always equal unless one of them is 1."""
        with COMPILER_LOCK:
            return self.equal(a, b) or self._shapes.broadcastable(self._dim(a), self._dim(b))

    def __repr__(self) -> str:
        conditions = dict.fromkeys(condition.text for condition in self._shapes.conditions)
        return "\n  ".join([f"dimensions: {', '.join(self._names()) or 'all static'}", *conditions])

    def _names(self) -> list[str]:
        shapes = self._shapes
        symbols = {label: shapes.labelled(label) for label in shapes.labels.values()}
        return [
            label
            for label, symbol in symbols.items()
            if symbol is not None and not shapes.is_scoped(symbol) and ".strides[" not in label
        ]

    def _dim(self, name: int | str) -> Dim:
        if not isinstance(name, str):
            return operator.index(name)
        symbol = self._shapes.labelled(name)
        if symbol is None:
            advice = (
                f"Its symbolic dimensions are: {', '.join(self._names()) or 'none'}. Give others as ints."
            )
            raise ShapeError(explain(f"the program has no dimension named {name!r}", advice))
        return symbol
