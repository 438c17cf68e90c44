"""Functions of a float's sign, exponent and significand. All are exact."""

from __future__ import annotations

import numpy as np

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I32
from looptc.codegen.maths import half
from looptc.codegen.maths.arithmetic import Types
from looptc.codegen.maths.floats import (
    INF,
    NAN,
    bits_of,
    exponent_bias,
    fraction_bits,
    from_bits,
    is_finite,
    magnitude,
    power_of_two,
    with_sign,
)


def ldexp(x: Value, n: Value) -> Value:
    """In up to three factors. A step down stops short of the subnormals, so only the last one rounds."""
    bias, integer = exponent_bias(x), x.type.as_int()
    up, down = bias, 2 - bias + fraction_bits(x)
    n = n.intrinsic("smin", 3 * up).intrinsic("smax", 2 * down + 1 - bias)
    n = n.convert("trunc" if n.type.bits > integer.bits else "sext", integer)
    for _ in range(2):
        step = (n > bias).select(up, (n < 1 - bias).select(down, n.like(0)))
        x, n = x * power_of_two(step + bias), n - step
    return x * power_of_two(n + bias)


def significand(x: Value) -> Value:
    return _frexp(x)[0]


def exponent(x: Value) -> Value:
    return _frexp(x)[1].convert("trunc", I32)


def _frexp(x: Value) -> tuple[Value, Value]:
    places, bias = fraction_bits(x), exponent_bias(x)
    is_subnormal = magnitude(x) < 2.0 ** (1 - bias)
    bits = bits_of(is_subnormal.select(x * 2.0**places, x))
    field = bits & bits_of(x.like(INF))
    n = (field >> places) - is_subnormal.select(bias - 1 + places, bits.like(bias - 1))
    is_ordinary = is_finite(x) & x.ne(0)
    return is_ordinary.select(from_bits(bits ^ field | bits_of(x.like(0.5))), x), is_ordinary.select(n, 0)


def fraction(x: Value) -> Value:
    return with_sign(magnitude(x).eq(INF).select(0, x - x.intrinsic("trunc")), x)


def nextafter(types: Types, x: Value, y: Value) -> Value:
    """It also takes float16, whose neighbours are not those of its float32 value."""
    start, goal = (half.widen(v) if types.operand == np.float16 else v for v in (x, y))
    bits, sign = bits_of(x), 1 << (x.type.bits - 1)
    moved = bits + ((start < goal) ^ (start < 0)).select(bits.like(1), -1)
    moved = start.eq(0).select(bits_of(y) & sign | 1, moved).bitcast(x.type)
    return start.is_nan().select(x, (start.eq(goal) | goal.is_nan()).select(y, moved))


def spacing(types: Types, x: Value) -> Value:
    """NumPy steps away from zero, but in float16 always upwards."""
    if types.operand == np.float16:
        start, end = half.widen(x), half.widen(nextafter(types, x, x.like(half.INFINITY)))
        return half.narrow(is_finite(start).select(end - start, NAN))
    start = x + 0.0
    return is_finite(x).select(from_bits(bits_of(start) + 1) - start, NAN)
