"""A value that is one of Python's numbers on some paths, and a NumPy scalar on others.

    v = 255 if a[i] > 128 else a[i]     # `v + 1` is 256 on one path, and a uint8 that may wrap on the other

It is the NumPy scalar with a tag. Most operations give the same either way and ignore the tag, which is then
dead code. So `total = 0` before a loop costs nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.tracer.arithmetic import DIVISIONS, UFUNCS, binary, define_operators, division_text
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.magnitudes import ANY, Magnitude
from looptc.frontend.tracer.operands import as_array, is_weak, narrowed
from looptc.frontend.tracer.operators import COMPARISONS
from looptc.frontend.tracer.scalars import DataInt, SymbolicNumber, number_node, python_number
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.traced import call
from looptc.graph.dtypes import BOOL, COMPLEX128, FLOAT64, INT64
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

    @property
    def kinds(self) -> tuple[type, ...]:
        return type(self.python_type.type(0).item()), self.storage.source.dtype.type

    def is_a(self, kind: type) -> Node:
        return self.tag if kind in PYTHON_TYPES else current().builder.apply("logical_not", self.tag)

    def alternative(self, kind: type) -> Any:
        return self.python_side if kind in PYTHON_TYPES else self.numpy_side

    def value_in(self, dtype: DType) -> Node:
        """As each side would be converted."""
        builder = current().builder
        if self.fits:
            return builder.cast(self.node, dtype)
        exact = _node_of(self.python_side)
        if exact.dtype == INT64 and dtype.kind in "iu":
            exact = narrowed(builder.apply("where", self.tag, exact, 0), dtype)
        return builder.apply("where", self.tag, builder.cast(exact, dtype), builder.cast(self.node, dtype))

    def widest(self) -> Tracer:
        """A NumPy scalar that is right in value on both paths."""
        return new_result(
            self.value_in(self.dtype if self.fits else np.result_type(self.dtype, self.python_type))
        )

    @property  # type: ignore[misc]
    def real(self) -> Any:
        return _joined(self.tag, self.python_side.real, self.numpy_side.real, is_congruent=False)

    @property  # type: ignore[misc]
    def imag(self) -> Any:
        return _joined(self.tag, self.python_side.imag, self.numpy_side.imag, is_congruent=False)

    def __neg__(self) -> Any:
        return self._unary(np.negative, operator.neg)

    def __abs__(self) -> Any:
        return self._unary(np.absolute, abs)

    def __invert__(self) -> Any:
        return self._unary(np.invert, operator.invert)

    def _unary(self, ufunc: np.ufunc, operation: Callable[[Any], Any]) -> Any:
        own, exact = as_array(call(ufunc, self.numpy_side)), operation(self.python_side)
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
        node = builder.apply("where", tag, builder.cast(_node_of(exact), own.dtype), node)
    if always_holds(own.dtype, _python_type(exact)):
        return Mixed(node, tag, _python_type(exact))
    return Mixed(
        node, tag, _python_type(exact), _node_of(exact) if isinstance(exact, SymbolicNumber) else exact
    )


def _operation(name: str, left: Any, right: Any) -> Any:
    """An operator with a mixed operand."""
    operands, builder = (left, right), current().builder
    if any(hasattr(type(x), "alternative") and not isinstance(x, Mixed) for x in operands):
        return NotImplemented
    if right.__class__ is np.float64 and complex in (
        left.kinds if isinstance(left, Mixed) else [left.__class__]
    ):
        if isinstance(right, Mixed) and right.fits and not isinstance(left, Mixed):
            return binary(name, left, right.numpy_side)
        return current().dispatch(getattr(operator, f"__{name}__"), operands, {})
    if not all(isinstance(x, Mixed) or is_weak(x) or x.__class__ is bool for x in operands):
        return call(UFUNCS[name], left, right)
    mixed = [x for x in operands if isinstance(x, Mixed)]
    tag = builder.fold("bitwise_and", [x.tag for x in mixed])
    sides = [x.python_side if isinstance(x, Mixed) else x for x in operands]
    if len(mixed) == 2 and left.dtype != right.dtype and name != "pow":
        return current().dispatch(getattr(operator, f"__{name}__"), operands, {})
    if len(mixed) == 2 and not (left.dtype == right.dtype and left.fits and right.fits):
        # Where only one is Python's, it is weak beside the other.
        first, second = (
            Mixed(x.node, builder.apply("bitwise_xor", x.tag, tag), x.python_type, x.exact) for x in mixed
        )
        alone = call(UFUNCS[name], first, right.numpy_side), call(UFUNCS[name], left.numpy_side, second)
        own = call(np.where, new_result(right.tag), alone[1], alone[0])[()]
    else:
        own = call(UFUNCS[name], *(x.numpy_side if isinstance(x, Mixed) else x for x in operands))
    own = as_array(own)
    if name in DIVISIONS and (is_zero := sides[1] == 0) is not False:
        failing = tag if is_zero is True else builder.apply("bitwise_and", tag, number_node(is_zero))
        builder.fail_if(
            failing, ZeroDivisionError, explain(division_text(name, *(x.__class__ for x in sides)))
        )
    fit = all(x.fits for x in mixed)
    if fit and name in COMPARISONS:
        return Mixed(own.node, tag, BOOL)
    is_wide = own.dtype in (INT64, FLOAT64, COMPLEX128)
    if fit and is_wide and all(is_twin(x.dtype) or name == "truediv" for x in mixed):
        kinds = [_python_type(x) for x in sides]
        return Mixed(own.node, tag, np.result_type(*kinds, float if name == "truediv" else int))
    if own.dtype.kind in "fc" and (constant := _agreeing_constant(name, operands, sides)) is not None:
        return Mixed(own.node, tag, _python_type(constant), constant)
    traced = [x if isinstance(x, SymbolicNumber) else python_number(as_array(x).node) for x in sides]
    exact = binary(name, traced[0], sides[1] if name == "pow" else traced[1], checks=False)
    if exact is NotImplemented:
        return own
    is_congruent = is_wide and own.dtype.kind in "fc" and all(x.dtype.kind in "fc" for x in mixed)
    is_congruent |= name in _CONGRUENT and own.dtype.kind in "iu" and isinstance(exact, int)
    return _joined(
        tag, exact, own, is_congruent and all(x.fits or x.dtype == own.dtype != BOOL for x in mixed)
    )


def _agreeing_constant(name: str, operands: Sequence[Any], sides: Sequence[Any]) -> Any:
    """Python's result, if it is known and a narrow float's arithmetic rounds to it, as with `0.0 * rate`."""
    if name not in _CONGRUENT or any(isinstance(x, SymbolicNumber) for x in sides):
        return None
    held = [
        x.dtype.type(side) if isinstance(x, Mixed) else side for x, side in zip(operands, sides, strict=True)
    ]
    with np.errstate(all="ignore"):
        exact, own = (getattr(operator, name)(*pair) for pair in (sides, held))
        return exact if type(own)(exact) == own else None


define_operators(Mixed, _operation)
