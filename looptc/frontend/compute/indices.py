"""The part of an expression that is plain integer arithmetic on axes and sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from looptc.frontend.compute.expressions import Axis, Expression, Scalar, UfuncCall
from looptc.frontend.compute.tensors import Resolve
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_shape
from looptc.frontend.tracer.scalars import SymbolicInt
from looptc.symbolic import index
from looptc.symbolic.dims import Dim
from looptc.symbolic.facts import ALWAYS, Test, both
from looptc.symbolic.index import Index
from looptc.symbolic.ranges import Ranges

# Larger factors belong to hashes, which wrap around in int64 as exact arithmetic does not.
_LARGEST_FACTOR = 2**40
# Multiplying out a longer expression takes time, and proves nothing.
_MOST_TERMS = 32
_MOST_COMPOUNDS = 16

_ARITHMETIC: dict[Callable[..., Any], Callable[..., Index]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.negative: operator.neg,
    np.positive: lambda value: value,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.minimum: index.minimum,
    np.maximum: index.maximum,
    np.absolute: lambda value: index.maximum(value, -value),
    np.clip: lambda value, low, high: index.minimum(index.maximum(value, low), high),
}


class Indices:
    """The axes of one `lt.compute` in the order of its loops, and arithmetic on them."""

    def __init__(self, axes: Iterable[Axis], resolve: Resolve) -> None:
        self.extents: dict[Axis, Dim] = {axis: as_shape([resolve(axis.extent)])[0] for axis in axes}
        self.names = {axis: f"i{k}" for k, axis in enumerate(self.extents)}
        self._resolve = resolve
        self._forms: dict[Expression, Index | None] = {}

    def ordered(self, axes: frozenset[Axis]) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.extents if axis in axes)

    def extent(self, axis: Axis) -> Index:
        return Index.of(current().shapes.simplify(self.extents[axis]))

    def box(self, axes: Iterable[Axis]) -> Test:
        points = [(Index.of(self.names[axis]), self.extent(axis)) for axis in self.ordered(frozenset(axes))]
        return (tuple(bound for at, extent in points for bound in (at, extent - 1 - at)),)

    def proves(self, bound: Index, axes: frozenset[Axis], where: Test = ALWAYS) -> bool:
        """Whether `bound >= 0` at every point of the axes that passes the test."""
        shapes = current().shapes
        ranges = Ranges({self.names[axis]: self.extent(axis) for axis in axes}, shapes.sizes)
        broken = both(both(self.box(axes), ((-1 - bound,),)), where)
        return ranges.is_nonnegative(bound) or not shapes.is_possible(broken)

    def form(self, expression: Expression) -> Index | None:
        """The expression as index arithmetic, if it is that. Its operands must have been asked about."""
        if expression not in self._forms:
            form = self._new_form(expression)
            self._forms[expression] = form if form is not None and _is_small(form) else None
        return self._forms[expression]

    def _new_form(self, expression: Expression) -> Index | None:
        if isinstance(expression, Axis):
            return Index.of(self.names[expression])
        if isinstance(expression, Scalar):
            value = self._resolve(expression.value)
            if isinstance(value, SymbolicInt):
                return Index.of(value.dim)
            return Index.of(int(value)) if type(value) in (int, np.int64) else None
        if (
            not isinstance(expression, UfuncCall)
            or expression.function not in _ARITHMETIC
            or expression.keywords
        ):
            return None
        operands = [form for operand in expression.operands if (form := self._forms[operand]) is not None]
        if len(operands) < len(expression.operands):
            return None
        divides = expression.function in (np.floor_divide, np.remainder)
        if divides and not self._is_divisor(expression.operands[1], operands[1], expression.axes):
            return None
        return _ARITHMETIC[expression.function](*operands)

    def _is_divisor(self, divisor: Expression, form: Index, axes: frozenset[Axis]) -> bool:
        """Index arithmetic divides by positive numbers only."""
        if divisor.axes:
            return False
        shapes = current().shapes
        is_size = form.atom in shapes.sizes
        # Where an axis of extent `n * m` has any points, `m` is not 0.
        divides_extent = is_size and any(self.extent(axis).divide(form)[1] == 0 for axis in axes)
        if divides_extent or self.proves(form - 1, axes):
            return True
        return shapes.presume(shapes.simplify(form), ">=", 1)


def _is_small(form: Index) -> bool:
    return (
        len(form.terms) <= _MOST_TERMS
        and sum(1 for _ in form.compounds()) <= _MOST_COMPOUNDS
        and all(abs(factor) < _LARGEST_FACTOR for factor in form.terms.values())
    )
