"""The reductions that skip NaN, and the functions that find or replace what is not finite."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy import statistics
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import operand, squared_magnitude, xp
from looptc.frontend.numpy.reductions import product, reduce, total
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.scans import cumprod, cumsum
from looptc.frontend.numpy.ufuncs import deliver
from looptc.frontend.tracer.array import new_result
from looptc.frontend.tracer.operands import as_array, as_operand, node_of_type
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import BOOL


def _holds_nan(array: Any) -> bool:
    return array.dtype.kind in "fc"


def _filled(a: Any, value: float) -> Any:
    array = operand(a)
    return xp.where(xp.isnan(array), value, array) if _holds_nan(array) else array


def _present(array: Any, where: Any) -> Any:
    return ~xp.isnan(array) if where is True else ~xp.isnan(array) & operand(where).astype(BOOL)


def _with_nan_as(identity: int, body: Callable[..., Any]) -> Callable[..., Any]:
    """`body`, with the same parameters, of an array whose NaNs change nothing."""

    @wraps(body, assigned=())
    def skipping(a: Any, *args: Any, **kwargs: Any) -> Any:
        return body(_filled(a, identity), *args, **kwargs)

    return skipping


def _extreme(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    array = operand(a)
    if not _holds_nan(array):
        return reduce(ufunc, array, axis, None, out, keepdims, initial, where)
    _require_real(array)
    beyond = -np.inf if ufunc is np.maximum else np.inf
    found = reduce(
        ufunc, _filled(array, beyond), axis, None, None, keepdims, None if initial is None else beyond, where
    )
    result = xp.where(xp.any(_present(array, where), axis, keepdims=keepdims), found, np.nan)[()]
    if initial is not None:
        start = new_result(node_of_type(as_operand(initial), array.dtype))
        result = (xp.fmax if ufunc is np.maximum else xp.fmin)(start, result)
    return deliver(as_array(result), out, "unsafe")


def _require_real(array: Any) -> None:
    if array.dtype.kind == "c":
        cause = "the extremes of complex numbers that skip NaN cannot be compiled"
        raise NoGraphForm(explain(cause, "Take their `abs` or their `.real`."))


def _position(
    search: Any, beyond: float, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    array = operand(a)
    _require_real(array)
    result = search(_filled(array, beyond), axis, out, keepdims=keepdims)
    if _holds_nan(array):
        fail_where(xp.all(xp.isnan(array), axis), ValueError, "All-NaN slice encountered")
    return result


implements(np.nansum)(_with_nan_as(0, total))
implements(np.nanprod)(_with_nan_as(1, product))
implements(np.nancumsum)(_with_nan_as(0, cumsum))
implements(np.nancumprod)(_with_nan_as(1, cumprod))
implements(np.nanmax)(partial(_extreme, np.maximum))
implements(np.nanmin)(partial(_extreme, np.minimum))
implements(np.nanargmax)(partial(_position, xp.argmax, -np.inf))
implements(np.nanargmin)(partial(_position, xp.argmin, np.inf))


def _require_inexact(dtype: Any, out: Any) -> None:
    for kind in (dtype, None if out is None else as_array(out).dtype):
        if kind is not None and np.dtype(kind).kind not in "fc":
            raise TraceError(explain(f"a statistic that skips NaN cannot have type {np.dtype(kind)}"))


@implements(np.nanmean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    array = operand(a)
    if not _holds_nan(array):
        return statistics.mean(array, axis, dtype, out, keepdims, where=where)
    _require_inexact(dtype, out)
    present = _present(array, where)
    summed = total(array, axis, dtype, keepdims=keepdims, where=present)
    return deliver(statistics.divided(summed, total(present, axis, keepdims=keepdims)), out, "unsafe")


@implements(np.nanvar)
def variance(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Any:
    array = operand(a)
    if not _holds_nan(array):
        return statistics.variance(
            array, axis, dtype, out, ddof, keepdims, where=where, correction=correction
        )
    _require_inexact(dtype, out)
    present = _present(array, where)
    centred = (array - mean(array, axis, dtype, keepdims=True, where=where)).astype(array.dtype)
    squares = total(squared_magnitude(centred), axis, dtype, keepdims=keepdims, where=present)
    freedom = statistics.degrees_of_freedom(total(present, axis, keepdims=keepdims), ddof, correction)
    result = xp.where(freedom > 0, statistics.divided(squares, freedom), np.nan)[()]
    return deliver(as_array(result), out, "unsafe")


implements(np.nanstd)(statistics.square_root_of(variance))


@implements(np.nan_to_num, folds=False)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    array = xp.array(x, copy=copy)
    if _holds_nan(array):
        limits = np.finfo(array.dtype)
        fills = nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        for part in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
            places = xp.isnan(part), part == np.inf, part == -np.inf
            for fill, place in zip(fills, places, strict=True):
                xp.copyto(part, fill, where=place)
    return array if array.ndim else array[()]


def _is_infinite(is_negative: bool, x: Any, out: Any = None) -> Any:
    sign = xp.signbit(x)
    return xp.logical_and(xp.isinf(x), sign if is_negative else ~sign, out=out)


implements(np.isposinf)(partial(_is_infinite, False))
implements(np.isneginf)(partial(_is_infinite, True))
