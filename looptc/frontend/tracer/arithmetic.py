"""Python's operators on its own numbers, with the errors that it raises. Importing this defines them."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from looptc.errors import IntOverflow, NeedsPython, TraceError, explain
from looptc.frontend.tracer import operators
from looptc.frontend.tracer.array import beside_complex
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import exact, fail_if
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.overflow import fits_int64
from looptc.frontend.tracer.recursion import count_branch
from looptc.frontend.tracer.scalars import (
    OUTGROWN,
    DataInt,
    SymbolicBool,
    SymbolicFloat,
    SymbolicInt,
    SymbolicNumber,
    as_int,
    concrete_number,
    is_run_time,
    magnitude_of,
    python_bool,
    python_int,
    python_number,
    require_exact,
)
from looptc.frontend.tracer.traced import call
from looptc.frontend.tracer.truth import Truth
from looptc.graph.dtypes import FLOAT64
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim, element_count, floor_divide, normalise
from looptc.symbolic.index import Index
from looptc.symbolic.scoped import as_relation

# A higher power of a symbol overflows for all but the smallest values.
_MAX_SYMBOLIC_POWER = 4
# For each operator, the ufunc that computes it on arrays.
UFUNCS: dict[str, Any] = {**operators.ARITHMETIC, **operators.COMPARISONS, "pow": operator.pow}
DIVISIONS = ("truediv", "floordiv", "mod")
_FLOAT_ARITHMETIC = {"add", "sub", "mul", "pow", *DIVISIONS}
_COMPLEX_OPERATORS = {"add", "sub", "mul", "truediv", "pow", "eq", "ne"}


def error_text(function: Callable[..., Any], *samples: Any) -> str:
    """What this release of Python says of the samples."""
    try:
        function(*samples)
    except (ArithmeticError, ValueError) as error:
        return str(error)
    raise AssertionError(f"{function} accepts {samples}")


def division_text(name: str, left: type, right: type) -> str:
    return error_text(getattr(operator, name), left(1), right(0))


def fail_where(condition: Any, error: type[Exception], cause: str) -> None:
    """For the result of one of NumPy's tests."""
    current().builder.fail_if(condition.node, error, explain(cause))


def check_overflow(result: Any, *operands: Any, error: type[Exception], cause: str) -> None:
    """Python raises where finite floats give a result that is not."""
    overflows = ~call(np.isfinite, result)
    for operand in operands:
        overflows = (
            overflows & call(np.isfinite, operand) if isinstance(operand, SymbolicNumber) else overflows
        )
    if all(isinstance(operand, SymbolicNumber) or np.isfinite(operand) for operand in operands):
        fail_where(overflows, error, cause)


def binary(name: str, left: Any, right: Any, checks: bool = True) -> Any:
    """Without `checks`, what would be an error gives some value."""
    if left.__class__ is complex:
        right = beside_complex(right)
    operands = (left, right)
    if any(hasattr(type(operand), "alternative") for operand in operands):
        return NotImplemented
    if any(isinstance(operand, np.ndarray | np.generic) for operand in operands):
        return call(UFUNCS[name], left, right)
    if not all(isinstance(operand, numbers.Number) for operand in operands):
        return NotImplemented
    if name in ("and", "or") and all(isinstance(operand, bool) for operand in operands):
        first, second = (x.truth if isinstance(x, SymbolicBool) else Truth.of(x) for x in operands)
        return python_bool(first & second if name == "and" else first | second)
    if name == "xor" and all(isinstance(operand, bool) for operand in operands):
        return python_number(call(np.not_equal, left, right).node)
    operands = left, right = as_int(left), as_int(right)
    is_complex = any(isinstance(operand, complex) for operand in operands)
    if not all(isinstance(operand, int | float | complex) for operand in operands):
        return getattr(operator, f"__{name}__")(concrete_number(left), concrete_number(right))
    is_positive = (
        name in DIVISIONS and isinstance(right, SymbolicInt) and current().shapes.proves(right.dim - 1)
    )
    if name in DIVISIONS and checks and (name == "truediv" or not is_complex) and not is_positive:
        is_zero, are_ints = right == 0, _are_ints(left, right)
        if are_ints is not None and is_zero is not False:
            fail_if(is_zero & python_number(are_ints), ZeroDivisionError, division_text(name, int, int))
            is_zero = is_zero & python_number(call(np.logical_not, python_number(are_ints)).node)
        fail_if(is_zero, ZeroDivisionError, division_text(name, left.__class__, right.__class__))
    if all(isinstance(operand, int) for operand in operands) and name != "truediv":
        return _of_ints(name, left, right)
    if name not in (_COMPLEX_OPERATORS if is_complex else {*_FLOAT_ARITHMETIC, *operators.COMPARISONS}):
        return NotImplemented
    if is_complex and name == "truediv":
        result = _complex_quotient(*(as_array(call(np.complex128, x)) for x in operands))
    elif is_complex:
        result = python_number(call(UFUNCS[name], *(call(np.complex128, x) for x in operands)).node)
    elif name == "truediv" and all(isinstance(x, int) for x in operands) and _needs_long_division(*operands):
        wide = [as_array(x).node for x in operands]
        result = SymbolicFloat(current().builder.elementwise("divide_ints", wide, FLOAT64))
    elif name in _FLOAT_ARITHMETIC:
        ufunc = np.float_power if name == "pow" else UFUNCS[name]
        result = SymbolicFloat(call(ufunc, left, right, dtype=FLOAT64).node)
        if name != "truediv" and (name != "pow" or (type(right) is int and right >= 0)):
            result.is_narrower = _are_ints(left, right)
            result.may_be_rounded = result.is_narrower is not None
            for operand in operands if result.is_narrower and name in ("floordiv", "mod") else ():
                require_exact(as_array(call(np.float64, operand)).node, result.is_narrower)
    else:
        result = _compared(name, left, right)
    if name == "pow" and checks:
        _check_power(left, right, result)
    return result


def _complex_quotient(a: Any, b: Any) -> Any:
    """Smith's method as CPython has it, which divides where NumPy multiplies by a reciprocal."""
    is_flat = abs(b.real) >= abs(b.imag)

    def either(if_flat: Any, if_steep: Any) -> Any:
        return call(np.where, is_flat, if_flat, if_steep)

    larger, smaller = either(b.real, b.imag), either(b.imag, b.real)
    ratio = smaller / larger
    real = either(a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = either(a.imag - a.real * ratio, a.imag * ratio - a.real)
    size = larger + smaller * ratio
    return python_number(current().builder.from_parts((real / size).node, (imag / size).node))


def _are_ints(*operands: Any) -> Node | None:
    """Whether floats that are ints on some paths all are. None if that never holds, or if none is a float."""
    tags: list[Any] = [getattr(x, "is_narrower", None) for x in operands if not isinstance(x, int)]
    return None if not tags or None in tags else current().builder.fold("bitwise_and", tags)


def _check_power(base: Any, exponent: Any, result: Any) -> None:
    is_known = not isinstance(exponent, SymbolicNumber)
    if isinstance(result, complex):
        is_plain = type(exponent) is int and exponent >= 0
        cause = "complex exponentiation"
        return check_overflow(
            result, base, exponent, error=IntOverflow if is_plain else NeedsPython, cause=cause
        )
    if (is_negative := exponent < 0) is not False:
        is_pole = (base == 0) & is_negative & (isinstance(exponent, int) or exponent > -math.inf)
        fail_if(is_pole, ZeroDivisionError, error_text(operator.pow, 0.0, -1))
    if not (isinstance(exponent, int) or (is_known and exponent % 1 == 0)) and (base < 0) is not False:
        is_complex = call(np.less, base, 0) & call(np.not_equal, call(np.floor, exponent), exponent)
        fail_where(is_complex, NeedsPython, "a negative float is raised to a fraction, which gives a complex")
    if not (is_known and 0 <= exponent <= 1):
        check_overflow(result, base, exponent, error=IntOverflow, cause=error_text(operator.pow, 1e308, 2))
    return None


def _is_exact_as_float(number: Any) -> bool:
    if isinstance(number, SymbolicNumber):
        return not isinstance(number, int) or magnitude_of(number).is_exact_as_float()
    return not isinstance(number, int) or float(number) == number


def _needs_long_division(left: Any, right: Any) -> bool:
    """Python rounds only the quotient. To divide by a power of two rounds nothing more."""
    if (type(right) is int and right.bit_count() == 1) or all(map(_is_exact_as_float, (left, right))):
        return False
    if any(type(x) is int and x.bit_length() > 63 for x in (left, right)):
        raise TraceError(explain(OUTGROWN, "Divide by a float."))
    return True


def _compared(name: str, left: Any, right: Any) -> Any:
    """Python compares an int with a float by value. Rounding the int matters only if it makes them equal."""
    operands, ufunc = (left, right), UFUNCS[name]
    floats = [call(np.float64, x) for x in operands]
    is_small = any(not isinstance(x, SymbolicNumber) and abs(x) < 2**53 for x in operands)
    if is_small or all(map(_is_exact_as_float, operands)):
        return python_number(call(ufunc, *floats).node)
    side = int(isinstance(right, int))
    whole, rounded = operands[side], floats[side]
    if type(whole) is int:
        excess: Any = np.sign(float(whole - int(float(whole))))
    else:
        # Both parts are exact, and so is the first difference.
        low = call(np.bitwise_and, call(np.int64, whole), 2**32 - 1)
        excess = call(np.float64, call(np.int64, whole) - low) - rounded + low
    by_excess = call(ufunc, *((0.0, excess) if side else (excess, 0.0)))
    return python_number(call(np.where, floats[0] == floats[1], by_excess, call(ufunc, *floats)).node)


def _of_ints(name: str, left: Any, right: Any) -> Any:
    operands = left, right
    if not any(isinstance(operand, DataInt) for operand in operands):
        result = _on_indices(name, *(x.dim if isinstance(x, SymbolicInt) else int(x) for x in operands))
        if name == "mod" and isinstance(result, SymbolicInt):
            result.magnitude = magnitude_of(right)
        if result is not None:
            return result
    if not any(isinstance(operand, DataInt) or is_run_time(operand) for operand in operands):
        return getattr(operator, f"__{name}__")(concrete_number(left), concrete_number(right))
    if name in operators.COMPARISONS:
        return python_number(call(UFUNCS[name], left, right).node)
    if name == "pow" and (right < 0) is True:
        return binary(name, python_number(call(np.float64, left).node), right)
    number = exact(name, left, right)
    if name in ("add", "sub") and type(right) is int and (size := getattr(left, "as_size", None)):
        number.as_size = lambda: getattr(operator, name)(size(), right)
    return number


def _on_indices(name: str, left: Dim, right: Dim) -> int | SymbolicNumber | None:
    """None where the result cannot safely stay symbolic."""
    shapes = current().shapes
    if name in operators.COMPARISONS:
        difference = normalise(left - right)
        if not fits_int64(shapes, difference):
            return None
        if shapes.example(difference) is not None:
            known = len(shapes.conditions)
            verdict = shapes.decide(*as_relation(name, left, right))
            if len(shapes.conditions) > known:
                count_branch(on_sizes=True)
            return verdict
        if not shapes.is_affine(difference):
            return None
        return python_bool(Truth.compare(name, left, right))
    if name in ("add", "sub", "mul"):
        result = getattr(operator, name)(left, right)
    elif name in ("floordiv", "mod") and is_divisor(right):
        quotient = floor_divide(left, right)
        result = quotient if name == "floordiv" else left - right * quotient
    elif name == "pow" and isinstance(right, int) and 0 <= right <= _MAX_SYMBOLIC_POWER:
        result = element_count([left] * right)
    else:
        return None
    return python_int(result) if fits_int64(shapes, normalise(result)) else None


def is_divisor(dim: Dim) -> bool:
    """Index arithmetic divides by positive numbers only, so no negative factor may cancel out."""
    shapes = current().shapes
    value = Index.of(dim)
    plain = value.atom is not None or value.variables <= shapes.sizes
    if not plain or not fits_int64(shapes, dim):
        return False
    return shapes.ensure(dim - 1) if shapes.is_scoped(dim) else shapes.presume(dim, ">=", 1)


def define_operators(kind: type, operation: Callable[[str, Any, Any], Any]) -> None:
    for name in UFUNCS:
        setattr(kind, f"__{name}__", lambda a, b, name=name: operation(name, a, b))
        if name not in operators.COMPARISONS:
            setattr(kind, f"__r{name}__", lambda b, a, name=name: operation(name, a, b))
    for name, method in (("divmod", lambda a, b: (a // b, a % b)), ("rdivmod", lambda b, a: (a // b, a % b))):
        setattr(kind, f"__{name}__", method)


define_operators(SymbolicNumber, binary)
