"""Python ints and floats whose values are left to run time until Python needs them."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from looptc.frontend.context import current
from looptc.frontend.dtypes import FLOAT64
from looptc.frontend.overflow import fits_int64
from looptc.frontend.traced import Traced, call
from looptc.graph.nodes import Node
from looptc.shapes.constraints import Relation
from looptc.shapes.dims import Dim, floor_divide, normalise, to_index

# A higher power of a symbol overflows for all but the smallest values.
_MAX_SYMBOLIC_POWER = 4


class SymbolicNumber(Traced):
    def concrete(self) -> Any:
        """The value. The program then holds for that value only."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self.concrete(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.concrete(), dtype)

    def __hash__(self) -> int:
        return hash(self.concrete())

    def __int__(self) -> int:
        return int(self.concrete())

    def __float__(self) -> float:
        return float(self.concrete())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.concrete(), digits)

    def __trunc__(self) -> Any:
        return math.trunc(self.concrete())

    def __bool__(self) -> bool:
        return bool(_binary("ne", self, 0))

    def __pos__(self) -> SymbolicNumber:
        return self

    def __copy__(self) -> SymbolicNumber:
        return self

    def __deepcopy__(self, memo: object) -> SymbolicNumber:
        return self

    def __str__(self) -> str:
        return str(self.concrete())

    def __format__(self, specification: str) -> str:
        return format(self.concrete(), specification)


class SymbolicInt(SymbolicNumber):
    """A symbolic size, an int argument, or arithmetic on them."""

    def __init__(self, dim: Dim) -> None:
        super().__init__()
        self._dim = dim

    @property
    def dim(self) -> Dim:
        self.check_alive()
        return self.context.shapes.simplify(self._dim)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def concrete(self) -> int:
        return self.context.shapes.concrete(self.dim)

    __index__ = concrete

    def __neg__(self) -> int | SymbolicInt:
        return python_int(-self.dim)

    def __invert__(self) -> int | SymbolicInt:
        return python_int(-self.dim - 1)

    def __abs__(self) -> int | SymbolicInt:
        return python_int(self.context.shapes.maximum(self.dim, -self.dim))

    def __repr__(self) -> str:
        return self.context.shapes.show(self._dim)


class SymbolicFloat(SymbolicNumber):
    """A float argument, or arithmetic on it. Like any Python float, it is weak beside an array."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node

    @property
    def node(self) -> Node:
        self.check_alive()
        return self._node

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def concrete(self) -> float:
        return float(self.context.evaluator.value(self.node))

    def __neg__(self) -> SymbolicFloat:
        return SymbolicFloat(call(np.negative, self).node)

    def __abs__(self) -> SymbolicFloat:
        return SymbolicFloat(call(np.absolute, self).node)

    def __repr__(self) -> str:
        return "<traced float>"


def python_int(dim: Dim) -> int | SymbolicInt:
    """The dimension as the traced function sees it."""
    dim = current().shapes.simplify(dim)
    return dim if isinstance(dim, int) else SymbolicInt(dim)


def concrete_number(value: Any) -> Any:
    return value.concrete() if isinstance(value, SymbolicNumber) else value


def number_node(value: SymbolicNumber) -> Node:
    """The value as an int64 or a float64."""
    if isinstance(value, SymbolicInt):
        return value.context.builder.size_value(value.dim)
    assert isinstance(value, SymbolicFloat)
    return value.node


# For each operator, the ufunc that computes it on arrays.
_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_FLOAT_ARITHMETIC = {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow"}
_COMPARISONS: dict[str, Callable[[Dim, Dim], tuple[Dim, Relation, Dim]]] = {
    "lt": lambda left, right: (right, ">=", left + 1),
    "le": lambda left, right: (right, ">=", left),
    "gt": lambda left, right: (left, ">=", right + 1),
    "ge": lambda left, right: (left, ">=", right),
    "eq": lambda left, right: (left, "==", right),
    "ne": lambda left, right: (left, "!=", right),
}


def _binary(name: str, left: Any, right: Any) -> Any:
    operands = (left, right)
    if any(isinstance(operand, np.ndarray | np.generic) for operand in operands):
        return call(_UFUNCS[name], left, right)
    if not all(isinstance(operand, numbers.Number) for operand in operands):
        return NotImplemented
    if all(isinstance(operand, int) for operand in operands) and name != "truediv":
        result = _on_ints(name, *(x.dim if isinstance(x, SymbolicInt) else int(x) for x in operands))
        if result is not None:
            return result
    elif name in _FLOAT_ARITHMETIC and all(isinstance(operand, int | float) for operand in operands):
        return SymbolicFloat(call(_UFUNCS[name], left, right, dtype=FLOAT64).node)
    return getattr(operator, f"__{name}__")(concrete_number(left), concrete_number(right))


def _on_ints(name: str, left: Dim, right: Dim) -> int | SymbolicInt | None:
    """None where the result cannot safely stay symbolic."""
    shapes = current().shapes
    if name in _COMPARISONS:
        if not fits_int64(shapes, normalise(left - right)):
            return None
        return shapes.decide(*_COMPARISONS[name](left, right))
    if name in ("add", "sub", "mul"):
        result = getattr(operator, name)(left, right)
    elif name in ("floordiv", "mod") and _is_divisor(right):
        quotient = floor_divide(left, right)
        result = quotient if name == "floordiv" else left - right * quotient
    elif name == "pow" and isinstance(right, int) and 0 <= right <= _MAX_SYMBOLIC_POWER:
        result = left**right
    else:
        return None
    return python_int(result) if fits_int64(shapes, normalise(result)) else None


def _is_divisor(dim: Dim) -> bool:
    """Index arithmetic divides by positive numbers only, so no negative factor may cancel out."""
    shapes = current().shapes
    value = to_index(dim)
    plain = value.atom is not None or value.variables <= shapes.sizes
    return plain and fits_int64(shapes, dim) and shapes.presume(dim, ">=", 1)


def _define_operators() -> None:
    for name in _UFUNCS:
        setattr(SymbolicNumber, f"__{name}__", lambda a, b, name=name: _binary(name, a, b))
        if name not in _COMPARISONS:
            setattr(SymbolicNumber, f"__r{name}__", lambda b, a, name=name: _binary(name, a, b))
    for name, method in (("divmod", lambda a, b: (a // b, a % b)), ("rdivmod", lambda b, a: (a // b, a % b))):
        setattr(SymbolicNumber, f"__{name}__", method)


_define_operators()
