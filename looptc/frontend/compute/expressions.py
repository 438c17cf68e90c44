"""What the function given to `lt.compute` said about one element. Expressions compare by identity."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from looptc.errors import Location, user_location


@dataclass(frozen=True, eq=False)
class Expression:
    """`axes` are the ones that its value varies with."""

    operands: tuple[Expression, ...] = field(default=(), kw_only=True, repr=False)
    where: Location | None = field(init=False)
    axes: frozenset[Axis] = field(init=False, repr=False)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A generated `__init__` has no file, so inside it the search for the user's line would stop short.
        expression = super().__new__(cls)
        object.__setattr__(expression, "where", user_location())
        return expression

    def __post_init__(self) -> None:
        object.__setattr__(self, "axes", self._free_axes())

    def _free_axes(self) -> frozenset[Axis]:
        return frozenset().union(*(operand.axes for operand in self.operands))


@dataclass(frozen=True, eq=False)
class Axis(Expression):
    """An index that runs from 0 up to `extent`."""

    extent: Any
    name: str | None = None
    reduces: bool = False

    def _free_axes(self) -> frozenset[Axis]:
        return frozenset([self])


@dataclass(frozen=True, eq=False)
class Scalar(Expression):
    """A number, a size or an array of rank 0."""

    value: Any


@dataclass(frozen=True, eq=False)
class UfuncCall(Expression):
    """An elementwise NumPy function. If `is_operator`, Python numbers give a Python number."""

    function: Callable[..., Any]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    is_operator: bool = False


@dataclass(frozen=True, eq=False)
class Subscripted(Expression):
    """`array[operands]`."""

    array: Any


@dataclass(frozen=True, eq=False)
class Reduced(Expression):
    """The one operand, combined by `ufunc` over every value of the axes `over`."""

    ufunc: np.ufunc
    over: tuple[Axis, ...]

    def _free_axes(self) -> frozenset[Axis]:
        return self.operands[0].axes.difference(self.over)
