"""Calls that are recorded now, and made later in a trace. They compare by identity.

    np.tanh(A[i]) + 1   ->   add(tanh(getitem(A, (i,))), 1)

A tensor waits because there is no trace until `lt.lower`, and a pickle cannot hold one. An element waits
because `A[i - 1]` is evaluated before the `np.where` that says where it must be in range.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from looptc.errors import Location
from looptc.frontend.tracer.operators import ARITHMETIC, UNARY
from looptc.support.walk import nested_values, postorder

# Gives the value, in the trace that is running, of a recorded argument.
Resolve: TypeAlias = Callable[[Any], Any]

# An operator is recorded as itself, since it gives a Python number where its ufunc gives one of NumPy's.
OPERATOR_UFUNCS = {getattr(operator, f"__{name}__"): ufunc for name, ufunc in (ARITHMETIC | UNARY).items()}


@dataclass(frozen=True, eq=False)
class Axis:
    """An index that runs from 0 up to `extent`."""

    extent: Any
    name: str | None = None
    reduces: bool = False

    @property
    def axes(self) -> frozenset[Axis]:
        return frozenset([self])

    @property
    def operands(self) -> tuple[Expression, ...]:
        return ()


@dataclass(frozen=True, eq=False, repr=False)
class RecordedCall:
    """A reduction or an `lt.compute` runs `over` some axes. `axes` are those that its value varies with."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    where: Location | None
    over: tuple[Axis, ...] = ()
    operands: tuple[Expression, ...] = field(init=False)
    axes: frozenset[Axis] = field(init=False)

    def __post_init__(self) -> None:
        in_order = reversed([*nested_values(self.args)])
        operands = tuple(value for value in in_order if issubclass(type(value), Expression))
        axes = frozenset().union(*(operand.axes for operand in operands)).difference(self.over)
        vars(self).update(operands=operands, axes=axes)

    @property
    def ufunc(self) -> Callable[..., Any]:
        """The function, or the ufunc behind it if it is an operator."""
        return OPERATOR_UFUNCS.get(self.function, self.function)


Expression: TypeAlias = Axis | RecordedCall


def calls_in(root: Expression) -> list[RecordedCall]:
    """Operands first."""
    return [part for part in postorder([root], lambda x: x.operands) if isinstance(part, RecordedCall)]


def arguments_of(root: RecordedCall) -> Iterator[Any]:
    """Those of every call in it, and the extents of its axes."""
    for call in calls_in(root):
        yield from nested_values([call.args, call.kwargs, [axis.extent for axis in call.over]])
