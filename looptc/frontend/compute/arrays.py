"""Traces the calls on one element as calls on whole arrays, which have an axis for each index."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from looptc.frontend.compute.calls import OPERATOR_UFUNCS, Axis, Expression, RecordedCall, Resolve, calls_in
from looptc.frontend.compute.indices import Indices
from looptc.frontend.compute.reads import ElementReads
from looptc.frontend.compute.selection import Selection
from looptc.frontend.compute.values import Spread
from looptc.frontend.numpy import reductions
from looptc.frontend.numpy.dispatch import trace_call
from looptc.frontend.numpy.elementwise import astype
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_operand, is_weak, result_type
from looptc.frontend.tracer.operators import COMPARISONS
from looptc.graph import nodes
from looptc.graph.dtypes import UINT64
from looptc.support.lines import at_line
from looptc.support.walk import postorder


def whole_array(root: Expression, name: str | None, axes: Sequence[Axis], resolve: Resolve) -> Tracer:
    """The array over `axes` whose element is `root`."""
    result = _ArrayBuilder(root, axes, resolve).array()
    result = result if name is None else new_result(current().builder.named(result.node, name))
    _label(result.node, axes)
    return result


def _label(node: nodes.Node, axes: Sequence[Axis]) -> None:
    """The builder shares equal nodes, so the first names stay."""
    is_made_here = node.computes or isinstance(node.operation, nodes.Named | nodes.Reindex)
    if is_made_here and not node.labels:
        vars(node)["labels"] = tuple(axis.name for axis in axes)


class _ArrayBuilder:
    def __init__(self, root: Expression, axes: Sequence[Axis], resolve: Resolve) -> None:
        self._root, self._axes, self._resolve = root, axes, resolve
        calls = calls_in(root)
        self._indices = Indices([*axes, *(axis for call in reversed(calls) for axis in call.over)], resolve)
        for call in calls:
            at_line(call.where, partial(self._indices.add, call))
        self._reads = ElementReads(self._indices, Selection(root, calls, axes, self._indices), self._value)
        self._values: dict[Expression, Spread] = {}

    def array(self) -> Tracer:
        result = self._value(self._root).spread(self._axes, self._indices.extents)
        self._reads.add_checks()
        return result

    def _value(self, root: Expression) -> Spread:
        for part in postorder([root], self._needs):
            if isinstance(part, Axis):
                self._values[part] = Spread.of(
                    current().builder.iota(self._indices.extents[part]), [part], True
                )
            elif part not in self._values:
                self._values[part] = at_line(part.where, partial(self._traced, part))
        return self._values[root]

    def _needs(self, part: Expression) -> Sequence[Expression]:
        if part in self._values or isinstance(part, Axis):
            return ()
        is_read = part.function is operator.getitem
        return [operand for operand in part.operands if not (is_read and operand in self._indices.forms)]

    def _traced(self, call: RecordedCall) -> Spread:
        axes = self._indices.ordered(call.axes)
        if call.function is as_operand:
            operand = as_operand(self._resolve(call.args[0]))
            return Spread(operand, is_weak=is_weak(operand))
        if call.function is operator.getitem:
            return self._reads.read(call, self._resolve(call.args[0]))
        if call.function is reductions.reduce:
            ufunc, term = call.args
            terms = self._values[term].spread((*axes, *call.over), self._indices.extents)
            over = tuple(range(len(axes), terms.ndim))
            result = reductions.reduce(ufunc, terms, over, **call.kwargs)
            node = result.node
            while isinstance(node.operation, nodes.Elementwise):
                node = node.inputs[0]
            if isinstance(node.operation, nodes.Reduce) and node.operation.axes == over:
                _label(node, (*axes, *call.over))
            return Spread(result, axes)
        return self._elementwise(call, axes)

    def _elementwise(self, call: RecordedCall, axes: tuple[Axis, ...]) -> Spread:
        """The tracer's own rules hold, but that an array of indices takes a type as a Python number does."""
        function, values = call.ufunc, [self._values[operand] for operand in call.operands]
        operands = [x.spread(axes, self._indices.extents) if x.axes else x.operand for x in values]
        # Neither a condition nor an exponent of two has a say in the result's type.
        typed = {np.where: (1, 2), np.ldexp: (0,)}.get(function, range(len(values)))
        weak_arrays = [k for k in typed if values[k].is_weak and values[k].axes]
        is_all_weak = all(values[k].is_weak for k in typed)
        common = None
        if weak_arrays and not is_all_weak and "dtype" not in call.kwargs:
            common = result_type(
                *(_as_number(operands[k]) if k in weak_arrays else operands[k] for k in typed)
            )
            # Other integers are worked on in int64, so that an index is never narrowed before its use.
            # Any two are compared by value.
            if common.kind in "fc" or (common == UINT64 and function not in COMPARISONS.values()):
                for k in weak_arrays:
                    operands[k] = astype(operands[k], common)
        # Through `dispatch`, NumPy would now do the work on captured arrays, over all axes.
        result = trace_call(function, operands, call.kwargs)
        if common is not None and common.kind in "iu" and result.dtype.kind in "iu":
            result = astype(result, common)
        stays_weak = call.function in OPERATOR_UFUNCS and is_all_weak and result.dtype.kind != "b"
        return Spread(result, axes, stays_weak)


def _as_number(array: Tracer) -> complex:
    return {"f": 0.0, "c": 0j}.get(array.dtype.kind, 0)
