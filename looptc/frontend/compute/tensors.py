"""Symbolic arrays outside a trace. An operation on them is recorded, for `lt.lower` to replay."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from looptc.errors import Location, ShapeError, TraceError, explain
from looptc.frontend.tracer.traced import call, has_element
from looptc.graph.dtypes import supported
from looptc.graph.nodes import DType
from looptc.runtime.signature import Placeholder
from looptc.symbolic.dims import Dim

if TYPE_CHECKING:
    from looptc.frontend.compute.replay import Resolve


@dataclass(frozen=True, eq=False)
class Recipe:
    """`run(resolve)` repeats an operation in a trace. `resolve` gives the traced value of an operand."""

    run: Callable[[Resolve], Any]
    operands: tuple[Tensor, ...]
    where: Location | None


def _record(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    from looptc.frontend.compute.replay import record_call  # It needs the tracer, which needs this module.

    return record_call(function, args, kwargs)


class _Symbolic:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if has_element(inputs):
            return NotImplemented
        return _record(call, ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return NotImplemented if has_element(args) else _record(call, function, *args, **kwargs)

    def __bool__(self) -> NoReturn:
        cause = f"the value of {self!r} is needed now, but it is symbolic"
        advice = "Choose with `np.where`, index an ndarray with `np.take`, and fill with `lt.compute`."
        raise TraceError(explain(cause, advice))

    __int__ = __float__ = __index__ = __bool__


class Size(_Symbolic, str):
    """A named dimension, or arithmetic on such. It is equal to its text."""

    _expression: Dim | None = None

    @property
    def _dim(self) -> Dim:
        """The size in symbols that bear the user's names."""
        import sympy

        named = sympy.Symbol(str(self), integer=True, nonnegative=True)
        return named if self._expression is None else self._expression


@dataclass(frozen=True, eq=False, repr=False)
class Tensor(_Symbolic, Placeholder):
    """A C-contiguous array of which only the shape and the type are known.

    An input has no recipe. If `_is_weak`, it is a Python float that is worked out from sizes.
    """

    shape: tuple[int | str, ...]
    dtype: DType
    name: str | None = None
    _recipe: Recipe | None = None
    _is_weak: bool = False

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(explain(f"a tensor has no attribute {name!r}"))
        if callable(getattr(np.ndarray, name)):
            return partial(_record, call_method, self, name)
        return _record(getattr, self, name)

    def __getitem__(self, key: Any) -> Any:
        for item in key if isinstance(key, tuple) else (key,):
            if has_element([item]):
                return item._looptc_subscript(self, key)
        return _record(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TraceError(explain(*WRITE_REFUSAL))

    def __iter__(self) -> Iterator[Any]:
        yield from _record(list, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self.__bool__()

    def __repr__(self) -> str:
        return f"<tensor {self.name + ' ' if self.name else ''}{self.dtype}{self.shape}>"


WRITE_REFUSAL = "a tensor cannot be written to", "Make a new one with `lt.compute` or `np.where`."


def call_method(array: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def _operator(function: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
    """Python's own operator is replayed, so that arithmetic on sizes gives Python numbers."""

    def method(*operands: Any) -> Any:
        if has_element(operands) or any(type(operand) in (str, type(None)) for operand in operands):
            return NotImplemented
        return _record(function, *operands[::order])

    return method


def _define_operators() -> None:
    binary = "add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift"
    for name in (*binary, "and", "or", "xor"):
        setattr(_Symbolic, f"__{name}__", _operator(getattr(operator, f"__{name}__")))
        setattr(_Symbolic, f"__r{name}__", _operator(getattr(operator, f"__{name}__"), order=-1))
    for name in ("neg", "pos", "abs", "invert"):
        setattr(_Symbolic, f"__{name}__", _operator(getattr(operator, name)))
    ufunc: np.ufunc
    for name, ufunc in (("lt", np.less), ("le", np.less_equal), ("gt", np.greater), ("ge", np.greater_equal)):
        setattr(_Symbolic, f"__{name}__", _operator(partial(call, ufunc)))
    for name, ufunc in (("eq", np.equal), ("ne", np.not_equal)):
        setattr(Tensor, f"__{name}__", _operator(partial(call, ufunc)))


_define_operators()


def tensor(shape: int | str | Iterable[int | str], dtype: DTypeLike, name: str | None = None) -> Tensor:
    """A symbolic array: an input of `lt.lower`, or a stand-in for an example argument.

    A dimension is an int or a name. Dimensions with the same name are equal.

    >>> tensor(("n", 768), "float32").shape
    ('n', 768)
    """
    dims = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else (shape,)
    return Tensor(tuple(map(dimension, dims)), supported(np.dtype(dtype), "the tensor"), name)


def dimension(dim: int | str) -> int | str:
    if isinstance(dim, str):
        return dim if isinstance(dim, Size) else Size(dim)
    if not isinstance(dim, int | np.integer):
        raise TraceError(explain(f"{dim!r} is not a dimension", 'Give an int, or a name such as "n".'))
    if dim < 0:
        raise ShapeError(explain(f"the dimension {dim} is negative", 'Name an unknown one, such as "n".'))
    return operator.index(dim)
