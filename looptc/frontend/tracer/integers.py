"""Python's exact arithmetic on ints that are data: proved in range, widened, or checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import NeedsPython, TraceError, explain
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.magnitudes import ANY, Magnitude
from looptc.frontend.tracer.operators import ARITHMETIC
from looptc.frontend.tracer.scalars import (
    OUTGROWN,
    DataInt,
    SymbolicBool,
    SymbolicNumber,
    magnitude_of,
    number_node,
)
from looptc.graph.dtypes import FLOAT64, INT64, UINT64
from looptc.graph.nodes import Node, Variable

_INT64 = range(-(2**63), 2**63)
# Their results' low 64 bits depend only on their operands' low 64 bits.
_MODULAR = ("add", "sub", "mul", "and", "or", "xor", "lshift", "pow")
_HALF_BITS = 32
# `% m` redoes at most this many operations in a way that cannot overflow.
_MOST_TERMS = 8


def _apply(name: str, *operands: Node | float) -> Node:
    """The machine's own arithmetic."""
    return current().builder.apply(name, *operands)


def _floats(*words: Node) -> list[Node]:
    return [current().builder.cast(word, FLOAT64) for word in words]


def fail_if(condition: Any, error: type[Exception], cause: str) -> None:
    """For the result of a comparison of Python's numbers."""
    builder = current().builder
    if isinstance(condition, SymbolicBool):
        builder.fail_if(number_node(condition), error, explain(cause))
    elif condition:
        raise builder.fail(error, explain(cause))


def exact(name: str, left: Any, right: Any) -> DataInt:
    """The divisor is not zero, or the call has already failed."""
    if any(type(x) is int and x not in _INT64 for x in (left, right)):
        raise TraceError(explain(OUTGROWN, "Use NumPy's `uint64`, which wraps."))
    if name == "mul" and type(left) is int:
        left, right = right, left
    if name in ("lshift", "rshift"):
        fail_if(right < 0, ValueError, "negative shift count")
    if name == "pow":
        fail_if(right < 0, NeedsPython, "an int is raised to a negative power, which gives a float")
    if name == "mod" and type(right) is int and right > 0 and right.bit_count() == 1:
        name, right = "and", right - 1
    if name == "mod" and 0 < _term_count(left) <= _MOST_TERMS:
        return _exact_remainder(left, right)
    mask = next((x for x in (left, right) if name == "and" and type(x) is int and x >= 0), None)
    is_lazy = name in _MODULAR, name in _MODULAR[:-2]
    a, b = (_word(x, lazily) for x, lazily in zip((left, right), is_lazy, strict=True))
    result = _apply(ARITHMETIC[name].__name__, a, b)
    if mask is not None:
        return DataInt(result, Magnitude.of(mask))
    magnitude = _magnitude(name, left, right)
    flags = [x.differs for x, lazily in zip((left, right), is_lazy, strict=True) if lazily and _is_unsure(x)]
    if not magnitude.fits():
        magnitude, own = ANY, _overflows(name, a, b, result, right)
        flags += [own] if own else []
    if not flags:
        return DataInt(result, magnitude)
    differs = current().builder.fold("bitwise_or", flags)
    return DataInt(result, ANY, differs, (name, left, right) if name in _MODULAR[:3] else None)


def _is_unsure(value: Any) -> bool:
    return isinstance(value, DataInt) and value.differs is not None


def _word(value: Any, is_lazy: bool = False) -> Node:
    if not isinstance(value, SymbolicNumber):
        return current().builder.literal(np.int64(value))
    return value.wrapped if is_lazy and isinstance(value, DataInt) else number_node(value)


def _magnitude(name: str, left: Any, right: Any) -> Magnitude:
    a, b, constant = magnitude_of(left), magnitude_of(right), right if type(right) is int else None
    if name in ("add", "sub"):
        return a + b
    if name == "mul":
        return a * b
    if name == "mod":
        return b
    if name in ("floordiv", "rshift"):
        return a // (abs(constant or 1) if name == "floordiv" else 1 << min(constant or 0, 63))
    if name in ("and", "or", "xor"):
        return (a | b) * Magnitude.of(2)
    if name == "pow" and type(left) is int and abs(left) <= 1:
        return Magnitude.of(1)
    if constant is None or constant > 63:
        return ANY + ANY
    if name == "lshift":
        return a * Magnitude.of(1 << constant)
    power = Magnitude.of(1)
    for _ in range(constant if constant <= 4 or a.rest.constant is not None else 0):
        power *= a
    return power if constant <= 4 or a.rest.constant is not None else ANY + ANY


def _overflows(name: str, a: Node, b: Node, result: Node, right: Any) -> Node | None:
    if name in ("add", "sub") and type(right) is int and right:
        step = right if name == "add" else -right
        return _apply("greater", a, _INT64[-1] - step) if step > 0 else _apply("less", a, _INT64[0] - step)
    if name in ("add", "sub"):
        other = _apply("bitwise_xor", b, result if name == "add" else a)
        return _apply("less", _apply("bitwise_and", _apply("bitwise_xor", a, result), other), 0)
    if name == "mul" and type(right) is int and right > 1:
        limit = _INT64[-1] // right
        return _apply("greater", current().builder.cast(_apply("add", a, limit), UINT64), 2 * limit)
    if name == "lshift":
        return _apply("not_equal", _apply("right_shift", result, b), a)
    if name == "floordiv" and (type(right) is not int or right == -1):
        return _apply("bitwise_and", _apply("equal", a, _INT64[0]), _apply("equal", b, -1))
    if name not in ("mul", "pow"):
        return None
    # A wrapped result is a multiple of 2**64 away from the true one, which a float is far nearer to.
    estimate = _apply(ARITHMETIC[name].__name__, *_floats(a, b))
    return _apply("greater", _apply("absolute", _apply("subtract", estimate, *_floats(result))), 2.0**62)


def _term_count(value: Any) -> int:
    if not (isinstance(value, DataInt) and value.terms):
        return 0
    _, left, right = value.terms
    return 1 + (count := _term_count(left)) + (count if left is right else _term_count(right))


def _exact_remainder(value: DataInt, modulus: Any) -> DataInt:
    """`a * b % m`, whose product may need 128 bits. The long way is taken only if it does."""
    builder, m = current().builder, _word(modulus)
    assert value.differs is not None
    for leaf in _leaves(value):
        _word(leaf)
    variable = Variable("remainder", INT64, ())
    builder.store(variable, _apply("remainder", value.wrapped, m))
    with builder.only_if(value.differs):
        residue = _residue(value, _apply("absolute", m))
        is_negative = _apply("bitwise_and", _apply("less", m, 0), _apply("not_equal", residue, 0))
        builder.store(variable, _apply("where", is_negative, _apply("add", residue, m), residue))
    return DataInt(builder.read(variable), magnitude_of(modulus))


def _leaves(value: Any) -> list[Any]:
    return [x for part in value.terms[1:] for x in _leaves(part)] if _term_count(value) else [value]


def _residue(value: Any, m: Node) -> Node:
    """In `[0, m)`."""
    if not _term_count(value):
        return _apply("remainder", _word(value), m)
    name, left, right = value.terms
    a, b = _residue(left, m), _residue(right, m)
    if name == "sub":
        return _raised(_apply("subtract", a, b), m)
    if name == "mul":
        high = _short_product(a, _apply("right_shift", b, _HALF_BITS), m)
        low = _short_product(a, _apply("bitwise_and", b, (1 << _HALF_BITS) - 1), m)
        a, b = _short_product(high, _word(1 << _HALF_BITS), m), low
    return _raised(_apply("subtract", a, _apply("subtract", m, b)), m)


def _short_product(a: Node, short: Node, m: Node) -> Node:
    """The quotient is below 2**33, so a float finds the nearest, and what is left over fits in 64 bits."""
    quotient = _apply("divide", _apply("multiply", *_floats(a, short)), *_floats(m))
    nearest = current().builder.cast(_apply("rint", quotient), INT64)
    return _raised(_apply("subtract", _apply("multiply", a, short), _apply("multiply", nearest, m)), m)


def _raised(value: Node, m: Node) -> Node:
    return _apply("where", _apply("less", value, 0), _apply("add", value, m), value)
