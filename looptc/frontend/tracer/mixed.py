"""A value that is one of Python's numbers on some paths, and a NumPy scalar on others.

    v = 255 if a[i] > 128 else a[i]     # `v + 1` is 256 on one path, and a uint8 that may wrap on the other

It is the NumPy scalar with a tag. Most operations give the same either way and ignore the tag, which is then
dead code. So `total = 0` before a loop costs nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, explain
from looptc.frontend.tracer.arithmetic import DIVISIONS, UFUNCS, binary, define_operators, division_text
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.magnitudes import ANY, Magnitude
from looptc.frontend.tracer.operands import as_array, is_weak, map_nested, narrowed
from looptc.frontend.tracer.operators import COMPARISONS
from looptc.frontend.tracer.scalars import DataInt, SymbolicNumber, number_node, python_number
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.traced import call
from looptc.graph.dtypes import BOOL, INT64
from looptc.graph.nodes import DType, Node

PYTHON_TYPES: dict[type, DType] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
# Modulo a power of two, these give the same whether or not an operand has wrapped.
_CONGRUENT = ("add", "sub", "mul")


class Mixed(Tracer):
    """If `tag` is true it is a Python number that `python_type` holds, and `node` is that number cast.

    `exact` is the number: a constant, or a node. It is None where the cast loses nothing, and then it `fits`.
    """

    def __init__(self, node: Node, tag: Node, python_type: DType, exact: Any = None) -> None:
        super().__init__(Storage(node, contiguous=True), is_scalar=True)
        self.tag, self.python_type, self.exact = tag, python_type, exact
        self.fits = exact is None or (not isinstance(exact, Node) and holds(node.dtype, exact))

    @property
    def numpy_side(self) -> Tracer:
        return new_result(self.node)

    @property
    def python_side(self) -> Any:
        if not (self.exact is None or isinstance(self.exact, Node)):
            return self.exact
        node = self.exact or current().builder.cast(self.node, self.python_type)
        return (
            DataInt(node, magnitude_in(self.dtype) if self.fits else ANY)
            if node.dtype == INT64
            else python_number(node)
        )

    def value_in(self, dtype: DType) -> Node:
        """As each side would be converted."""
        builder = current().builder
        if self.fits:
            return builder.cast(self.node, dtype)
        exact = _node_of(self.python_side)
        if exact.dtype == INT64 and dtype.kind in "iu":
            zero = builder.literal(np.int64(0))
            exact = narrowed(builder.elementwise("where", [self.tag, exact, zero], INT64), dtype)
        return builder.elementwise(
            "where", [self.tag, builder.cast(exact, dtype), builder.cast(self.node, dtype)], dtype
        )

    def widest(self) -> Tracer:
        """A NumPy scalar that is right in value on both paths."""
        return new_result(
            self.value_in(self.dtype if self.fits else np.result_type(self.dtype, self.python_type))
        )

    def __neg__(self) -> Any:
        return self._unary(np.negative, operator.neg)

    def __abs__(self) -> Any:
        return self._unary(np.absolute, abs)

    def __invert__(self) -> Any:
        return self._unary(np.invert, operator.invert)

    def _unary(self, ufunc: np.ufunc, operation: Callable[[Any], Any]) -> Any:
        own, exact = call(ufunc, self.numpy_side), operation(self.python_side)
        if self.fits and is_twin(self.dtype):
            return Mixed(own.node, self.tag, _python_type(exact))
        return _joined(self.tag, exact, own, is_congruent=False)


def is_twin(dtype: DType) -> bool:
    """Whether its arithmetic is Python's, but for rounding, overflow and errors."""
    return dtype.kind in "fc" or dtype == INT64


def always_holds(dtype: DType, python_type: DType) -> bool:
    return bool(np.can_cast(python_type, dtype)) and (python_type == BOOL or dtype.itemsize >= INT64.itemsize)


def holds(dtype: DType, number: Any) -> bool:
    if _RANKS[PYTHON_TYPES[type(number)].kind] > _RANKS[dtype.kind]:
        return False
    with np.errstate(all="ignore"):
        held = np.array(number).astype(dtype).item()
    return bool(held == number or (held != held and number != number))


def magnitude_in(dtype: DType) -> Magnitude:
    return ANY if dtype.kind not in "biu" or dtype.itemsize == 8 else Magnitude.of(1 << 8 * dtype.itemsize)


def _node_of(number: Any) -> Node:
    return number.wrapped if isinstance(number, DataInt) else as_array(number).node


def _python_type(number: Any) -> DType:
    return PYTHON_TYPES[number.__class__]


def _joined(tag: Node, exact: Any, own: Tracer, is_congruent: bool) -> Mixed:
    builder, node = current().builder, own.node
    if not is_congruent:
        node = builder.elementwise("where", [tag, builder.cast(_node_of(exact), own.dtype), node], own.dtype)
    if always_holds(own.dtype, _python_type(exact)):
        return Mixed(node, tag, _python_type(exact))
    return Mixed(
        node, tag, _python_type(exact), _node_of(exact) if isinstance(exact, SymbolicNumber) else exact
    )


def _operation(name: str, left: Any, right: Any) -> Any:
    """An operator with a mixed operand."""
    operands, builder = (left, right), current().builder
    if not all(isinstance(x, Mixed) or is_weak(x) or x.__class__ is bool for x in operands):
        return call(UFUNCS[name], left, right)
    mixed = [x for x in operands if isinstance(x, Mixed)]
    tag = (
        mixed[0].tag if len(mixed) == 1 else builder.elementwise("bitwise_and", [x.tag for x in mixed], BOOL)
    )
    sides = [x.python_side if isinstance(x, Mixed) else x for x in operands]
    if len(mixed) == 2 and not (left.dtype == right.dtype and left.fits and right.fits):
        # Where only one is Python's, it is weak beside the other.
        first, second = (
            Mixed(x.node, builder.elementwise("bitwise_xor", [x.tag, tag], BOOL), x.python_type, x.exact)
            for x in mixed
        )
        alone = call(UFUNCS[name], first, right.numpy_side), call(UFUNCS[name], left.numpy_side, second)
        own = call(np.where, new_result(right.tag), alone[1], alone[0])[()]
    else:
        own = call(UFUNCS[name], *(x.numpy_side if isinstance(x, Mixed) else x for x in operands))
    if name in DIVISIONS and (is_zero := sides[1] == 0) is not False:
        failing = (
            tag if is_zero is True else builder.elementwise("bitwise_and", [tag, number_node(is_zero)], BOOL)
        )
        builder.fail_if(
            failing, ZeroDivisionError, explain(division_text(name, *(x.__class__ for x in sides)))
        )
    fit = all(x.fits for x in mixed)
    if fit and name in COMPARISONS:
        return own
    if fit and is_twin(own.dtype) and all(is_twin(x.dtype) or name == "truediv" for x in mixed):
        kinds = [_python_type(x) for x in sides]
        return Mixed(own.node, tag, np.result_type(*kinds, float if name == "truediv" else int))
    traced = [x if isinstance(x, SymbolicNumber) else python_number(as_array(x).node) for x in sides]
    exact = binary(name, traced[0], traced[1], checks=False)
    if exact is NotImplemented:
        return own
    is_congruent = own.dtype.kind in "fc" and all(x.dtype.kind in "fc" for x in mixed)
    is_congruent |= name in _CONGRUENT and own.dtype.kind in "iu" and isinstance(exact, int)
    joined = _joined(
        tag, exact, own, is_congruent and all(x.fits or x.dtype == own.dtype != BOOL for x in mixed)
    )
    return joined.numpy_side if name in COMPARISONS else joined


define_operators(Mixed, _operation)


def call_on_mixed(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A call of NumPy's with a mixed operand."""
    if function is operator.setitem and isinstance(args[2], Mixed):
        value, dtype = args[2], args[0].dtype
        return call(
            function, args[0], args[1], value.numpy_side if value.fits else new_result(value.value_in(dtype))
        )
    mixed = [k for k, x in enumerate(args) if isinstance(x, Mixed)]
    if isinstance(function, np.ufunc) and function.nout == 1 and function.nin == 2 and len(mixed) == 1:
        value, other = args[mixed[0]], args[1 - mixed[0]]
        if isinstance(other, np.ndarray | np.generic):
            return _beside_numpy(function, args, kwargs, mixed[0])
    plain = map_nested(lambda x: x.widest() if isinstance(x, Mixed) else x, (tuple(args), dict(kwargs)))
    return call(function, *plain[0], **plain[1])


def _beside_numpy(ufunc: np.ufunc, args: Sequence[Any], kwargs: Mapping[str, Any], position: int) -> Any:
    value, other, builder = args[position], args[1 - position], current().builder

    def with_operand(operand: Any, **options: Any) -> Any:
        return call(ufunc, *((operand, other) if position == 0 else (other, operand)), **options)

    as_python = np.result_type(value.python_type.type(0).item(), other.dtype)
    as_numpy = np.result_type(value.dtype, other.dtype)
    if ufunc in COMPARISONS.values() and not value.fits and value.dtype.kind in "biu":
        return call(
            np.where, new_result(value.tag), with_operand(value.python_side), with_operand(value.numpy_side)
        )[()]
    if as_python == as_numpy or ufunc in COMPARISONS.values() or not other.ndim:
        # Two scalar types on two paths have the wider.
        dtype = np.result_type(as_python, as_numpy)
        is_cast = dtype == value.dtype and dtype.kind in "fc"
        return with_operand(
            value.numpy_side if value.fits or is_cast else new_result(value.value_in(dtype)), **kwargs
        )
    if current().can_restart:
        builder.fail_if(value.tag, NeedsPython, explain("an array's type depends on the path that was taken"))
    return with_operand(value.widest(), **kwargs)
