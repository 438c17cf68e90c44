"""Exponentials: `exp(x) = 2^n exp(r)`, where `r = x - n log(2)` is small enough for a polynomial."""

from __future__ import annotations

import math

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.shuffles import by_registers
from looptc.codegen.llvm.types import F32, I32, Type
from looptc.codegen.maths.coefficients import EXP, EXP2, EXPM1, LN2
from looptc.codegen.maths.floats import (
    INF,
    at_least,
    at_most,
    bits_of,
    clamp,
    exponent_bias,
    exponent_pieces,
    fraction_bits,
    from_bits,
    magnitude,
    nearest_whole,
    pieces,
    polynomial,
    power_of_two,
    rounding_shift,
)

LOG2_E = float(1 / LN2)


def exp(x: Value) -> Value:
    if x.function.module.has_exp2 and x.type == F32:
        return _exp_in_hardware(x)
    r, exponent = reduce_by_ln2(clamp(x, _saturation(x) * math.log(2)), 2 * exponent_bias(x))
    return _scale(polynomial(r, EXP).multiply_add(r, 1), exponent)


def _exp_in_hardware(x: Value) -> Value:
    """`n` stops at the normal exponents. Past them the remainder grows, to overflow or underflow."""
    call, span = x.function.call, 2 * (exponent_bias(x) - 1)
    # Clamping to [0, 1] is free in a multiply-add.
    share = call("llvm.nvvm.saturate.f", F32, x.multiply_add(LOG2_E / span, 0.5), pure=True)
    shift = rounding_shift(x, 1)
    shifted = share.multiply_add(span, shift)
    high, low = pieces(1 / LN2, fraction_bits(x) + 1, 2)
    rest = x.multiply_add(low, x.multiply_add(high, (shift + span // 2) - shifted))
    return call("llvm.nvvm.ex2.approx.ftz.f32", F32, rest, pure=True) * power_of_two(bits_of(shifted))


def exp2(x: Value) -> Value:
    x = clamp(x, _saturation(x))
    n, exponent = nearest_whole(x, 1, 2 * exponent_bias(x))
    r = x - n
    return _scale(polynomial(r, EXP2).multiply_add(r, 1), exponent)


def expm1(x: Value) -> Value:
    # Working with halves lets n reach one past the largest exponent.
    lowest, highest = -(fraction_bits(x) + 4) * math.log(2), (exponent_bias(x) + 1.25) * math.log(2)
    r, exponent = reduce_by_ln2(at_least(at_most(x, highest), lowest), exponent_bias(x) - 1)
    half_scale = power_of_two(exponent)
    half = (r * r).multiply_add(polynomial(r, EXPM1), r).multiply_add(half_scale, half_scale - 0.5)
    return keep_if_tiny(x, half + half)


def exp_of_sum(high: Value, low: Value) -> Value:
    """`exp(high + low)` for a much smaller `low`, so accurately that a representable result is exact."""
    limit = _saturation(high) * math.log(2)
    low, high = (magnitude(high) < limit).select(low, 0), clamp(high, limit)
    n, exponent = nearest_whole(high, LOG2_E, 2 * exponent_bias(high))
    ln2_high, ln2_low = exponent_pieces(LN2, high)
    r_high, r_low = n.multiply_add(-ln2_high, high), n.multiply_add(-ln2_low, low)
    r = r_high + r_low
    return _scale(1 + (r_high + (r * r).multiply_add(polynomial(r, EXPM1), r_low)), exponent)


def reduce_by_ln2(x: Value, bias: int) -> tuple[Value, Value]:
    """`x - n log(2)` for the nearest whole `n`, and an integer whose low bits are `n + bias`."""
    n, exponent = nearest_whole(x, LOG2_E, bias)
    for piece in exponent_pieces(LN2, x):
        x = n.multiply_add(-piece, x)
    return x, exponent


def keep_if_tiny(x: Value, result: Value) -> Value:
    """For a function that is `x` near 0, but whose formula loses a zero's sign or a subnormal's last bit."""
    return (magnitude(x) < 2.0 ** -(fraction_bits(x) + 2)).select(x, result)


def _saturation(x: Value) -> float:
    """An exponent far past overflow and underflow.

    So `exp(-inf)` underflows straight to 0, and not to the subnormals that some processors are slow on.
    """
    return 1.75 * exponent_bias(x)


def _scale(x: Value, exponent: Value) -> Value:
    """`x * 2^n`, from `n` plus twice the bias. Two factors reach both the subnormals and infinity."""
    lanes = 512 // x.type.bits
    if x.function.module.has_scale and x.type.lanes % lanes == 0:
        n = from_bits(exponent) - rounding_shift(x, 2 * exponent_bias(x))
        return by_registers(lanes, _scale_in_hardware, x, n)
    first = (exponent << (fraction_bits(x) - 1)) & bits_of(x.like(INF))
    second = (exponent << fraction_bits(x)) - first
    return x * from_bits(first) * from_bits(second)


def _scale_in_hardware(x: Value, n: Value) -> Value:
    """AVX-512's instruction gives the same bits. Its last operands say: all lanes, and the usual rounding."""
    function, name = x.function, f"llvm.x86.avx512.mask.scalef.p{'s' if x.type.bits == 32 else 'd'}.512"
    options = function.constant(Type("int", x.type.lanes), -1), function.constant(I32, 4)
    return function.call(name, x.type, x, n, x, *options, pure=True)
