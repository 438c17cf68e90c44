"""Calls that have records or dates among their arguments, or that make them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from looptc.errors import Error, TraceError, explain, watch
from looptc.frontend.numpy.date_units import NAT
from looptc.frontend.numpy.dates import Dates, as_dates
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.folding import run_in_numpy
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.numpy.records import Records, constant_records, is_record_type, new_array, records_from
from looptc.frontend.tracer.array import Layout, Tracer
from looptc.frontend.tracer.encoded import Encoded
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import as_sequence, has_traced, map_nested
from looptc.frontend.tracer.scalars import is_run_time
from looptc.frontend.tracer.stand_ins import real_object
from looptc.frontend.tracer.traced import call
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import DType
from looptc.support.walk import nested_values

# Where each takes a type by position.
_TYPED: dict[Any, int] = {
    **{getattr(np, name + like): 1 for name in ("zeros", "empty", "ones") for like in ("", "_like")},
    **dict.fromkeys((np.array, np.asarray, np.astype, np.ndarray.astype, np.ndarray.view), 1),
    np.full: 2,
    np.full_like: 2,
    np.arange: 3,
}
_MAKERS = {"zeros", "empty", "ones", "full", "zeros_like", "empty_like", "ones_like", "full_like"}
_COPIES = {"copy", "array", "asarray", "asanyarray"}
# These only move the elements of their first argument.
_MOVES = {
    *(
        "reshape",
        "ravel",
        "flatten",
        "transpose",
        "swapaxes",
        "moveaxis",
        "squeeze",
        "expand_dims",
        "getitem",
    ),
    *("take", "take_along_axis", "repeat", "tile", "roll", "flip", "delete", "broadcast_to", "atleast_1d"),
}
_JOINS = {"concatenate", "stack", "hstack", "vstack", "append", "where"}


def encoded_type(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> DType | None:
    """The type of records or dates that the call asks for."""
    if function is np.datetime64 or function is np.timedelta64:
        return np.dtype(function)
    position = _TYPED.get(function, len(args))
    given = args[position] if position < len(args) else kwargs.get("dtype")
    with suppress(TypeError):
        dtype = None if given is None else np.dtype(map_nested(real_object, given))
        return dtype if dtype is not None and (dtype.kind in "mM" or dtype.names) else None
    return None


def call_on_encoded(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What is not known here is still run in NumPy, if no data goes into it."""
    args = map_nested(lambda x: as_dates(x) if type(x) in (np.datetime64, np.timedelta64) else x, args)
    try:
        result = _traced(function, args, kwargs)
    except (TypeError, ValueError, LookupError) as error:
        # NumPy may not have raised it.
        watch(error)
        if isinstance(error, Error) or type(error) is not TypeError:
            raise
        result = NotImplemented
    if result is not NotImplemented:
        return result
    values = [*nested_values([args, kwargs])]
    name, own = function.__name__, next((x.dtype for x in values if isinstance(x, Encoded)), None)
    has_data = any(Provenance.DATA in x.origin if isinstance(x, Tracer) else is_run_time(x) for x in values)
    copies = {id(x): _real(x) for x in values if isinstance(x, Encoded) and not has_data}
    if not has_data and "out" not in kwargs:
        real_args, real_kwargs = map_nested(lambda x: copies.get(id(x), x), (tuple(args), dict(kwargs)))
        try:
            return map_nested(
                partial(_encoded, [*copies.values()]), run_in_numpy(function, real_args, real_kwargs)
            )
        except _Shares:
            pass
        except ValueError as error:
            if "read-only" not in str(error):
                raise
    cause = (
        f"this call of `{name}` for the type {encoded_type(function, args, kwargs) if own is None else own}"
    )
    raise TraceError(explain(f"{cause} cannot be compiled", "docs/numpy.md lists what can."))


class _Shares(Exception):
    pass


def _real(value: Encoded) -> Any:
    """Read-only, since a write to this copy would be lost."""
    array = value.concrete("NumPy", "")
    array.flags.writeable = False
    return array[()] if value.is_scalar else array


def _encoded(operands: Sequence[Any], result: Any) -> Any:
    memory = result.storage.source if isinstance(result, Tracer) else result
    if isinstance(memory, np.ndarray | np.void) and any(np.may_share_memory(memory, x) for x in operands):
        raise _Shares
    if not issubclass(type(result), np.ndarray | np.generic):
        return result
    if result.dtype.kind in "mM":
        return as_dates(result)
    return constant_records(result) if is_record_type(result.dtype) else result


def _traced(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name, dtype = function.__name__, encoded_type(function, args, kwargs)
    first = args[0] if args else None
    if name in _MAKERS and function in _TYPED:
        return _made(name, dtype, *args, **kwargs)
    if name in _JOINS:
        return _joined(function, args, kwargs)
    if function in (np.datetime64, np.timedelta64):
        return _scalar(function, *args) if has_traced(args) else NotImplemented
    if isinstance(first, Encoded):
        if function in (np.shape, np.ndim, np.size) and len(args) == 1:
            return getattr(first, name)
        if (result := first.traced_call(function, args, kwargs)) is not NotImplemented:
            return result
        has_own_axes = any(leaf.ndim != first.ndim for leaf in first.leaves())
        is_plain = dtype is None and "dtype" not in kwargs and "out" not in kwargs
        if is_plain and ((name in _COPIES and len(args) == 1) or (name in _MOVES and not has_own_axes)):
            return _moved(function, first, lambda part: call(function, part, *args[1:], **kwargs))
    if name in ("array", "asarray", "astype", "view") and function in _TYPED and len(args) + len(kwargs) <= 2:
        return (
            _converted(name, first, dtype)
            if dtype is not None or len(args) + len(kwargs) == 1
            else NotImplemented
        )
    if function is np.arange and has_traced(args) and dtype is None and not kwargs:
        return _range(*args)
    dates = next((x for x in nested_values(args) if isinstance(x, Dates)), None)
    if isinstance(function, np.ufunc) and dates is not None:
        return dates.traced_call(function, args, kwargs)
    return NotImplemented


def _moved(function: Any, array: Encoded, move: Callable[[Any], Any]) -> Any:
    if isinstance(array, Dates):
        return array.mapped(move)
    if function.__name__ == "ravel" and any(leaf.layout != Layout.CONTIGUOUS for leaf in array.leaves()):
        return NotImplemented  # NumPy's records may be contiguous, and so not be copied.
    if function.__name__ in ("copy", "reshape", "ravel", "flatten") and function is not np.copy:
        return array.mapped(move)
    is_plain = isinstance(array, Records) and not (array.is_scalar or array.form.has_attributes)
    result = array.mapped(move) if is_plain else NotImplemented
    return result[()] if is_plain and function.__name__ == "take" and not result.ndim else result


def _made(name: str, asked: DType | None, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_like, is_full = name.endswith("_like"), name.startswith("full")
    given = dict(zip(("fill_value", "dtype")[not is_full :], args, strict=False)) | kwargs
    if given.keys() - {"fill_value", "dtype"} or len(args) > 1 + is_full:
        return NotImplemented
    shape, value = first.shape if is_like else tuple(as_sequence(first)), given.get("fill_value", 1)
    if asked is None and given.get("dtype") is not None:
        is_plain = is_like and not isinstance(value, Encoded)
        return getattr(xp, name.removesuffix("_like"))(shape, *args, **kwargs) if is_plain else NotImplemented
    dtype = asked if asked is not None else (first if is_like else value).dtype
    if dtype.kind in "mM" and (np.datetime_data(dtype)[0] == "generic" or not dtype.isnative):
        return NotImplemented
    array = new_array(xp.empty if name.startswith("empty") else xp.zeros, shape, dtype)
    if is_full or name.startswith("ones"):
        if isinstance(value, tuple):
            return NotImplemented
        array[...] = xp.asarray(value) if has_traced(value) else value
    return array.view(np.recarray) if is_like and isinstance(first, np.recarray) and dtype.names else array


def _converted(name: str, value: Any, dtype: DType | None) -> Any:
    if not has_traced(value):
        return NotImplemented
    if name == "view":
        fits = dtype is not None and dtype.kind in "mM" and dtype.isnative and value.dtype == INT64
        return Dates(dtype, value if value.is_scalar else value[...]) if fits and dtype else NotImplemented
    if (
        name == "asarray"
        and isinstance(value, Encoded)
        and value.dtype == dtype
        and value.__class__ is np.ndarray
    ):
        return value
    dtype = (
        next(x.dtype for x in nested_values(value) if isinstance(x, Records))
        if _has_records(value) and dtype is None
        else dtype
    )
    if dtype is not None and dtype.names:
        return NotImplemented if isinstance(value, np.recarray | np.void) else records_from(value, dtype)
    if dtype is not None and not dtype.isnative:
        return NotImplemented
    dates = as_dates(value, dtype)
    return dates if name == "astype" else dates.mapped(xp.array)


def _has_records(value: Any) -> bool:
    return any(isinstance(x, Records) for x in nested_values(value))


def _scalar(kind: Any, value: Any, unit: Any = None) -> Any:
    if not (isinstance(value, int | np.integer) or (isinstance(value, Dates) and value.is_scalar)):
        return NotImplemented
    like = np.zeros((), value.dtype)[()] if isinstance(value, Dates) else 0
    return as_dates(value, kind(like, *([] if unit is None else [unit])).dtype)


def _range(start: Any, stop: Any = None, step: Any = 1) -> Any:
    if not (isinstance(start, Dates) and isinstance(stop, Dates)) or start.dtype.kind != stop.dtype.kind:
        return NotImplemented
    dtype = np.result_type(start.dtype, stop.dtype, *([step.dtype] if isinstance(step, Dates) else []))
    bounds = (
        as_dates(start, dtype),
        as_dates(stop, dtype),
        as_dates(step, np.dtype(dtype.str.replace("M8", "m8"))),
    )
    for bound in bounds:
        fail_where(xp.isnat(bound), ValueError, "arange: cannot use NaT (not-a-time) datetime values")
    first, last, stride = (bound.counts for bound in bounds)
    fail_where(stride == 0, ValueError, "arange: step cannot be zero")
    count = xp.maximum(-((first - last) // stride), 0)
    return Dates(dtype, first + stride * xp.arange(xp.where((first == NAT) | (last == NAT), 0, count)[()]))


def _joined(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    join: Callable[[Sequence[Any]], Any]
    if function is np.where and len(args) == 3:
        arrays, join = args[1:], lambda parts: xp.where(args[0], *parts)
    elif function is np.append and len(args) >= 2:
        arrays, join = args[:2], lambda parts: xp.append(*parts, *args[2:], **kwargs)
    else:
        arrays, join = args[0], lambda parts: call(function, list(parts), *args[1:], **kwargs)
    if not isinstance(arrays, list | tuple) or kwargs.keys() - {"axis"}:
        return NotImplemented
    if not all(isinstance(x, Encoded) for x in arrays):
        return NotImplemented
    dtype = np.result_type(*(x.dtype for x in arrays))
    if dtype.kind in "mM" and all(x.dtype.kind == dtype.kind for x in arrays):
        return Dates(dtype, join([as_dates(x, dtype).counts for x in arrays]))
    is_along_first = function in (np.concatenate, np.stack) and len(args) == 1 and kwargs.get("axis", 0) == 0
    has_own_axes = any(leaf.ndim != arrays[0].ndim for leaf in arrays[0].leaves())
    if any(x.dtype != dtype or x.dtype.type is np.record for x in arrays) or (
        has_own_axes and not is_along_first
    ):
        return NotImplemented
    parts = [join(own) for own in zip(*(x.parts for x in arrays), strict=True)]
    return Records(dtype, parts, arrays[0].ndim + parts[0].ndim - arrays[0].parts[0].ndim)
