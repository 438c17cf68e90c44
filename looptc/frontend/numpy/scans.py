"""`ufunc.accumulate`, and `ufunc.reduce` for any ufunc. Both combine the elements in NumPy's order."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.flow.loops import Trip, loop
from looptc.frontend.flow.paths import Values
from looptc.frontend.flow.state import Rules
from looptc.frontend.numpy import reductions
from looptc.frontend.numpy.assignment import assigned_node
from looptc.frontend.numpy.elementwise import astype
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.gathers import as_subscript
from looptc.frontend.numpy.powers import refuse_negative_exponents
from looptc.frontend.numpy.reductions import loop_types, outputs
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import at_least, flatten
from looptc.frontend.numpy.slicing import along
from looptc.frontend.numpy.ufuncs import deliver, require_primitive
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.broadcasting import stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_axes, as_axis, node_of_type, require_data
from looptc.frontend.tracer.traced import call
from looptc.graph import nodes
from looptc.graph.dtypes import BOOL, INT64
from looptc.graph.nodes import DType, Node
from looptc.symbolic.dims import Shape, element_count

_MISSING: Any = object()
# The order does not matter to these, so they run in vector lanes.
_SKIPPING_NAN: dict[np.ufunc, Any] = {np.fmax: np.nanmax, np.fmin: np.nanmin}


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
    node = _scan(ufunc, astype(source, element), axes[0], running, source.dims)
    return deliver(new_array(node, source), out, "unsafe")


def _scan(ufunc: np.ufunc, terms: Tracer, axis: int, dtype: DType, shape: Shape, *others: Node) -> Node:
    """See `nodes.Scan`."""
    require_primitive(ufunc)
    builder = current().builder
    if ufunc is np.power and dtype.kind == "i":
        exponents = terms if others else terms[along(axis, slice(1, None))]
        refuse_negative_exponents(exponents.node, exponents.node, others[1] if others[1:] else None)
    if 0 in shape:
        return builder.full(shape, dtype.type(0))
    return builder.node(nodes.Scan(ufunc.__name__, axis), [terms.node, *others], shape, dtype)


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
    if ufunc in _SKIPPING_NAN and running.kind in "iuf" and axes:
        terms = astype(source, running)
        found = call(
            _SKIPPING_NAN[ufunc], terms, tuple(axes), None, keepdims, start and new_result(start), where
        )
        return deliver(found, out, "unsafe")
    others = filter(None, (start, mask and merged(mask).node))
    node = _scan(ufunc, astype(values, element), place, running, shape, *others)
    result = new_result(reductions.with_kept_axes(node, source, tuple(axes), keepdims), source)
    return deliver(result, out, "unsafe")


def _is_reorderable(ufunc: np.ufunc, dtype: DType) -> bool:
    try:
        ufunc.reduce(np.ones((1, 1), dtype), (0, 1))
    except ValueError:
        return False
    return True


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

    def segment(trip: Trip, _: Values) -> Values:
        start, stop = call(np.clip, bounds[trip.counter], 0, size - 1), bounds[trip.counter + 1]
        terms = astype(values[along(axis, slice(start, call(np.maximum, stop, start + 1)))], element)
        total = _scan(ufunc, terms, axis, running, (*shape[:axis], *shape[axis + 1 :]))
        result[along(axis, trip.counter)] = new_result(total)
        return {}

    loop("segment", (0, shape[axis]), {}, segment, Rules("", "", promotes=False))
    return deliver(new_array(result.node, source), out, "unsafe")


def _running(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Tracer:
    array = at_least(a, 1)
    if axis is None:
        array, axis = flatten(array), 0
    return accumulate(ufunc, array, as_axis(axis, array.ndim), dtype, out)


def _cumulative(
    ufunc: np.ufunc,
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: Any = False,
) -> Tracer:
    array = at_least(x, 1)
    if axis is None and array.ndim > 1:
        raise ValueError(explain(f"an array of rank {array.ndim} needs an `axis` to accumulate along"))
    (axis,) = as_axes(axis, array.ndim)
    if not include_initial:
        return accumulate(ufunc, array, axis, dtype, out)
    totals = accumulate(ufunc, array, axis, loop_types(ufunc, array, dtype, out)[0])
    widths = [(int(k == axis), 0) for k in range(array.ndim)]
    return deliver(call(np.pad, totals, widths, constant_values=ufunc.identity), out, "unsafe")


cumsum = implements(np.cumsum, np.ndarray.cumsum)(partial(_running, np.add))
cumprod = implements(np.cumprod, np.ndarray.cumprod)(partial(_running, np.multiply))
implements(np.cumulative_sum)(partial(_cumulative, np.add))
implements(np.cumulative_prod)(partial(_cumulative, np.multiply))
