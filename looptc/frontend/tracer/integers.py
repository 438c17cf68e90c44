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
from looptc.graph.dtypes import BOOL, FLOAT64, INT64, UINT64
from looptc.graph.nodes import Node, Variable
from looptc.graph.statements import Branch

_INT64 = range(-(2**63), 2**63)
# Their results' low 64 bits depend only on their operands' low 64 bits.
_MODULAR = ("add", "sub", "mul", "and", "or", "xor", "lshift", "pow")
_HALF_BITS = 32
# `% m` redoes at most this many operations in a way that cannot overflow.
_MOST_TERMS = 8


class _Word:
    """An int64 or a float64 node, with the machine's own arithmetic."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def apply(self, name: str, *others: _Word | float, is_test: bool = False) -> _Word:
        builder, dtype = current().builder, self.node.dtype
        operands = [x.node if isinstance(x, _Word) else builder.literal(dtype.type(x)) for x in others]
        return _Word(builder.elementwise(name, [self.node, *operands], BOOL if is_test else dtype))

    def test(self, name: str, other: _Word | float) -> _Word:
        return self.apply(name, other, is_test=True)

    def cast(self, dtype: np.dtype[Any]) -> _Word:
        return _Word(current().builder.cast(self.node, dtype))

    def select(self, if_true: _Word, if_false: _Word) -> _Word:
        return _Word(current().builder.elementwise("where", [self.node, if_true.node, if_false.node], INT64))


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
    result = a.apply(ARITHMETIC[name].__name__, b)
    if mask is not None:
        return DataInt(result.node, Magnitude.of(mask))
    magnitude = _magnitude(name, left, right)
    flags = [x.differs for x, lazily in zip((left, right), is_lazy, strict=True) if lazily and _is_unsure(x)]
    if not magnitude.fits():
        magnitude, own = ANY, _overflows(name, a, b, result, right)
        flags += [own.node] if own else []
    if not flags:
        return DataInt(result.node, magnitude)
    differs = _Word(flags[0])
    for flag in flags[1:]:
        differs = differs.apply("bitwise_or", _Word(flag))
    return DataInt(result.node, ANY, differs.node, (name, left, right) if name in _MODULAR[:3] else None)


def _is_unsure(value: Any) -> bool:
    return isinstance(value, DataInt) and value.differs is not None


def _word(value: Any, is_lazy: bool = False) -> _Word:
    if not isinstance(value, SymbolicNumber):
        return _Word(current().builder.literal(np.int64(value)))
    return _Word(value.wrapped if is_lazy and isinstance(value, DataInt) else number_node(value))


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


def _overflows(name: str, a: _Word, b: _Word, result: _Word, right: Any) -> _Word | None:
    if name in ("add", "sub") and type(right) is int and right:
        step = right if name == "add" else -right
        return a.test("greater", _INT64[-1] - step) if step > 0 else a.test("less", _INT64[0] - step)
    if name in ("add", "sub"):
        other = b.apply("bitwise_xor", result if name == "add" else a)
        return a.apply("bitwise_xor", result).apply("bitwise_and", other).test("less", 0)
    if name == "mul" and type(right) is int and right > 1:
        limit = _INT64[-1] // right
        return a.apply("add", limit).cast(UINT64).test("greater", 2 * limit)
    if name == "lshift":
        return result.apply("right_shift", b).test("not_equal", a)
    if name == "floordiv" and (type(right) is not int or right == -1):
        return a.test("equal", _INT64[0]).apply("bitwise_and", b.test("equal", -1))
    if name not in ("mul", "pow"):
        return None
    # A wrapped result is a multiple of 2**64 away from the true one, which a float is far nearer to.
    estimate = a.cast(FLOAT64).apply(ARITHMETIC[name].__name__, b.cast(FLOAT64))
    return estimate.apply("subtract", result.cast(FLOAT64)).apply("absolute").test("greater", 2.0**62)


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
    builder.assign([(builder.target(variable), _Word(value.wrapped).apply("remainder", m).node)])
    differs = value.differs
    with builder.nested() as side:
        size = m.apply("absolute")
        residue = _residue(value, size)
        is_negative = m.test("less", 0).apply("bitwise_and", residue.test("not_equal", 0))
        builder.assign(
            [(builder.target(variable), is_negative.select(residue.apply("add", m), residue).node)]
        )
    builder.attach(lambda: (Branch(differs, side.statements(), ()),), side)
    return DataInt(builder.read(variable), magnitude_of(modulus))


def _leaves(value: Any) -> list[Any]:
    return [x for part in value.terms[1:] for x in _leaves(part)] if _term_count(value) else [value]


def _residue(value: Any, m: _Word) -> _Word:
    """In `[0, m)`."""
    if not _term_count(value):
        return _word(value).apply("remainder", m)
    name, left, right = value.terms
    a, b = _residue(left, m), _residue(right, m)
    if name == "sub":
        return _raised(a.apply("subtract", b), m)
    if name == "mul":
        high = _short_product(a, b.apply("right_shift", _HALF_BITS), m)
        low = _short_product(a, b.apply("bitwise_and", (1 << _HALF_BITS) - 1), m)
        a, b = _short_product(high, _word(1 << _HALF_BITS), m), low
    return _raised(a.apply("subtract", m.apply("subtract", b)), m)


def _short_product(a: _Word, short: _Word, m: _Word) -> _Word:
    """The quotient is below 2**33, so a float finds the nearest, and what is left over fits in 64 bits."""
    quotient = a.cast(FLOAT64).apply("multiply", short.cast(FLOAT64)).apply("divide", m.cast(FLOAT64))
    return _raised(
        a.apply("multiply", short).apply("subtract", quotient.apply("rint").cast(INT64).apply("multiply", m)),
        m,
    )


def _raised(value: _Word, m: _Word) -> _Word:
    return value.test("less", 0).select(value.apply("add", m), value)
