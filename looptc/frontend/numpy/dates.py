"""datetime64 and timedelta64, as int64s beside their type. NumPy itself resolves the units."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy import date_units
from looptc.frontend.numpy.date_units import NAT, exact, unless_nat
from looptc.frontend.numpy.folding import refuse_clock
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.tracer.encoded import Encoded
from looptc.frontend.tracer.operands import has_traced, refuse_objects
from looptc.frontend.tracer.traced import call
from looptc.graph.dtypes import FLOAT64, INT64, is_supported
from looptc.graph.nodes import DType
from looptc.support.pytrees import register_node
from looptc.support.walk import nested_values


class Dates(Encoded):
    def __init__(self, dtype: DType, counts: Any) -> None:
        self.counts = operand(counts)
        super().__init__(dtype, [self.counts], self.counts.ndim, self.counts.is_scalar)

    def mapped(self, function: Callable[[Any], Any]) -> Dates:
        counts = function(self.counts)
        return self if counts is self.counts else Dates(self.dtype, counts)

    def maker(self) -> Callable[..., Any]:
        return operator.methodcaller("view", self.dtype)

    def traced_call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(function, np.ufunc):
            return _ufunc(function, *args, **kwargs) if kwargs.keys() <= {"out"} else NotImplemented
        known = _FUNCTIONS.get(function.__name__) if args and args[0] is self else None
        # A ufunc's method has a name such as `reduce`, and none of these.
        return NotImplemented if known is None or "out" in kwargs else known(function, *args, **kwargs)


def _unflattened(dtype: DType, parts: Sequence[Any]) -> Any:
    known = Dates.known(dtype, parts)
    return Dates(dtype, parts[0]) if known is None else known


register_node(Dates, lambda x: (x.parts, x.dtype, ("counts",)), _unflattened)


def as_dates(value: Any, dtype: DType | None = None) -> Dates:
    """`np.asarray`, but a scalar stays one."""
    if isinstance(value, list | tuple) and has_traced(value):
        items = [as_dates(item, dtype) for item in value]
        dtype = np.result_type(*(item.dtype for item in items))
        return Dates(dtype, xp.stack([as_dates(item, dtype).counts for item in items]))
    if not has_traced(value):
        refuse_objects([value])
        refuse_clock([value])
        real = np.array(value, dtype)
        counts = real.astype(real.dtype.newbyteorder("=")).view(INT64)
        is_array = real.ndim or isinstance(value, np.ndarray)
        return Dates(real.dtype.newbyteorder("="), xp.array(counts) if is_array else counts[()])
    source = operand(value)
    dtype = np.zeros(0, source.dtype).astype(source.dtype if dtype is None else dtype).dtype
    if isinstance(source, Dates):
        counts = date_units.converted(source.counts, source.dtype, dtype)
        return (
            source
            if dtype == source.dtype
            else Dates(dtype, counts.copy() if counts is source.counts else counts)
        )
    if source.dtype.kind == "f":
        return Dates(dtype, _truncated(source))
    if source.dtype.kind not in "biu":
        raise TraceError(explain(f"a conversion from {source.dtype} to {dtype} cannot be compiled"))
    return Dates(dtype, source.astype(INT64))


def _truncated(floats: Any) -> Any:
    return operand(xp.where(xp.isfinite(floats), floats.astype(INT64), NAT))[()]


def _ufunc(ufunc: np.ufunc, *operands: Any, out: Any = None) -> Any:
    if len(operands) != ufunc.nin or ufunc.nout != 1 or any(isinstance(x, str) for x in operands):
        return NotImplemented
    arrays = [as_dates(x) if isinstance(x, list | tuple) and _has_dates(x) else operand(x) for x in operands]
    *types, dtype = ufunc.resolve_dtypes((*(x.dtype for x in arrays), None))
    own = [
        as_dates(x, to).counts if to.kind in "mM" else x.astype(to)
        for x, to in zip(arrays, types, strict=True)
    ]
    dates = [x for x, to in zip(own, types, strict=True) if to.kind in "mM"]
    result = _on_counts(ufunc, own, dates)
    if result is NotImplemented:
        return result
    result = Dates(dtype, result) if dtype.kind in "mM" else result
    if out is None:
        return result
    (target,) = out if isinstance(out, tuple) else (out,)
    if not np.can_cast(dtype, target.dtype, "same_kind"):
        return NotImplemented
    target[...] = result
    return target


def _has_dates(values: Any) -> bool:
    return any(isinstance(x, Dates) for x in nested_values(values))


def _on_counts(ufunc: np.ufunc, operands: Sequence[Any], dates: Sequence[Any]) -> Any:
    first, last = operands[0], operands[-1]
    has_float, are_dates = FLOAT64 in (first.dtype, last.dtype), len(dates) == len(operands)
    match ufunc.__name__:
        case "isnat" | "isnan":
            return first == NAT
        case "isfinite":
            return first != NAT
        case "not_equal":
            return (first != last) | (first == NAT)
        case "equal" | "less" | "less_equal" | "greater" | "greater_equal":
            return call(ufunc, first, last) & (first != NAT) & (last != NAT)
        # As the least int64, NaT is the least of all, and its own negative.
        case "minimum" | "fmax" | "negative" | "positive" | "absolute":
            return call(ufunc, *operands)
        case "maximum" | "fmin":
            return call(ufunc, first - 1, last - 1) + 1
        case "multiply" if has_float:
            return unless_nat(_truncated(first * last), *dates)
        case "add" | "subtract" | "multiply":
            return exact(ufunc, first, last, *dates)
        case "divide" | "floor_divide" if has_float:
            return unless_nat(_truncated(first / last), first)
        case "divide" | "floor_divide" if not are_dates:
            return unless_nat(xp.where(last == 0, NAT, (first - xp.fmod(first, last)) // last), first)
        case "divide":
            return unless_nat(first / last, *dates, instead=np.nan)
        case "floor_divide":
            return unless_nat(first // last, *dates, instead=0)
        case "remainder":
            return unless_nat(xp.where(last == 0, NAT, first % last), *dates)
    return NotImplemented


def _write(function: Any, dates: Dates, key: Any, value: Any) -> Any:
    if has_traced(value) and not isinstance(value, list | tuple):
        # NumPy has stricter rules for a scalar.
        like: Any = value.__class__(0) if isinstance(value, int | float) else np.zeros(1, value.dtype)
        np.zeros(1, dates.dtype)[:] = like[0] if getattr(value, "is_scalar", False) else like
    elif not has_traced(value) and np.ndim(value) == 0:
        np.zeros(1, dates.dtype)[0] = value
    dates.counts[key] = as_dates(value, dates.dtype).counts


def _astype(function: Any, dates: Dates, dtype: Any, *, copy: bool = True) -> Any:
    if (target := np.dtype(dtype)).kind in "mM":
        result = as_dates(dates, target)
        return dates.copy() if copy and result is dates else result
    return dates.counts.astype(target) if is_supported(target) else NotImplemented


def _view(function: Any, dates: Dates, dtype: Any) -> Any:
    target, counts = np.dtype(dtype), dates.counts if dates.is_scalar else dates.counts[...]
    if target.kind in "mM":
        return Dates(target, counts) if target.isnative else NotImplemented
    return counts if target == INT64 else NotImplemented


def _on_counts_alone(function: Any, dates: Dates, *args: Any, **kwargs: Any) -> Any:
    if kwargs.keys() - {"axis", "keepdims"} or len(args) > 1:
        return NotImplemented
    found = call(function, dates.counts, *args, **kwargs)
    return found if function.__name__.startswith("arg") else Dates(dates.dtype, found)


def _nat_last(function: Any, dates: Dates, *args: Any, **kwargs: Any) -> Any:
    """Less one, NaT wraps to the greatest int64."""
    if function is np.ndarray.sort:
        dates.counts[...] = xp.sort(dates.counts - 1, *args, **kwargs) + 1
        return None
    if kwargs.keys() - {"axis", "keepdims", "kind", "stable"} or len(args) > 1:
        return NotImplemented
    found = call(function, dates.counts - 1, *args, **kwargs)
    return found if function.__name__.startswith("arg") else Dates(dates.dtype, found + 1)


def _searchsorted(function: Any, dates: Dates, v: Any, side: str = "left") -> Any:
    dtype = np.result_type(dates.dtype, (wanted := as_dates(v)).dtype)
    return xp.searchsorted(as_dates(dates, dtype).counts - 1, as_dates(wanted, dtype).counts - 1, side)


def _total(function: Any, dates: Dates, axis: Any = None, *, keepdims: bool = False) -> Any:
    if dates.dtype.kind == "M":
        return NotImplemented
    options = {} if function.__name__ == "cumsum" else {"keepdims": keepdims}
    add = getattr(xp, "sum" if options else "cumsum")
    is_nat = dates.counts == NAT
    date_units.check_overflow(add(unless_nat(abs(dates.counts * 1.0), dates.counts, instead=0.0), axis))
    total = xp.where(add(is_nat, axis, **options) > 0, NAT, add(dates.counts, axis, **options))
    result = Dates(dates.dtype, operand(total)[()])
    if function.__name__ != "mean":
        return result
    return result / add(xp.ones_like(dates.counts), axis, **options)


def _diff(function: Any, dates: Dates, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        before = (slice(None),) * range(dates.ndim)[axis]
        dates = dates[*before, 1:] - dates[*before, :-1]
    return dates


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    operator.setitem.__name__: _write,
    "fill": lambda function, dates, value: _write(function, dates, ..., value),
    "astype": _astype,
    "view": _view,
    "searchsorted": _searchsorted,
    "diff": _diff,
    "ptp": lambda function, dates, axis=None: dates.max(axis) - dates.min(axis),
    "clip": lambda function, dates, low, high: xp.minimum(xp.maximum(dates, low), high),
    **dict.fromkeys(("min", "amin", "argmin"), _on_counts_alone),
    **dict.fromkeys(("max", "amax", "argmax", "sort", "argsort", "unique"), _nat_last),
    **dict.fromkeys(("sum", "cumsum", "mean"), _total),
}
