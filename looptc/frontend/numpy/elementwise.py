"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.numpy.powers import power_of
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.ufuncs import apply, deliver, loop_for, primitive
from looptc.frontend.tracer.array import Layout, Tracer, new_array, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_dtype,
    as_int,
    as_operand,
    int_fits,
    is_weak,
    node_of_type,
    require_c_order,
    result_type,
)
from looptc.frontend.tracer.scalars import DataInt, SymbolicInt, is_run_time
from looptc.frontend.tracer.traced import call
from looptc.graph.dtypes import BOOL
from looptc.graph.nodes import DType, Node

# What `array ** number` calls, by the array's type, where `np.power` has other edge cases or another type.
_POWER_UFUNCS: dict[str, list[tuple[float, np.ufunc]]] = {
    "?": [(2, np.square)],
    "e": [(0.5, np.sqrt)],
    **{kind: [(0.5, np.sqrt), (2, np.square), (-1, np.reciprocal)] for kind in "FD"},
}

_MISSING: Any = object()


@implements(np.where)
def choose_or_find(condition: Any, x: Any = _MISSING, y: Any = _MISSING, /) -> Any:
    if x is _MISSING:
        return call(np.nonzero, condition)
    if y is _MISSING:
        raise ValueError(explain("np.where takes both choices, or neither"))
    return where(condition, x, y)


def where(condition: Any, x: Any, y: Any) -> Tracer:
    mask, choices = as_array(condition), [as_operand(x), as_operand(y)]
    dtype = result_type(*choices)
    nodes = [node_of_type(mask, BOOL), *(_wrapped(choice, dtype) for choice in choices)]
    return new_array(primitive("where", nodes, dtype), mask, *choices)


def _wrapped(choice: Any, dtype: DType) -> Node:
    """Unlike a ufunc, np.where may wrap a Python int that does not fit; this NumPy is asked."""
    if type(choice) is int and dtype.kind in "iu":
        return current().builder.literal(np.where([True], choice, dtype.type(0))[0])
    return node_of_type(as_array(choice) if isinstance(choice, SymbolicInt | DataInt) else choice, dtype)


@implements(np.clip, np.ndarray.clip)
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Tracer:
    array = as_array(a)
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if array.dtype.kind in "iu":
        # A Python int beyond the type's range clips nothing, and NumPy drops it.
        limits = np.iinfo(array.dtype)
        low = None if _is_misfit(low, array.dtype) and low < limits.min else low
        high = None if _is_misfit(high, array.dtype) and high > limits.max else high
    limits_given = [(np.maximum, low), (np.minimum, high)]
    bounds = [(ufunc, as_operand(bound)) for ufunc, bound in limits_given if bound is not None]
    dtype = result_type(array, *(bound for _, bound in bounds))
    result = new_result(node_of_type(array, dtype), array)
    for ufunc, bound in bounds:
        if dtype.kind == "c" and len(bounds) == 2:
            result = _clipped_complex(result, new_result(node_of_type(bound, dtype)), ufunc is np.maximum)
        else:
            result = apply(ufunc, result, bound)
    return deliver(result, out)


def _clipped_complex(value: Any, bound: Any, is_lower: bool) -> Tracer:
    """Unlike `np.maximum`, this lets the real parts decide even if the bound's imaginary part is NaN."""
    above, below = (value, bound) if is_lower else (bound, value)
    is_inside = xp.where(above.real == below.real, above.imag > below.imag, above.real > below.real)
    return new_result(xp.where(xp.isnan(value) | is_inside, value, bound).node, value, bound)


def _is_misfit(value: Any, dtype: DType) -> bool:
    return is_weak(value) and isinstance(value, int) and not is_run_time(value) and not int_fits(value, dtype)


@implements(np.round, np.around, np.ndarray.round)
def round_to(a: Any, decimals: Any = 0, out: Any = None) -> Tracer:
    array, digits = as_array(a), as_int(decimals)
    if array.dtype.kind == "c":
        builder = current().builder
        real, imag = (round_to(new_result(part), digits).node for part in builder.parts(array.node))
        return deliver(new_result(builder.from_parts(real, imag), array), out)
    if array.dtype.kind in "iu" and digits >= 0:
        return deliver(new_result(array.node, array), out)
    if digits == 0 or array.dtype == BOOL:
        return deliver(apply(np.rint, array), out)
    scale = 1.0
    for _ in range(min(abs(digits), 309)):  # As NumPy does, which rounds otherwise than `pow` past 1e22.
        scale *= 10
    there, back = (np.multiply, np.divide) if digits > 0 else (np.divide, np.multiply)
    rounded = apply(back, apply(np.rint, apply(there, array, scale)), scale)
    return deliver(new_result(node_of_type(rounded, array.dtype), array), out)


@implements(np.ndarray.astype, np.astype, folds=False)
def astype(
    a: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: Any = True
) -> Tracer:
    require_c_order(order, "CK")
    array, dtype = as_array(a), as_dtype(dtype)
    if not np.can_cast(array.dtype, dtype, casting):
        raise TraceError(explain(f"{array.dtype} cannot be cast to {dtype} with casting {casting!r}"))
    if not copy and dtype == array.dtype:
        return array if order == "K" else in_c_order(array)
    result = new_array(node_of_type(array, dtype), array if order == "K" else None)
    result.is_scalar = array.is_scalar
    return result


def in_c_order(array: Tracer) -> Tracer:
    """The array itself if it is C-contiguous, and otherwise a copy."""
    if array.layout == Layout.CONTIGUOUS:
        return array
    result = new_array(array.node)
    doubt_sharing("conversion to C order", array, result)
    return result


def doubt_sharing(operation: str, *sides: Tracer, advice: str = "") -> None:
    """Reading is right whether or not NumPy shares the memory, but a write would show the difference."""
    for side in sides:
        side.storage.perhaps_shared |= {other.storage for other in sides} - {side.storage}
        side.storage.forbid_writes(
            f"this writes to an array that may or may not share memory with another, after {operation}",
            advice or f"Call `.copy()` on the array before {operation}, or make the write first.",
        )


@implements(np.ndarray.copy, folds=False)
def copy_method(a: Tracer, order: Any = "C") -> Tracer:
    return astype(a, a.dtype, order)


@implements(np.copy, folds=False)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Tracer:
    require_c_order(order, "CK")
    array = as_array(a)
    return new_array(array.node, array if order == "K" else None)


@implements(operator.pow)
def power_operator(base: Any, exponent: Any) -> Tracer:
    """Between scalars it is C's `pow`. On an array, some Python numbers choose another ufunc."""
    operands = base, exponent = as_operand(base), as_operand(exponent)
    if all(is_weak(x) or x.is_scalar for x in operands):
        dtype = loop_for(np.power, operands)[-1]
        if dtype.kind == "f":
            return new_result(power_of(node_of_type(base, dtype), node_of_type(exponent, dtype), False))
    result = apply(np.power, base, exponent)
    if is_weak(base) or base.is_scalar or not is_weak(exponent):
        return result
    for number, ufunc in _POWER_UFUNCS.get(base.dtype.char, ()):
        if exponent.__class__ is type(number) and (is_chosen := exponent == number) is not False:
            if is_chosen is True or base.dtype == BOOL:
                return apply(ufunc, base) if is_chosen else result
            result = new_result(xp.where(is_chosen, apply(ufunc, base), result).node, base)
    return result
