"""Symbolic arrays outside a trace. A call with them is recorded, for `lt.lower` to replay in one.

It is first traced by itself, which gives its result's shape and type, and its errors at once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from looptc.errors import ShapeError, TraceError, explain, user_location
from looptc.frontend.compute.arrays import whole_array
from looptc.frontend.compute.calls import RecordedCall, arguments_of
from looptc.frontend.numpy.dispatch import dispatch
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.broadcasting import broadcast_shape
from looptc.frontend.tracer.context import TraceContext, current, running
from looptc.frontend.tracer.operands import as_dim, captured_array, has_traced, map_nested
from looptc.frontend.tracer.operators import ARITHMETIC, COMPARISONS, UNARY
from looptc.frontend.tracer.scalars import SymbolicFloat, SymbolicInt, python_int
from looptc.frontend.tracer.storage import Storage, WriteRefusal
from looptc.frontend.tracer.traced import call, deferred_in
from looptc.graph import nodes
from looptc.graph.dtypes import FLOAT64, supported
from looptc.graph.nodes import DType
from looptc.runtime.interrupts import compiling
from looptc.runtime.signature import Placeholder
from looptc.support.lines import at_line
from looptc.support.walk import postorder
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index


class Table(np.ndarray[Any, Any]):
    """An ndarray that an index can subscript. Outside a trace, it stands in for a captured array."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if deferred_in(key) is None else call(operator.getitem, self, key)


class Symbolic:
    """A size, a tensor or an element. Operators and NumPy's functions on it are recorded."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return _record_numpy(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return _record_numpy(function, *args, **kwargs)

    def __bool__(self) -> NoReturn:
        cause = f"the value of {self!r} is needed now, but it is symbolic"
        advice = "Choose with `np.where`, index an ndarray with `np.take`, and fill with `lt.compute`."
        raise TraceError(explain(cause, advice))

    __int__ = __float__ = __index__ = __bool__


class Size(Symbolic, str):
    """A named dimension, or arithmetic on such. It is equal to its text."""

    # The arithmetic, in symbols that bear the user's names.
    _expression: Any = None


def named_dimension(name: str) -> Any:
    import sympy

    return sympy.Symbol(name, integer=True, nonnegative=True)


@dataclass(frozen=True, eq=False, repr=False)
class Tensor(Symbolic, Placeholder):
    """A C-contiguous array of which only the shape and the type are known.

    An input has no recipe. If `_is_weak`, it is a Python float that is worked out from sizes.
    """

    shape: tuple[int | str, ...]
    dtype: DType
    name: str | None = None
    _recipe: RecordedCall | None = None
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


def _record(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if (element := deferred_in([args, kwargs])) is not None:
        return element.record(function, args, kwargs)
    if has_traced([args, kwargs]):
        raise TraceError(explain("an `lt.tensor` or its size is combined with a traced value", _INSIDE_JIT))
    args, kwargs = map_nested(_private_copy, (args, kwargs))
    return rehearse(RecordedCall(function, args, kwargs, user_location()))


def _record_numpy(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The replay goes through `call`, which traces it even if every size has turned out to be an int."""
    if deferred_in([args, kwargs]) is not None:
        return call(function, *args, **kwargs)
    return _record(call, function, *args, **kwargs)


def _private_copy(value: Any) -> Any:
    return value.copy() if issubclass(type(value), np.ndarray) else value


def _operator(record: Callable[..., Any], function: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if any(type(operand) in (str, type(None)) for operand in operands):
            return NotImplemented
        return record(function, *operands[::order])

    return method


def define_equality(kind: type) -> None:
    """A size lacks these, since it is equal to its text."""
    for name in ("eq", "ne"):
        setattr(kind, f"__{name}__", _operator(_record_numpy, COMPARISONS[name]))


def _define_operators() -> None:
    for name in (*ARITHMETIC, "matmul"):
        setattr(Symbolic, f"__r{name}__", _operator(_record, getattr(operator, f"__{name}__"), order=-1))
    for name in (*ARITHMETIC, "matmul", *UNARY):
        setattr(Symbolic, f"__{name}__", _operator(_record, getattr(operator, f"__{name}__")))
    for name in ("lt", "le", "gt", "ge"):
        setattr(Symbolic, f"__{name}__", _operator(_record_numpy, COMPARISONS[name]))
    define_equality(Tensor)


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


_INSIDE_JIT = "List it in `inputs` of `lt.lower`. Inside `lt.jit`, use the function's own arguments."


class Replay:
    """The traced values of tensors, in the trace that is running."""

    def __init__(self, inputs: Mapping[Tensor, Any]) -> None:
        self._values = dict(inputs)
        self._captured: dict[int, tuple[Any, Tracer]] = {}

    def resolve(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, RecordedCall):
            return at_line(value.where, partial(self._run, value))
        if isinstance(value, Size):
            return python_int(self._size(value))
        if issubclass(type(value), np.ndarray):
            if id(value) not in self._captured:
                plain = value.view(np.ndarray) if isinstance(value, Table) else value
                self._captured[id(value)] = value, captured_array(plain)
            return self._captured[id(value)][1]
        return value

    def _run(self, recorded: RecordedCall) -> Any:
        if recorded.function is whole_array:
            root, name = recorded.args
            return whole_array(root, name, recorded.over, self.resolve)
        args, kwargs = map_nested(self.resolve, (recorded.args, recorded.kwargs))
        return recorded.function(*args, **kwargs)

    def _tensor(self, root: Tensor) -> Any:
        def missing(tensor: Tensor) -> list[Tensor]:
            recipe = None if tensor in self._values else tensor._recipe
            return [x for x in arguments_of(recipe) if isinstance(x, Tensor)] if recipe else []

        for tensor in postorder([root], missing):
            if tensor in self._values:
                continue
            if tensor._recipe is None:
                raise TraceError(explain(f"{tensor!r} is used, but is not one of the inputs", _INSIDE_JIT))
            self._values[tensor] = self.resolve(tensor._recipe)
        return self._values[root]

    def _symbol(self, name: str) -> Index:
        symbol = current().shapes.labelled(name)
        if symbol is None:
            advice = "Use the name in the shape of an `lt.tensor` that is an input, or give an int."
            raise TraceError(explain(f"no input has a dimension named {name!r}", advice))
        return symbol

    def _size(self, size: Size) -> Dim:
        if size._expression is None:
            return self._symbol(str(size))
        from sympy import Pow

        from looptc.symbolic.sympy_functions import CommonExtent, from_sympy

        # The conditions under which the size was worked out are not part of it.
        for power in size._expression.atoms(Pow):
            if power.exp < 0:
                current().shapes.presume(from_sympy(power.base, self._symbol), ">=", 1)
        for common in size._expression.atoms(CommonExtent):
            broadcast_shape(*((from_sympy(member, self._symbol),) for member in common.args))
        return from_sympy(size._expression, self._symbol)


class _Rehearsal(Replay):
    """A trace of one operation, in which its operands are inputs and any name is a dimension."""

    def _tensor(self, root: Tensor) -> Any:
        if root not in self._values:
            if root._is_weak and root._recipe is not None:
                return self.resolve(root._recipe)
            shape = [as_dim(self.resolve(dim)) for dim in root.shape]
            node = current().builder.node(nodes.Input(len(self._values), "operand"), (), shape, root.dtype)
            self._values[root] = Tracer(
                Storage(node, contiguous=True, write_refusal=WriteRefusal(*WRITE_REFUSAL))
            )
        return self._values[root]

    def _symbol(self, name: str) -> Index:
        shapes = current().shapes
        symbol = shapes.labelled(name)
        return shapes.symbol(name, None) if symbol is None else symbol


def rehearse(recipe: RecordedCall, name: str | None = None) -> Any:
    """What the call gives, with a tensor for each array."""
    with compiling(), running(TraceContext(dispatch, strict_fp=False)):
        return _describe(_Rehearsal({}).resolve(recipe), recipe, name)


def _describe(result: Any, recipe: RecordedCall, name: str | None) -> Any:
    if isinstance(result, SymbolicInt):
        return _named_size(result.dim)
    if isinstance(result, SymbolicFloat):
        return Tensor((), FLOAT64, name, recipe, _is_weak=True)
    if isinstance(result, Tracer):
        return Tensor(tuple(map(_named_size, result.dims)), result.dtype, name, recipe)
    if not isinstance(result, tuple | list):
        return result
    parts = [
        _describe(part, RecordedCall(operator.getitem, (recipe, k), {}, recipe.where), name)
        for k, part in enumerate(result)
    ]
    return parts if isinstance(result, list) else tuple(parts)


def _named_size(dim: Dim) -> int | Size:
    if isinstance(dim, int):
        return dim
    from looptc.symbolic.sympy_functions import to_sympy

    shapes = current().shapes
    return size_of(shapes.show(dim), to_sympy(dim, lambda name: named_dimension(shapes.labels[name])))


def size_of(text: str, expression: Any) -> Size:
    size = Size(text)
    size._expression = expression
    return size


def definition_of(value: Size | Tensor) -> tuple[Any, ...]:
    """The arguments from which `size_of`, or `Tensor` with its type as text, makes it again."""
    if isinstance(value, Size):
        return str(value), value._expression
    return value.shape, value.dtype.str, value.name, value._recipe, value._is_weak
