"""Logarithms: `log(x) = k log(2) + log(m)`, where `x = 2^k m` and `m` is within a factor sqrt(2) of 1."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from looptc.codegen.llvm.builder import Value
from looptc.codegen.maths.coefficients import LN2, LOG, LOG1P, LOG10_2, LOG_EXTENDED
from looptc.codegen.maths.exponential import LOG2_E, exp, exp2
from looptc.codegen.maths.floats import (
    INF,
    NAN,
    at_least,
    bits_of,
    exact_product,
    exact_sum,
    exponent_bias,
    exponent_pieces,
    fraction_bits,
    from_bits,
    is_finite,
    magnitude,
    pieces,
    polynomial,
    with_sign,
)


def log(x: Value) -> Value:
    k, m = decompose(x)
    f = m - 1
    # In float32 a plain polynomial is short enough to beat the division.
    near_one = (f * f).multiply_add(polynomial(f, LOG1P), f) if x.type.bits == 32 else log_near_one(f)
    return k.multiply_add(float(LN2), near_one)


def log2(x: Value) -> Value:
    k, m = decompose(x)
    return log_near_one(m - 1).multiply_add(LOG2_E, k)


def log10(x: Value) -> Value:
    # The two pieces make the logarithm of a power of ten a whole number.
    k, m = decompose(x)
    high, low = exponent_pieces(LOG10_2, x)
    return k.multiply_add(high, log_near_one(m - 1).multiply_add(float(LOG10_2 / LN2), k * low))


def log1p(x: Value) -> Value:
    rounded = x + 1
    k, m = decompose(rounded)
    lost = is_finite(k).select((x - (rounded - 1)) / rounded, 0)
    return with_sign(k.multiply_add(float(LN2), log_near_one(m - 1) + lost), x)


def logaddexp(x: Value, y: Value) -> Value:
    return at_least(x, y) + log1p(exp(_gap(x, y)))


def logaddexp2(x: Value, y: Value) -> Value:
    return log1p(exp2(_gap(x, y))).multiply_add(LOG2_E, at_least(x, y))


def _gap(x: Value, y: Value) -> Value:
    """`-|x - y|`, which is 0 for equal infinities too."""
    return x.eq(y).select(0, -magnitude(x - y))


def log_near_one(f: Value, coefficients: Mapping[int, Sequence[float]] = LOG) -> Value:
    """`log(1 + f)` as a series in `s = f / (2 + f)`. Writing `2 s` as `f - s f` damps the rounding of `s`."""
    s = f / (f + 2)
    square = s * s
    return s.multiply_add(square.multiply_add(polynomial(square, coefficients), -f), f)


def extended_log(k: Value, m: Value) -> tuple[Value, Value]:
    """`log(2^k m)` to about 64 bits, as the sum of two float64s."""
    f = m - 1
    divisor, divisor_low = exact_sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    back, back_low = exact_product(s, divisor)
    s_low = ((f - back) - s.multiply_add(divisor_low, back_low)) * inverse

    # The series is 2 s + 2/3 s^3 + ..., and only those two terms need more than one float.
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    two_thirds, two_thirds_low = pieces(Fraction(2, 3), 53, 2)
    cubic, cubic_low = exact_product(cube, two_thirds)
    low = square_low.multiply_add(s, cube_low).multiply_add(two_thirds, cubic_low)
    slope = square.multiply_add(square, square).multiply_add(2, 2)
    low = s_low.multiply_add(slope, low)
    low = cube.multiply_add(square.multiply_add(polynomial(square, LOG_EXTENDED), two_thirds_low), low)

    ln2_high, ln2_low = exponent_pieces(LN2, m)
    high, first_error = exact_sum(k * ln2_high, s + s)
    high, second_error = exact_sum(high, cubic)
    return exact_sum(high, k.multiply_add(ln2_low, low + (first_error + second_error)))


def decompose(x: Value) -> tuple[Value, Value]:
    """The floats `k` and `m`. Unless `x` is positive and finite, `k` is its logarithm and `m` is junk."""
    function = x.function
    k, m = (function.variable(x.type, part) for part in _decompose_normal(x))
    smallest = 2.0 ** (1 - exponent_bias(x))
    lowest, end = bits_of(x.like(smallest)), bits_of(x.like(INF))
    with function.if_((bits_of(x) - lowest).compare("uge", end - lowest).any(), rare=True):
        subnormal = x < smallest
        exponent, significand = _decompose_normal(subnormal.select(x * 2.0 ** fraction_bits(x), x))
        exponent = (x < INF).select(subnormal.select(exponent - fraction_bits(x), exponent), x)
        k.set(x.eq(0).select(-INF, (x < 0).select(NAN, exponent)))
        m.set(significand)
    return k.get(), m.get()


def _decompose_normal(x: Value) -> tuple[Value, Value]:
    places = fraction_bits(x)
    lowest = bits_of(x.like(math.sqrt(0.5)))
    offset = bits_of(x) - lowest
    m = from_bits((offset & ((1 << places) - 1)) + lowest)
    if x.type.bits == 32:
        return (offset >> places).convert("sitofp", x.type), m
    # AVX2 can neither shift 64-bit lanes arithmetically nor convert them. Instead, the exponent becomes
    # the low bits of a large float; flipping its top bit adds 2048 and so makes it positive.
    large = 2.0**places + 2048
    return from_bits(offset.binary("lshr", places) ^ bits_of(x.like(large))) - large, m
