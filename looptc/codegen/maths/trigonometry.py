"""Sine, cosine and tangent: take away a multiple of pi or pi / 2, and use a polynomial on the rest."""

from __future__ import annotations

from fractions import Fraction

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F64
from looptc.codegen.maths.coefficients import PI, SIN, TAN
from looptc.codegen.maths.floats import (
    at_least,
    bits_of,
    clamp,
    fraction_bits,
    from_bits,
    magnitude,
    nearest_whole,
    pieces,
    polynomial,
)
from looptc.codegen.maths.huge_angles import nearest_multiple, turns_of
from looptc.codegen.maths.slow_path import patch_lanes


def sin(x: Value) -> Value:
    n, parity = nearest_whole(x, float(1 / PI))
    r = _negate_if_odd(_subtract_multiple(x, n, PI), parity)
    return _sine_near_zero(patch_lanes(r, _is_huge(x), _fold_for_sine, x))


def cos(x: Value) -> Value:
    """`cos((n + 1/2) pi + r)` is `sin(-r)` for an even `n`."""
    size = magnitude(x)
    # Floats are whole from `shift` upwards, so this rounds `size / pi - 1/2`.
    shift = 2.0 ** fraction_bits(x)
    shifted = at_least(size.multiply_add(float(1 / PI), shift - 0.5), shift)
    r = _negate_if_odd(_subtract_multiple(-size, (shift - 0.5) - shifted, PI), bits_of(shifted))
    return _sine_near_zero(patch_lanes(r, _is_huge(x), _fold_for_cosine, x))


def tan(x: Value) -> Value:
    n, parity = nearest_whole(x, float(2 / PI))
    result = _tangent(_subtract_multiple(x, n, PI / 2), parity)
    return patch_lanes(result, _is_huge(x), _huge_tangent, x)


def _is_huge(x: Value) -> Value:
    """Whether `_subtract_multiple` has too few bits of pi for the closest multiples of this size."""
    return magnitude(x) > (2.0**40 if x.type.bits == 64 and x.function.module.has_fma else 2.0**19)


def _subtract_multiple(x: Value, n: Value, period: Fraction) -> Value:
    """`x - n * period`. The pieces are all positive, so a zero keeps its sign."""
    if x.function.module.has_fma:
        for piece in pieces(period, fraction_bits(x) + 1, 3):
            x = n.multiply_add(-piece, x)
        return x
    # Without FMA, the products are exact only if the pieces are short.
    rest, wide_n = x.convert("fpext", F64), n.convert("fpext", F64)
    for piece in pieces(period, 33, 2 if x.type.bits == 32 else 4):
        rest -= wide_n * piece
    return rest.convert("fptrunc", x.type)


def _negate_if_odd(x: Value, parity: Value) -> Value:
    return from_bits(bits_of(x) ^ (parity << (x.type.bits - 1)))


def _sine_near_zero(r: Value) -> Value:
    """For `|r| <= pi / 2`."""
    square = r * r
    # Adding 0 turns a product of -0 into +0, which leaves a zero `r` its sign.
    sine = r.multiply_add(square.multiply_add(polynomial(square, SIN), 0), r)
    # Rounding can pass 1, which would make the caller's `sqrt(1 - sine**2)` or `arccos` NaN.
    return clamp(sine, 1)


def _tangent(r: Value, parity: Value) -> Value:
    """`tan(r + parity * pi / 2)`, for `|r| <= pi / 4`."""
    square = r * r
    r_over_tan = square.multiply_add(polynomial(square, TAN), 1)
    odd = (parity << (r.type.bits - 1)) < 0
    return odd.select(-r_over_tan, r) / odd.select(r, r_over_tan)


def _fold_for_sine(x: Value) -> Value:
    """The angle near 0 with the same sine."""
    return _negate_if_odd(*nearest_multiple(x, turns_of(x), halvings=1))


def _fold_for_cosine(x: Value) -> Value:
    """The angle near 0 whose sine is the cosine of `x`."""
    return _negate_if_odd(*nearest_multiple(x, turns_of(x) + (1 << 126), halvings=1))


def _huge_tangent(x: Value) -> Value:
    return _tangent(*nearest_multiple(x, turns_of(x), halvings=2))
