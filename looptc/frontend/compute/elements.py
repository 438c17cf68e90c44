"""The indices and elements that the function given to `lt.compute` works on. They record an expression."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.compute.expressions import Axis, Expression, Scalar, Subscripted, UfuncCall
from looptc.frontend.compute.tensors import PlainArray, Size, Tensor
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.operators import ARITHMETIC, COMPARISONS, UNARY
from looptc.frontend.tracer.scalars import SymbolicNumber
from looptc.frontend.tracer.stand_ins import real_object
from looptc.frontend.tracer.traced import has_element


class SubscriptCountError(ShapeError, TraceError, IndexError):
    """Too few or too many subscripts, of which NumPy calls the second an IndexError."""


class IndexedValue:
    """One value for each point of the indices that it depends on."""

    _looptc_element = True
    shape = ()
    ndim = 0

    def __init__(self, expression: Expression) -> None:
        self._expression = expression

    def astype(self, dtype: Any) -> IndexedValue:
        return _applied(np.astype, [self], {"dtype": np.dtype(real_object(dtype))})

    @property
    def real(self) -> IndexedValue:
        return _applied(np.real, [self])

    @property
    def imag(self) -> IndexedValue:
        return _applied(np.imag, [self])

    def conjugate(self) -> IndexedValue:
        return _applied(np.conjugate, [self])

    conj = conjugate

    def __looptc_subscript__(self, array: Any, key: Any) -> IndexedValue:
        items = key if isinstance(key, tuple) else (key,)
        advice = "Give one integer for each axis, as in `A[i, j]`. Take a slice first, as in `A[1:][i, j]`."
        if any(item is None or item is Ellipsis or isinstance(item, slice) for item in items):
            raise TraceError(explain("a slice, None or `...` stands beside an index", advice))
        if len(items) != array.ndim:
            cause = f"an array of rank {array.ndim} needs {array.ndim} subscripts, but has {len(items)}"
            raise SubscriptCountError(explain(cause, advice))
        return IndexedValue(Subscripted(_as_it_is_now(array), operands=tuple(map(expression_of, items))))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "__call__" or ufunc.signature is not None:
            _refuse_function(f"np.{ufunc.__name__}{'' if method == '__call__' else '.' + method}")
        if not keywords.keys() <= {"dtype", "casting"}:
            cause = f"np.{ufunc.__name__} of elements takes neither `out` nor `where`"
            raise TraceError(explain(cause, "Use the result, and choose with `np.where`."))
        if ufunc is np.divmod:
            return _applied(np.floor_divide, inputs, keywords), _applied(np.remainder, inputs, keywords)
        if ufunc.nout > 1:
            _refuse_function(f"np.{ufunc.__name__}, which has two results,")
        return _applied(ufunc, inputs, keywords)

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if function not in _ELEMENTWISE_FUNCTIONS:
            _refuse_function(f"np.{function.__name__}")
        return _ELEMENTWISE_FUNCTIONS[function](*args, **kwargs)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return _operator(np.floor_divide)(self, other), _operator(np.remainder)(self, other)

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

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        name = self._expression.name if isinstance(self._expression, Axis) else None
        return f"<index {name}>" if name else "<element>"


def expression_of(value: Any) -> Expression:
    if isinstance(value, IndexedValue):
        return value._expression
    if isinstance(value, Tracer | Tensor | np.ndarray):
        if value.ndim:
            cause = f"an array of shape {value.shape} is used where one element is needed"
            raise SubscriptCountError(explain(cause, "Give it one subscript for each axis, as in `A[i, j]`."))
        return Scalar(_as_it_is_now(value))
    if not isinstance(value, SymbolicNumber | Size | int | float | complex | np.generic):
        cause = f"an element must be a number, but this is {value!r}"
        raise TraceError(explain(cause, "Make each result with an `lt.compute` of its own."))
    return Scalar(value)


def _as_it_is_now(array: Any) -> Any:
    return new_result(array.node) if isinstance(array, Tracer) else array


def _applied(
    function: Callable[..., Any], operands: Sequence[Any], keywords: Mapping[str, Any] | None = None
) -> IndexedValue:
    return IndexedValue(UfuncCall(function, keywords or {}, operands=tuple(map(expression_of, operands))))


def _refuse_function(name: str) -> NoReturn:
    advice = (
        "Ufuncs, np.where, np.clip and np.round work on elements. "
        "Reduce with `lt.sum`, `lt.prod`, `lt.max` or `lt.min`."
    )
    raise TraceError(explain(f"{name} cannot be applied to an element", advice))


def _where(condition: Any, x: Any, y: Any, /) -> IndexedValue:
    return _applied(np.where, [condition, x, y])


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if low is not None and high is not None:
        return _applied(np.clip, [a, low, high])
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        a = a if bound is None else _applied(ufunc, [a, bound])
    return a


def _round(a: Any, decimals: int = 0) -> IndexedValue:
    return _applied(np.round, [a], {"decimals": decimals})


_ELEMENTWISE_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.astype: IndexedValue.astype,
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.ndim: lambda a: 0,
    np.shape: lambda a: (),
}


def _operator(ufunc: np.ufunc, order: int = 1) -> Callable[..., IndexedValue]:
    def method(*operands: Any) -> IndexedValue:
        return IndexedValue(
            UfuncCall(ufunc, is_operator=True, operands=tuple(map(expression_of, operands[::order])))
        )

    return method


def _define_operators() -> None:
    for name, ufunc in ARITHMETIC.items():
        setattr(IndexedValue, f"__r{name}__", _operator(ufunc, order=-1))
    for name, ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
        setattr(IndexedValue, f"__{name}__", _operator(ufunc))


_define_operators()


class Table(PlainArray):
    """An ndarray that an index can subscript. Outside a trace, it stands in for a captured array."""

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if has_element(items):
            return next(item for item in items if isinstance(item, IndexedValue)).__looptc_subscript__(
                self, key
            )
        return super().__getitem__(key)
