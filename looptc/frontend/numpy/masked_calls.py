"""Calls with `x[mask]`. Those that need not know its size are made on the whole array instead."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.numpy import assignment, indexing
from looptc.frontend.numpy.bfloat16 import has_bfloat16
from looptc.frontend.numpy.boolean_masks import (
    NeedsCompaction,
    Selected,
    are_selected_vectors,
    dense,
    zero_unless,
)
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.registry import IMPLEMENTATIONS
from looptc.frontend.numpy.ufuncs import has_primitive
from looptc.frontend.tracer.array import Tracer, new_array
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_axes, map_nested
from looptc.frontend.tracer.traced import call
from looptc.graph.operations import REDUCTIONS
from looptc.support.walk import nested_values

_ELEMENTWISE = {"where", "clip", "round", "around", "astype", "copy", "pow", "real", "imag", "conj"}
_ELEMENTWISE |= {"conjugate", "isclose", "nan_to_num", "sinc", "angle", "asarray"}
_ELEMENTWISE |= {"zeros_like", "ones_like", "full_like"}
# These are elementwise in the argument at one position.
_LOOKUPS = {np.searchsorted: 1, np.digitize: 0, np.interp: 0, np.isin: 0}
# Their implementations do nothing with a selection but what this module knows.
_COMPOSED = {np.ptp, np.average, np.allclose, np.bincount, np.histogram}
_EXTREMES = {"max": "max", "amax": "max", "min": "min", "amin": "min"}
_REDUCTIONS = {"sum", "prod", "any", "all", "mean", "var", "std", *_EXTREMES}
_REDUCTIONS |= {"nansum", "nanprod", "nanmean", "nanvar", "nanstd"}
# Zeros change nothing in these, given selected vectors and no other argument.
_IGNORING_ZEROS = {np.linalg.norm, np.count_nonzero, np.dot, np.ndarray.dot, np.vdot, np.inner, np.matmul}


def call_on_selections(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A call with at least one `Selected` among its arguments."""
    selections = [x for x in nested_values([*args, *kwargs.values()]) if isinstance(x, Selected)]

    def call_with(convert: Callable[[Any], Any]) -> Any:
        positional, keywords = map_nested(convert, (tuple(args), dict(kwargs)))
        return call(function, *positional, **keywords)

    result = NotImplemented
    with suppress(NeedsCompaction):
        if not has_bfloat16([args, kwargs, [x.values for x in selections]]):
            result = _call_on_whole(function, args, kwargs, *selections)
    if result is NotImplemented:
        return call_with(dense)
    for base in selections if isinstance(result, Selected) and result.base is result else ():
        if result is not base and result.values.storage is base.values.storage:
            result.become_view(base, lambda array, base=base: call_with(lambda x: array if x is base else x))
    return result


def _call_on_whole(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    first: Selected,
    *others: Selected,
) -> Any:
    implementation = IMPLEMENTATIONS.get(function)
    if not all(x.is_whole and x.has_mask(first.chosen) for x in (first, *others)):
        first.refuse()
    name, owner = function.__name__, getattr(function, "__self__", None)
    if function is operator.getitem:
        return _read(first, *args)
    if function is operator.setitem or isinstance(owner, np.ufunc):
        if isinstance(args[0], Selected) or name not in ("setitem", "at"):
            first.refuse()
        return (
            assignment.update_at(owner, *args, **kwargs)
            if isinstance(owner, np.ufunc)
            else assignment.write(*args)
        )
    if isinstance(function, type) or (isinstance(function, np.ufunc) and has_primitive(function)):
        return _elementwise(first, function, args, kwargs)
    if implementation is None or implementation.mismatch(args, kwargs):
        first.refuse()
    if function in _COMPOSED:
        return implementation.body(*args, **kwargs)
    if name in _ELEMENTWISE and (name != "where" or len(args) == 3):
        return _elementwise(first, function, args, kwargs)
    place = None if others else next((k for k, x in enumerate(args) if x is first), None)
    is_vector_flattened = name in ("ravel", "flatten") and first.ndim == 1
    if place == _LOOKUPS.get(function, 0 if is_vector_flattened else -1):
        whole = call(function, *(first.values if x is first else x for x in args), **kwargs)
        return Selected(whole, first.axis, first.chosen)
    if name in _REDUCTIONS and place == 0:
        return _reduce(first, getattr(np, name), args, kwargs)
    if function in _IGNORING_ZEROS and not kwargs and are_selected_vectors(*args):
        return call(function, *(_zero_elsewhere(x).values for x in args))
    return first.refuse()


def _elementwise(
    model: Selected, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """The other operands must not vary along the selected axis."""
    from_end, shapes = model.ndim - model.axis, current().shapes
    owners: dict[int, Selected] = {}

    def whole(value: Any) -> Any:
        if isinstance(value, Selected):
            owners[id(value.values)] = value
            return value.values if value.ndim - value.axis == from_end else value.refuse()
        if isinstance(value, Sized) and not isinstance(value, str | np.dtype):
            dims = as_array(value).dims
            if len(dims) >= from_end and not shapes.equal(dims[-from_end], 1):
                model.refuse()
        return value

    def selected(result: Any) -> Selected:
        array = as_array(result)
        if id(array) in owners:
            return owners[id(array)]
        return Selected(array, array.ndim - from_end, model.chosen)

    if function in (np.power, operator.pow) and len(args) > 1:
        args = [args[0], _zero_elsewhere(args[1]), *args[2:]]  # A negative integer exponent is an error.
    outs = nested_values(kwargs.get("out"))
    is_reshaped = "shape" in kwargs or (function.__name__.endswith("_like") and len(args) > 3)
    is_out_positional = isinstance(function, np.ufunc) and len(args) > function.nin
    can_write = all(out is None or (isinstance(out, Selected) and out.takes_whole_writes) for out in outs)
    if is_reshaped or is_out_positional or not can_write:
        model.refuse()
    keywords = {name: map_nested(whole, x) if name == "out" else whole(x) for name, x in kwargs.items()}
    return map_nested(selected, call(function, *map(whole, args), **keywords))


def _spread_flags(selection: Selected) -> Tracer:
    values = selection.values
    return new_array(current().builder.broadcast(selection.chosen, values.dims, [selection.axis]))


def _zero_elsewhere(value: Any) -> Any:
    if not isinstance(value, Selected):
        return value
    return Selected(zero_unless(value.chosen, value.values, value.axis), value.axis, value.chosen)


def _reduce(
    selection: Selected, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    options = inspect.signature(function).bind(*args, **kwargs).arguments
    del options["a"]
    if options.get("out") is not None or "where" in options or "mean" in options:
        selection.refuse()
    axes = as_axes(options.get("axis"), selection.ndim)
    if selection.axis not in axes:
        dropped = 0 if options.get("keepdims") else sum(axis < selection.axis for axis in axes)
        reduced = as_array(call(function, selection.values, **options))
        return Selected(reduced, selection.axis - dropped, selection.chosen)
    flags = _spread_flags(selection)
    if function.__name__ in _EXTREMES and options.get("initial") is None:
        name = _EXTREMES[function.__name__]
        cause = f"zero-size array to reduction operation {name}imum: the mask selects nothing"
        fail_where(~call(np.any, new_array(selection.chosen)), ShapeError, cause, "Give `initial=`.")
        if not all(current().shapes.presume(selection.values.dims[k], ">=", 1) for k in axes):
            raise ShapeError(explain(cause, "Give `initial=`."))
        options["initial"] = REDUCTIONS[name].identity(selection.dtype)
    return call(function, selection.values, **options, where=flags)


def _narrowed(selection: Selected, mask: Selected) -> Selected:
    """`selection[mask]`, which is one selection by both masks."""
    both = call(np.logical_and, new_array(selection.chosen), mask.values)
    return Selected(new_array(selection.values.node), 0, both.node)


def _read(first: Selected, array: Any, key: Any) -> Selected:
    """Slices of a selection that keep its axis whole, and an array at subscripts that are selections."""
    if isinstance(array, Selected) and isinstance(key, Selected) and key.dtype == bool:
        return _narrowed(array, key) if (array.axis, key.ndim) == (0, 1) else first.refuse()
    items = key if isinstance(key, tuple) else (key,)
    arrays = [item for item in items if isinstance(item, np.ndarray | list | tuple | range | bool | np.bool_)]
    if isinstance(array, Selected):
        if arrays:
            first.refuse()
        return Selected(array.values[key], indexing.whole_axis_after(array, key), array.chosen)
    if not all(isinstance(item, Selected) and item.ndim == 1 and item.dtype.kind in "iu" for item in arrays):
        first.refuse()
    # The subscripts that were left out may be out of range.
    key = tuple(x.values if isinstance(x, Selected) else x for x in map(_zero_elsewhere, items))
    return Selected(as_array(array[key]), indexing.subscript_place(array, key), first.chosen)
