"""The indices and elements that the function given to `lt.compute` works on, and the calls that they take."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from looptc.errors import ShapeError, TraceError, explain, user_location
from looptc.frontend.compute.calls import OPERATOR_UFUNCS, Axis, Expression, RecordedCall
from looptc.frontend.compute.tensors import Size, Symbolic, Tensor, define_equality
from looptc.frontend.numpy.dispatch import function_name
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.operands import as_operand
from looptc.frontend.tracer.scalars import SymbolicNumber
from looptc.frontend.tracer.stand_ins import real_object
from looptc.frontend.tracer.traced import Deferred


class SubscriptCountError(ShapeError, TraceError, IndexError):
    """Too few or too many subscripts, of which NumPy calls the second an IndexError."""


class IndexedValue(Symbolic, Deferred):
    """One value for each point of the indices that it depends on."""

    shape = ()
    ndim = 0

    def __init__(self, expression: Expression) -> None:
        self._expression = expression

    def astype(self, dtype: Any) -> IndexedValue:
        return _applied(np.astype, self, dtype=np.dtype(real_object(dtype)))

    @property
    def real(self) -> IndexedValue:
        return _applied(np.real, self)

    @property
    def imag(self) -> IndexedValue:
        return _applied(np.imag, self)

    def conjugate(self) -> IndexedValue:
        return _applied(np.conjugate, self)

    conj = conjugate

    def record(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](*args, **kwargs)
        if isinstance(function, type) and len(args) == 1 and args[0] is self:
            return self.astype(function)
        is_ufunc = isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
        if not (is_ufunc or function in OPERATOR_UFUNCS):
            advice = (
                "Ufuncs with one result, np.where, np.clip and np.round work on elements. "
                "Reduce with `lt.sum`, `lt.prod`, `lt.max` or `lt.min`."
            )
            raise TraceError(explain(f"{function_name(function)} cannot be applied to an element", advice))
        return _applied(function, *args, **kwargs)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return _applied(operator.floordiv, self, other), _applied(operator.mod, self, other)

    def __bool__(self) -> NoReturn:
        cause = "an `if` or another Python truth test cannot depend on an index or an element"
        advice = (
            "Choose with `np.where(condition, a, b)`. For `and`, `or`, `not`, `max`, `min` and `0 < i < n`, "
            "write `&`, `|`, `~`, `np.maximum`, `np.minimum` and `(0 < i) & (i < n)`."
        )
        raise TraceError(explain(cause, advice))

    def __float__(self) -> NoReturn:
        cause = "an index or an element stands for many values, and has no one Python value"
        advice = (
            "Use NumPy's functions for those of `math`, `.astype` to convert, and `lt.reduce_axis` for a "
            "loop. An ndarray that it subscripts must be a global or a closure variable of the function."
        )
        raise TraceError(explain(cause, advice))

    __int__ = __index__ = __float__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self.__float__()

    def __repr__(self) -> str:
        name = self._expression.name if isinstance(self._expression, Axis) else None
        return f"<index {name}>" if name else "<element>"


define_equality(IndexedValue)


def expression_of(value: Any) -> Expression:
    if isinstance(value, IndexedValue):
        return value._expression
    if isinstance(value, Tracer | Tensor | np.ndarray):
        if value.ndim:
            cause = f"an array of shape {value.shape} is used where one element is needed"
            raise SubscriptCountError(explain(cause, "Give it one subscript for each axis, as in `A[i, j]`."))
    elif not isinstance(value, SymbolicNumber | Size | int | float | complex | np.generic):
        cause = f"an element must be a number, but this is {value!r}"
        raise TraceError(explain(cause, "Make each result with an `lt.compute` of its own."))
    return RecordedCall(as_operand, (_as_it_is_now(value),), {}, user_location())


def _as_it_is_now(value: Any) -> Any:
    return new_result(value.node) if isinstance(value, Tracer) else value


def _applied(function: Callable[..., Any], /, *operands: Any, **keywords: Any) -> IndexedValue:
    if keywords.keys() & {"out", "where"}:
        cause = f"{function_name(function)} of elements takes neither `out` nor `where`"
        raise TraceError(explain(cause, "Use the result, and choose with `np.where`."))
    return IndexedValue(
        RecordedCall(function, tuple(map(expression_of, operands)), keywords, user_location())
    )


def _read(array: Any, key: Any) -> IndexedValue:
    items = key if isinstance(key, tuple) else (key,)
    advice = "Give one integer for each axis, as in `A[i, j]`. Take a slice first, as in `A[1:][i, j]`."
    if any(item is None or item is Ellipsis or isinstance(item, slice) for item in items):
        raise TraceError(explain("a slice, None or `...` stands beside an index", advice))
    if len(items) != array.ndim:
        cause = f"an array of rank {array.ndim} needs {array.ndim} subscripts, but has {len(items)}"
        raise SubscriptCountError(explain(cause, advice))
    args = _as_it_is_now(array), tuple(map(expression_of, items))
    return IndexedValue(RecordedCall(operator.getitem, args, {}, user_location()))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if low is not None and high is not None:
        return _applied(np.clip, a, low, high)
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        a = a if bound is None else _applied(ufunc, a, bound)
    return a


def _round(a: Any, decimals: int = 0) -> IndexedValue:
    return _applied(np.round, a, decimals=decimals)


def _divmod(*operands: Any, **keywords: Any) -> tuple[IndexedValue, ...]:
    return tuple(_applied(ufunc, *operands, **keywords) for ufunc in (np.floor_divide, np.remainder))


# What works on elements, beside operators and the ufuncs with one result.
_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    operator.getitem: _read,
    np.where: lambda condition, x, y, /: _applied(np.where, condition, x, y),
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.divmod: _divmod,
    np.astype: IndexedValue.astype,
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.ndim: lambda a: 0,
    np.shape: lambda a: (),
}
