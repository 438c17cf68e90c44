"""Python numbers whose values are left to run time until Python needs them."""

from __future__ import annotations

import math
import numbers
import operator
from typing import Any, Self

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.tracer import operators
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.overflow import fits_int64
from looptc.frontend.tracer.recursion import count_branch
from looptc.frontend.tracer.traced import Traced, call
from looptc.frontend.tracer.truth import Truth
from looptc.graph.dtypes import BOOL, COMPLEX128, FLOAT64, INT64
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim, element_count, floor_divide, normalise
from looptc.symbolic.index import Index
from looptc.symbolic.scoped import as_relation, comparison_test, opposite_test

# A higher power of a symbol overflows for all but the smallest values.
_MAX_SYMBOLIC_POWER = 4


class SymbolicNumber(Traced):
    def concrete(self) -> Any:
        """The value. The program then holds for that value only."""
        if is_run_time(self):
            cause = f"Python needs this {self.__class__.__name__}, whose value changes as the function runs"
            advice = (
                "Branch on it with `lt.cond` or `np.where`, and use NumPy's functions for those of `math`. "
                "`lt.kernel` compiles `if`, `while`, `min`, `max`, `int` and `math` as they are written."
            )
            raise TraceError(explain(cause, advice))
        return self.context.evaluator.value(number_node(self)).item()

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

    def __complex__(self) -> complex:
        return complex(self.concrete())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.concrete(), digits)

    def __trunc__(self) -> Any:
        return math.trunc(self.concrete())

    def __bool__(self) -> bool:
        return bool(_binary("ne", self, 0))

    def __pos__(self) -> Any:
        return self

    @property
    def real(self) -> Any:
        return +self

    @property
    def imag(self) -> Any:
        return 0.0 if isinstance(self, float) else 0

    def __copy__(self) -> SymbolicNumber:
        return self

    def __deepcopy__(self, memo: object) -> SymbolicNumber:
        return self

    def __str__(self) -> str:
        return format(self)

    def __format__(self, specification: str) -> str:
        return repr(self) if is_run_time(self) else format(self.concrete(), specification)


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


class _ComputedNumber(SymbolicNumber):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node

    @property
    def node(self) -> Node:
        self.check_alive()
        return self._node

    def __neg__(self) -> Self:
        return type(self)(call(np.negative, self).node)

    def __abs__(self) -> SymbolicNumber:
        return python_number(call(np.absolute, self).node)

    def __repr__(self) -> str:
        return f"<traced {self.__class__.__name__}>"


class SymbolicFloat(_ComputedNumber):
    """A float argument, or arithmetic on it. Like any Python float, it is weak beside an array."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def with_imaginary_part(self, imag: SymbolicFloat) -> SymbolicComplex:
        return SymbolicComplex(self.context.builder.from_parts(self.node, imag.node))


class SymbolicComplex(_ComputedNumber):
    """A Python complex, which is weak too."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return complex

    @property
    def real(self) -> SymbolicFloat:
        return SymbolicFloat(self.context.builder.parts(self.node)[0])

    @property
    def imag(self) -> SymbolicFloat:
        return SymbolicFloat(self.context.builder.parts(self.node)[1])

    def conjugate(self) -> SymbolicNumber:
        return python_number(call(np.conjugate, self).node)


class DataInt(_ComputedNumber):
    """A Python int that is no index arithmetic, such as one that a loop carries. It wraps like an int64."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __index__(self) -> int:
        return int(self.concrete())

    def __invert__(self) -> DataInt:
        return DataInt(call(np.invert, self).node)


class SymbolicBool(SymbolicNumber):
    """A comparison of Python numbers. It is a bool beside an array, and an int beside a number."""

    def __init__(self, truth: Truth) -> None:
        super().__init__()
        self._truth = truth

    @property
    def truth(self) -> Truth:
        self.check_alive()
        return self._truth

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return bool

    def __bool__(self) -> bool:
        truth = self.truth
        if truth.data is None and not is_run_time(self):
            decide = self.context.shapes.decide
            return any(all(decide(dim, ">=", 0) for dim in dims) for dims in truth.if_true)
        return bool(self.concrete())

    def __index__(self) -> int:
        return int(bool(self))

    def __pos__(self) -> Any:
        return _as_int(self)

    __abs__ = __pos__

    def __neg__(self) -> Any:
        return -_as_int(self)

    def __invert__(self) -> Any:
        return ~_as_int(self)

    def __repr__(self) -> str:
        return "<traced bool>"


def is_run_time(value: object) -> bool:
    """Whether it is a Python number that no condition on the arguments can fix."""
    if isinstance(value, SymbolicInt):
        return value.context.shapes.is_scoped(value.dim)
    return isinstance(value, SymbolicNumber) and Provenance.DATA in current().evaluator.origin(
        number_node(value)
    )


def python_bool(truth: Truth) -> bool | SymbolicBool:
    settled = truth.settled()
    return SymbolicBool(truth) if settled is None else settled


def python_number(node: Node) -> SymbolicNumber:
    """A bool, an int64, a float64 or a complex128 at rank 0 as a Python number."""
    if node.dtype == COMPLEX128:
        return SymbolicComplex(node)
    if node.dtype == BOOL:
        return SymbolicBool(Truth(node))
    return DataInt(node) if node.dtype == INT64 else SymbolicFloat(node)


def python_int(dim: Dim) -> int | SymbolicInt:
    """The dimension as the traced function sees it."""
    dim = current().shapes.simplify(dim)
    return dim if isinstance(dim, int) else SymbolicInt(dim)


def concrete_number(value: Any) -> Any:
    return value.concrete() if isinstance(value, SymbolicNumber) else value


def number_node(value: SymbolicNumber) -> Node:
    """The value as a bool, an int64, a float64 or a complex128."""
    if isinstance(value, SymbolicInt):
        return value.context.builder.size_value(value.dim)
    if isinstance(value, SymbolicBool):
        return value.truth.node
    assert isinstance(value, _ComputedNumber)
    return value.node


# For each operator, the ufunc that computes it on arrays.
_UFUNCS = operators.ARITHMETIC | operators.COMPARISONS
_FLOAT_ARITHMETIC = {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow"}
_COMPLEX_OPERATORS = {"add", "sub", "mul", "truediv", "pow", "eq", "ne"}


def _binary(name: str, left: Any, right: Any) -> Any:
    operands = (left, right)
    if any(isinstance(operand, np.ndarray | np.generic) for operand in operands):
        return call(_UFUNCS[name], left, right)
    if not all(isinstance(operand, numbers.Number) for operand in operands):
        return NotImplemented
    if name in ("and", "or") and all(isinstance(operand, bool) for operand in operands):
        first, second = (x.truth if isinstance(x, SymbolicBool) else Truth.of(x) for x in operands)
        return python_bool(first & second if name == "and" else first | second)
    if name == "xor" and all(isinstance(operand, bool) for operand in operands):
        return python_number(call(np.not_equal, left, right).node)
    operands = left, right = _as_int(left), _as_int(right)
    if all(isinstance(operand, int) for operand in operands) and name != "truediv":
        if not any(isinstance(operand, DataInt) for operand in operands):
            result = _on_ints(name, *(x.dim if isinstance(x, SymbolicInt) else int(x) for x in operands))
            if result is not None:
                return result
        if any(isinstance(operand, DataInt) or is_run_time(operand) for operand in operands):
            return (
                _power(left, right) if name == "pow" else python_number(call(_UFUNCS[name], *operands).node)
            )
    elif all(isinstance(operand, int | float) for operand in operands):
        if name in _FLOAT_ARITHMETIC:
            return SymbolicFloat(call(_UFUNCS[name], left, right, dtype=FLOAT64).node)
        if name in operators.COMPARISONS and (_floats_are_exact(operands) or any(map(is_run_time, operands))):
            return python_number(call(_UFUNCS[name], *(call(np.float64, x) for x in operands)).node)
    elif all(isinstance(operand, int | float | complex) for operand in operands):
        if name not in _COMPLEX_OPERATORS:
            return NotImplemented
        return python_number(call(_UFUNCS[name], *(call(np.complex128, x) for x in operands)).node)
    return getattr(operator, f"__{name}__")(concrete_number(left), concrete_number(right))


def _floats_are_exact(operands: tuple[Any, Any]) -> bool:
    """Python compares an int with a float by value, which float64 does only up to 2**53."""
    return all(type(operand) is not int or abs(operand) <= 2**53 for operand in operands)


def _as_int(value: Any) -> Any:
    if isinstance(value, SymbolicBool):
        return DataInt(current().builder.cast(value.truth.node, INT64))
    return int(value) if type(value) is bool else value


def _power(base: Any, exponent: Any) -> SymbolicNumber:
    """Python's result is an int or a float, by the sign of the exponent."""
    is_negative = exponent < 0
    if is_negative is True:
        return SymbolicFloat(call(np.power, base, exponent, dtype=FLOAT64).node)
    if is_negative is not False:
        message = explain("an int is raised to a negative power", "Make the base a float, as in `2.0 ** k`.")
        current().builder.fail_if(number_node(is_negative), ValueError, message)
    return DataInt(call(np.power, base, exponent).node)


def _on_ints(name: str, left: Dim, right: Dim) -> int | SymbolicNumber | None:
    """None where the result cannot safely stay symbolic."""
    shapes = current().shapes
    if name in operators.COMPARISONS:
        difference = normalise(left - right)
        if not fits_int64(shapes, difference):
            return None
        comparison = as_relation(name, left, right)
        if shapes.example(difference) is not None:
            known = len(shapes.conditions)
            verdict = shapes.decide(*comparison)
            if len(shapes.conditions) > known:
                count_branch(on_sizes=True)
            return verdict
        if not shapes.is_affine(difference):
            return None
        return python_bool(Truth(None, comparison_test(*comparison), opposite_test(*comparison)))
    if name in ("add", "sub", "mul"):
        result = getattr(operator, name)(left, right)
    elif name in ("floordiv", "mod") and _is_divisor(right):
        quotient = floor_divide(left, right)
        result = quotient if name == "floordiv" else left - right * quotient
    elif name == "pow" and isinstance(right, int) and 0 <= right <= _MAX_SYMBOLIC_POWER:
        result = element_count([left] * right)
    else:
        return None
    return python_int(result) if fits_int64(shapes, normalise(result)) else None


def _is_divisor(dim: Dim) -> bool:
    """Index arithmetic divides by positive numbers only, so no negative factor may cancel out."""
    shapes = current().shapes
    value = Index.of(dim)
    plain = value.atom is not None or value.variables <= shapes.sizes
    if not plain or not fits_int64(shapes, dim):
        return False
    return shapes.ensure(dim - 1) if shapes.is_scoped(dim) else shapes.presume(dim, ">=", 1)


def _define_operators() -> None:
    for name in _UFUNCS:
        setattr(SymbolicNumber, f"__{name}__", lambda a, b, name=name: _binary(name, a, b))
        if name not in operators.COMPARISONS:
            setattr(SymbolicNumber, f"__r{name}__", lambda b, a, name=name: _binary(name, a, b))
    for name, method in (("divmod", lambda a, b: (a // b, a % b)), ("rdivmod", lambda b, a: (a // b, a % b))):
        setattr(SymbolicNumber, f"__{name}__", method)


_define_operators()
