"""`ufunc.accumulate`, and `ufunc.reduce` for any ufunc. Both combine the elements in NumPy's order."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy import reductions
from looptc.frontend.numpy.assignment import assigned_node
from looptc.frontend.numpy.elementwise import astype
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.gathers import as_subscript
from looptc.frontend.numpy.reductions import loop_types, outputs
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import at_least, flatten
from looptc.frontend.numpy.sequential import carry, for_each, for_points, only_if, require_data
from looptc.frontend.numpy.ufuncs import deliver
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.broadcasting import stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_axes, as_axis, node_of_type
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.traced import call
from looptc.graph.dtypes import BOOL, INT64
from looptc.graph.nodes import DType, Node
from looptc.ir.statements import neutral
from looptc.symbolic.dims import element_count

_MISSING: Any = object()
# For these, a neutral value and the first element give exactly that element.
_NEUTRAL_FIRST = (np.add, np.multiply, np.maximum, np.minimum)


def _require_one_type(ufunc: np.ufunc, running: DType, element: DType) -> None:
    if running != element:
        raise TraceError(explain(f"NumPy takes no running or partial results of np.{ufunc.__name__}"))


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Tracer:
    source = as_array(array)
    if not source.ndim:
        raise TraceError(explain("an array of rank 0 has no axis to accumulate along"))
    axes = as_axes(axis, source.ndim)
    if len(axes) != 1:
        raise ValueError(explain(f"accumulate takes one axis, not {len(axes)}"))
    running, element = loop_types(ufunc, source, dtype, out)
    _require_one_type(ufunc, running, element)
    require_data(source.node, *(x.node for x in outputs(out)))
    values, extent = new_array(source.node), source.dims[axes[0]]
    result = new_array(current().builder.full(source.dims, running.type(0)), source)
    # Otherwise the first store would make a new array, whose other elements are all filled in vain.
    result.storage.prepare_write(current().builder, as_statement=True)

    def line(point: tuple[Any, ...]) -> None:
        def step(counter: Any, before: Any) -> Any:
            result[*point, counter] = after = call(ufunc, before, astype(values[*point, counter], element))
            return after

        def step_from_memory(counter: Any) -> None:
            step(counter, result[*point, counter - 1])

        if len(point) == source.ndim - 1 and ufunc in _NEUTRAL_FIRST and running.kind in "iuf":
            # A loop over the whole row keeps its alignment, and can merge with its neighbours.
            carry(0, extent, neutral(reductions.REDUCTION_OF[ufunc], running), step)
            return
        result[*point, 0] = first = astype(values[*point, 0], running)
        if first.ndim:
            for_each(1, extent, step_from_memory)
        else:
            carry(1, extent, first, step)

    only_if(python_int(extent), lambda: for_points(source.dims[: axes[0]], line))
    return deliver(new_array(result.node, source), out, "unsafe")


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _MISSING,
    where: Any = True,
) -> Tracer:
    if ufunc in reductions.REDUCTION_OF and initial is not None:
        start = None if initial is _MISSING else initial
        return reductions.reduce(ufunc, array, axis, dtype, out, keepdims, start, where)
    source, builder = as_array(array), current().builder
    axes = sorted(reductions.reduced_axes(source, axis))
    running, element = loop_types(ufunc, source, dtype, out)
    if len(axes) > 1 and not _is_reorderable(ufunc, running):
        raise ValueError(explain(f"np.{ufunc.__name__} depends on the order, so it reduces one axis at most"))
    if initial is _MISSING:
        initial = None if ufunc.identity is None else np.array(ufunc.identity).astype(running)[()]
    if initial is None and where is not True:
        raise ValueError(explain(f"a {ufunc.__name__} with `where=` needs `initial=` as well"))
    start = None if initial is None else assigned_node(initial, running)
    mask = None if where is True else stretch(node_of_type(as_array(where), BOOL), source.dims)
    require_data(source.node, *filter(None, (start, mask)), *(x.node for x in outputs(out)))
    kept = [k for k in range(source.ndim) if k not in axes]
    place = axes[0] if axes else source.ndim
    shape = tuple(source.dims[k] for k in kept)

    def merged(node: Node) -> Tracer:
        """With the reduced axes as one, in the place of the first."""
        count = element_count(source.dims[k] for k in axes)
        ordered = builder.transpose(node, [*kept[:place], *axes, *kept[place:]])
        return new_array(builder.reshape(ordered, (*shape[:place], count, *shape[place:])))

    values = merged(source.node)
    if start is None and not builder.shapes.presume(values.dims[place], ">=", 1):
        cause = f"zero-size array to reduction operation {ufunc.__name__}, which has no identity"
        raise ShapeError(explain(cause, "Test the size first, or give `initial=`."))
    node = _fold(ufunc, values, place, (running, element), start, None if mask is None else merged(mask))
    result = new_result(reductions.with_kept_axes(node, source, tuple(axes), keepdims), source)
    return deliver(result, out, "unsafe")


def _is_reorderable(ufunc: np.ufunc, dtype: DType) -> bool:
    try:
        ufunc.reduce(np.ones((1, 1), dtype), (0, 1))
    except ValueError:
        return False
    return True


def _fold(
    ufunc: np.ufunc,
    values: Tracer,
    axis: int,
    types: tuple[DType, DType],
    start: Node | None,
    mask: Tracer | None,
) -> Node:
    """Combines along one axis, from `start` or else from the first element."""
    running, element = types
    shape, extent = (*values.dims[:axis], *values.dims[axis + 1 :]), values.dims[axis]
    result = new_array(current().builder.full(shape, running.type(0)))

    def line(point: tuple[Any, ...]) -> None:
        def step(counter: Any, before: Any) -> Any:
            after = call(ufunc, before, astype(values[*point, counter], element))
            return after if mask is None else call(np.where, mask[*point, counter], after, before)[()]

        def step_in_memory(counter: Any) -> None:
            result[point] = step(counter, result[point])

        first = astype(values[*point, 0], running) if start is None else new_result(start)
        if axis < len(shape):
            result[point] = first
            for_each(int(start is None), extent, step_in_memory)
        else:
            result[point] = carry(int(start is None), extent, first, step)

    for_points(shape[:axis], line)
    return result.node


def reduce_segments(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Tracer:
    """`ufunc.reduceat`. Each segment starts from its first element, which is all that an empty one gives."""
    source, starts, builder = as_array(array), as_subscript(indices), current().builder
    if starts.ndim != 1:
        raise ShapeError(explain(f"reduceat takes a vector of positions, not an array of rank {starts.ndim}"))
    axis, (running, element) = as_axis(axis, source.ndim), loop_types(ufunc, source, dtype, out)
    _require_one_type(ufunc, running, element)
    require_data(source.node, starts.node, *(x.node for x in outputs(out)))
    size, starts = source.shape[axis], astype(starts, INT64)
    fail_where(
        call(np.less, starts, 0) | call(np.greater_equal, starts, size),
        IndexError,
        "a segment starts out of bounds",
    )
    values, bounds = new_array(source.node), call(np.append, starts, size)
    shape = (*source.dims[:axis], starts.dims[0], *source.dims[axis + 1 :])
    result = new_array(builder.full(shape, running.type(0)), source)

    def segment(point: tuple[Any, ...]) -> None:
        *outer, number = point
        start, stop = (call(np.clip, bounds[k], 0, size) for k in (number, number + 1))
        first, rest = values[*outer, start], values[*outer, start + 1 : stop]
        result[point] = new_result(
            _fold(ufunc, rest, 0, (running, element), node_of_type(first, running), None)
        )

    for_points(shape[: axis + 1], segment)
    return deliver(new_array(result.node, source), out, "unsafe")


def _running(ufunc: np.ufunc, a: Any, axis: Any, dtype: Any, out: Any) -> Tracer:
    array = at_least(a, 1)
    if axis is None:
        array, axis = flatten(array), 0
    return accumulate(ufunc, array, as_axis(axis, array.ndim), dtype, out)


@implements(np.cumsum, np.ndarray.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Tracer:
    return _running(np.add, a, axis, dtype, out)


@implements(np.cumprod, np.ndarray.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Tracer:
    return _running(np.multiply, a, axis, dtype, out)


def _cumulative(ufunc: np.ufunc, x: Any, axis: Any, dtype: Any, out: Any, include_initial: Any) -> Tracer:
    array = at_least(x, 1)
    if axis is None and array.ndim > 1:
        raise ValueError(explain(f"an array of rank {array.ndim} needs an `axis` to accumulate along"))
    (axis,) = as_axes(axis, array.ndim)
    if not include_initial:
        return accumulate(ufunc, array, axis, dtype, out)
    totals = accumulate(ufunc, array, axis, loop_types(ufunc, array, dtype, out)[0])
    widths = [(int(k == axis), 0) for k in range(array.ndim)]
    return deliver(call(np.pad, totals, widths, constant_values=ufunc.identity), out, "unsafe")


@implements(np.cumulative_sum)
def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Tracer:
    return _cumulative(np.add, x, axis, dtype, out, include_initial)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Tracer:
    return _cumulative(np.multiply, x, axis, dtype, out, include_initial)
