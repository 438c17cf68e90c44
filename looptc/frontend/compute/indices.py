"""The part of an element that is plain integer arithmetic on axes and sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from looptc.frontend.compute.calls import Axis, Expression, RecordedCall, Resolve
from looptc.frontend.tracer.arithmetic import is_divisor
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_operand, as_shape
from looptc.frontend.tracer.scalars import SymbolicInt
from looptc.symbolic import index
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index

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
    """The axes of one `lt.compute` in the order of its loops. `forms` has what is index arithmetic."""

    def __init__(self, axes: Iterable[Axis], resolve: Resolve) -> None:
        self.extents: dict[Axis, Dim] = {axis: as_shape([resolve(axis.extent)])[0] for axis in axes}
        self.names = {axis: f"i{k}" for k, axis in enumerate(self.extents)}
        self.forms: dict[Expression, Index] = {axis: Index.of(name) for axis, name in self.names.items()}
        self._resolve = resolve

    def ordered(self, axes: frozenset[Axis]) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.extents if axis in axes)

    def box(self, axes: frozenset[Axis]) -> dict[str, Index]:
        """The extent of each axis, by its name."""
        simplify = current().shapes.simplify
        return {self.names[axis]: Index.of(simplify(self.extents[axis])) for axis in self.ordered(axes)}

    def add(self, call: RecordedCall) -> None:
        """Its operands must have been added."""
        if (form := self._form(call)) is not None and _is_small(form):
            self.forms[call] = form

    def _form(self, call: RecordedCall) -> Index | None:
        if call.function is as_operand:
            value = self._resolve(call.args[0])
            if isinstance(value, SymbolicInt):
                return Index.of(value.dim)
            return Index.of(int(value)) if type(value) in (int, np.int64) else None
        if call.ufunc not in _ARITHMETIC or call.kwargs or not all(x in self.forms for x in call.operands):
            return None
        if call.ufunc in (np.floor_divide, np.remainder) and not self._has_divisor(call):
            return None
        return _ARITHMETIC[call.ufunc](*(self.forms[operand] for operand in call.operands))

    def _has_divisor(self, division: RecordedCall) -> bool:
        shapes, box, divisor = current().shapes, self.box(division.axes), division.operands[1]
        if divisor.axes:
            return False
        form = self.forms[divisor]
        # Where an axis of extent `n * m` has any points, `m` is not 0.
        divides = form.atom in shapes.sizes and any(extent.divide(form)[1] == 0 for extent in box.values())
        with shapes.within(box):
            is_positive = divides or shapes.proves(form - 1)
        return is_positive or is_divisor(shapes.simplify(form))


def _is_small(form: Index) -> bool:
    return (
        len(form.terms) <= _MOST_TERMS
        and len(form.compounds()) <= _MOST_COMPOUNDS
        and all(abs(factor) < _LARGEST_FACTOR for factor in form.terms.values())
    )
