"""Building blocks of the maths functions: a float's fields, polynomials and exact sums and products."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from looptc.codegen.llvm.builder import Operand, Value, unify

INF = float("inf")
NAN = float("nan")

# From this many terms, two independent chains repay the extra multiplication: Horner's one is too slow.
_LONG_POLYNOMIAL = 10
# These stay in one chain, because the even and the odd terms of an alternating series cancel.
_LEADING_TERMS = 3


def fraction_bits(x: Value) -> int:
    return 23 if x.type.bits == 32 else 52


def exponent_bias(x: Value) -> int:
    return 127 if x.type.bits == 32 else 1023


def bits_of(x: Value) -> Value:
    return x.bitcast(x.type.as_int())


def from_bits(bits: Value) -> Value:
    return bits.bitcast(bits.type.as_float())


def magnitude(x: Value) -> Value:
    return x.intrinsic("fabs")


def with_sign(x: Value, sign: Value) -> Value:
    return x.intrinsic("copysign", sign)


def sign_is_set(x: Value) -> Value:
    return bits_of(x) < 0


def is_finite(x: Value) -> Value:
    return magnitude(x) < INF


def flip_sign(x: Value, flips: Value) -> Value:
    """Negates `x` where the top bit of the integer `flips` is set."""
    return from_bits(bits_of(x) ^ (flips & (1 << (x.type.bits - 1))))


def at_most(x: Value, limit: Operand) -> Value:
    """A NaN in `x` stays. In this form it is one instruction on x86."""
    return (x > limit).select(limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    return (x < limit).select(limit, x)


def clamp(x: Value, limit: float) -> Value:
    return at_least(at_most(x, limit), -limit)


def rounding_shift(like: Value, bias: int) -> float:
    return 1.5 * 2.0 ** fraction_bits(like) + bias


def nearest_whole(x: Value, factor: float, bias: int = 0) -> tuple[Value, Value]:
    """The whole number `n` nearest `x * factor`, as a float and as an integer whose low bits are `n + bias`.

    Adding a large constant rounds the fraction away. That is cheaper than converting, and cannot be poison.
    """
    shift = rounding_shift(x, bias)
    shifted = x + shift if factor == 1 else x.multiply_add(factor, shift)
    return shifted - shift, bits_of(shifted)


def power_of_two(biased_exponent: Value) -> Value:
    """Only the low bits of the exponent count."""
    return from_bits(biased_exponent << fraction_bits(biased_exponent))


def polynomial(x: Value, coefficients: Mapping[int, Sequence[float]]) -> Value:
    terms = coefficients[x.type.bits]
    if len(terms) < _LONG_POLYNOMIAL:
        return horner(x, terms)
    leading, rest = terms[:_LEADING_TERMS], terms[_LEADING_TERMS:]
    return horner(x, [*leading, horner(x * x, rest[1::2]).multiply_add(x, horner(x * x, rest[::2]))])


def horner(x: Value, coefficients: Sequence[Operand]) -> Value:
    total = x.function.operand(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.multiply_add(x, coefficient)
    return total


def pieces(constant: Fraction, bits: int, count: int) -> list[float]:
    """Positive floats that add up to `constant`. All but the last have at most `bits` significant bits."""
    result = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(constant)[1] - bits)
        result.append(float(constant // unit * unit))
        constant %= unit
    return [*result, float(constant)]


def exponent_pieces(constant: Fraction, like: Value) -> list[float]:
    """Two pieces. The first times any exponent of `like`'s type is exact, even without FMA."""
    return pieces(constant, fraction_bits(like) - exponent_bias(like).bit_length() - 1, 2)


def exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum and its rounding error. `larger` may also be 0."""
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_product(x: Value, y: Operand) -> tuple[Value, Value]:
    """The rounded product and its rounding error, for operands far from overflow."""
    x, y = unify(x, y)
    product = x * y
    if x.function.module.has_fma:
        return product, x.multiply_add(y, -product)
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low


def _halves(x: Value) -> tuple[Value, Value]:
    """Veltkamp's split into two parts, short enough that their products are exact."""
    spread = x * (2.0 ** (fraction_bits(x) // 2 + 1) + 1)
    high = spread - (spread - x)
    return high, x - high
