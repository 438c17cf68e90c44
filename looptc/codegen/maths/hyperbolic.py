"""The hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from looptc.codegen.llvm.builder import Value
from looptc.codegen.maths.coefficients import EXPM1, LN2, TANH
from looptc.codegen.maths.exponential import LOG2_E, keep_if_tiny, reduce_by_ln2
from looptc.codegen.maths.floats import (
    NAN,
    at_most,
    bits_of,
    exponent_bias,
    flip_sign,
    fraction_bits,
    from_bits,
    horner,
    magnitude,
    nearest_whole,
    polynomial,
    power_of_two,
    with_sign,
)
from looptc.codegen.maths.logarithm import log1p


def tanh(x: Value) -> Value:
    """With `|x| = r - n log(2) / 2` and `d = r / tanh(r) - r`, `exp(2 r)` is `(d + 2 r) / d`.

    That quotient merges with tanh's own, and `d` needs half the terms that an exponential does.
    """
    size = at_most(magnitude(x), (fraction_bits(x) + 5) * math.log(2) / 2)
    n, exponent = nearest_whole(size, -2 * LOG2_E, exponent_bias(x) - 1)
    # One piece of log(2) is enough, because tanh flattens faster than the error grows.
    r = n.multiply_add(float(LN2 / 2), size)
    square = r * r
    d = square.multiply_add(polynomial(square, TANH), -r) + 1
    half_scale = power_of_two(exponent)
    return flip_sign(
        (0.5 - half_scale).multiply_add(d, r) / (0.5 + half_scale).multiply_add(d, r), bits_of(x)
    )


def sinh(x: Value) -> Value:
    up, down, sinh_r, cosh_r_less_one = _addition_terms(x)
    half = (up - down) + (up + down).multiply_add(sinh_r, (up - down) * cosh_r_less_one)
    return keep_if_tiny(x, flip_sign(half + half, bits_of(x)))


def cosh(x: Value) -> Value:
    up, down, sinh_r, cosh_r_less_one = _addition_terms(x)
    half = (up + down) + (up - down).multiply_add(sinh_r, (up + down) * cosh_r_less_one)
    return half + half


def _addition_terms(x: Value) -> tuple[Value, Value, Value, Value]:
    """`2^n / 4`, `2^-n / 4`, `sinh(r)` and `cosh(r) - 1`, where `|x| = n log(2) + r`.

    The quarters stay finite for as long as the results do.
    """
    size = at_most(magnitude(x), (exponent_bias(x) + 2.25) * math.log(2))
    r, exponent = reduce_by_ln2(size, exponent_bias(x) - 2)
    up = power_of_two(exponent)
    quarter = bits_of(x.like(0.25))
    down = from_bits(quarter + quarter - bits_of(at_most(up, _huge(x))))
    square, terms = r * r, EXPM1[x.type.bits]
    sinh_r = (r * square).multiply_add(horner(square, terms[1::2]), r)
    return up, down, sinh_r, square * horner(square, terms[::2])


def arcsinh(x: Value) -> Value:
    size = magnitude(x)
    excess = size + size * size / (1 + size.multiply_add(size, 1).intrinsic("sqrt"))
    return with_sign(_log1p_or_log_of_double(excess, size), x)


def arccosh(x: Value) -> Value:
    t = x - 1
    excess = t + t.multiply_add(t, t + t).intrinsic("sqrt")
    return (x < 1).select(NAN, _log1p_or_log_of_double(excess, x))


def arctanh(x: Value) -> Value:
    size = magnitude(x)
    return with_sign(0.5 * log1p((size + size) / (1 - size)), x)


def _log1p_or_log_of_double(excess: Value, x: Value) -> Value:
    """`log1p(excess)`. For a huge `x` that is `log(2 x)`, and `excess` may have overflowed."""
    huge = x > _huge(x)
    return log1p(huge.select(x, excess)) + huge.select(x.like(float(LN2)), 0)


def _huge(x: Value) -> float:
    """Beside this, 1 is lost in rounding."""
    return 2.0 ** (fraction_bits(x) + 2)
