"""Turns the expression of one element into the graph of the whole array."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from looptc.frontend.compute.expressions import Axis, Expression, Reduced, Scalar, Subscripted, UfuncCall
from looptc.frontend.compute.indices import Indices
from looptc.frontend.compute.reads import Reads
from looptc.frontend.compute.selection import Selection
from looptc.frontend.compute.tensors import Resolve
from looptc.frontend.compute.values import Spread
from looptc.frontend.numpy import (
    reductions,
)
from looptc.frontend.numpy.elementwise import astype
from looptc.frontend.numpy.registry import IMPLEMENTATIONS
from looptc.frontend.numpy.ufuncs import call_ufunc
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, is_weak, result_type
from looptc.graph.dtypes import UINT64
from looptc.support.lines import at_line
from looptc.support.walk import postorder


def parts_of(root: Expression) -> list[Expression]:
    return postorder([root], lambda expression: expression.operands)


def build(root: Expression, axes: Sequence[Axis], name: str | None, resolve: Resolve) -> Tracer:
    """The array over `axes` whose element is `root`."""
    result = _ArrayBuilder(root, axes, resolve).array()
    if name is None:
        return result
    return new_result(current().builder.named(result.node, name))


class _ArrayBuilder:
    def __init__(self, root: Expression, axes: Sequence[Axis], resolve: Resolve) -> None:
        self._root, self._axes, self._resolve = root, axes, resolve
        order = parts_of(root)
        reduced = [axis for part in reversed(order) if isinstance(part, Reduced) for axis in part.over]
        self._indices = Indices(dict.fromkeys([*axes, *reduced]), resolve)
        for part in order:
            at_line(part.where, partial(self._indices.form, part))
        self._reads = Reads(self._indices, Selection(order, axes, self._indices), self._value)
        self._values: dict[Expression, Spread] = {}

    def array(self) -> Tracer:
        result = self._value(self._root).spread(self._axes, self._indices.extents)
        self._reads.add_checks()
        return result

    def _value(self, root: Expression) -> Spread:
        for part in postorder([root], self._needs):
            if part not in self._values:
                self._values[part] = at_line(part.where, partial(self._new_value, part))
        return self._values[root]

    def _needs(self, expression: Expression) -> Sequence[Expression]:
        if expression in self._values:
            return ()
        if isinstance(expression, Subscripted):
            return [subscript for subscript in expression.operands if self._indices.form(subscript) is None]
        return expression.operands

    def _new_value(self, expression: Expression) -> Spread:
        match expression:
            case Axis():
                return Spread.of(
                    current().builder.iota(self._indices.extents[expression]), [expression], True
                )
            case Scalar(value):
                resolved = self._resolve(value)
                return Spread(resolved, is_weak=True) if is_weak(resolved) else Spread(as_array(resolved))
            case Subscripted(array):
                return self._reads.read(expression, self._resolve(array))
            case Reduced(ufunc, over):
                kept = self._indices.ordered(expression.axes)
                terms = self._values[expression.operands[0]].spread((*kept, *over), self._indices.extents)
                return Spread(reductions.reduce(ufunc, terms, tuple(range(len(kept), terms.ndim))), kept)
        assert isinstance(expression, UfuncCall)
        return self._apply(expression)

    def _apply(self, expression: UfuncCall) -> Spread:
        axes = self._indices.ordered(expression.axes)
        values = [self._values[operand] for operand in expression.operands]
        operands = [x.spread(axes, self._indices.extents) if x.axes else x.operand for x in values]
        function, keywords = expression.function, expression.keywords
        # Neither a condition nor an exponent of two has a say in the result's type.
        typed = {np.where: (1, 2), np.ldexp: (0,)}.get(function, range(len(values)))
        weak_arrays = [k for k in typed if values[k].is_weak and values[k].axes]
        is_all_weak = all(values[k].is_weak for k in typed)
        common = None
        if weak_arrays and not is_all_weak and "dtype" not in keywords:
            common = result_type(
                *(_as_number(operands[k]) if k in weak_arrays else operands[k] for k in typed)
            )
            # Other integers are worked on in int64, so that an index is never narrowed before its use.
            if common.kind in "fc" or common == UINT64:
                for k in weak_arrays:
                    operands[k] = _converted(operands[k], common, function)
        # The implementation is called directly, or work on captured arrays would be done over all axes now.
        is_listed = function in IMPLEMENTATIONS
        body = IMPLEMENTATIONS[function].body if is_listed else partial(call_ufunc, function)  # type: ignore[arg-type]
        result = body(*operands, **keywords)
        if common is not None and common.kind in "iu" and result.dtype.kind in "iu":
            result = astype(result, common)
        return Spread(result, axes, expression.is_operator and is_all_weak and result.dtype.kind != "b")


def _as_number(array: Tracer) -> complex:
    return {"f": 0.0, "c": 0j}.get(array.dtype.kind, 0)


def _converted(array: Tracer, dtype: np.dtype[Any], function: Any) -> Tracer:
    """Integers are compared by value, whatever their types."""
    compares = function in (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
    return array if compares and dtype == UINT64 else astype(array, dtype)
