"""Conversions to and from float16 and bfloat16, which are held as bits. Nothing computes in them."""

from __future__ import annotations

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F16, F32, I16, I32
from looptc.codegen.maths.floats import INF, at_most, bits_of, from_bits, magnitude

SIGN, INFINITY = 0x8000, 0x7C00
_QUIET_NAN = 0x7E00
_QUIET_BFLOAT_NAN = 0x7FC0
_SMALLEST_NORMAL = 2.0**-14
# How many more fraction bits float32 has, and the difference of the exponent biases in its layout.
_EXTRA_BITS = 13
_REBIAS = (127 - 15) << 23
# In the last place of this float32 lies float16's smallest subnormal.
_SUBNORMAL_SHIFT = 0.5


def widen(half: Value) -> Value:
    """The float32 of the same value."""
    if half.function.module.converts_half:
        return half.bitcast(F16.with_lanes(half.type.lanes)).convert("fpext", F32)
    bits = half.convert("zext", I32)
    size = bits & (SIGN - 1)
    moved = size << _EXTRA_BITS
    shift = from_bits(bits).like(_SUBNORMAL_SHIFT)
    subnormal = from_bits(size + bits_of(shift)) - shift
    finite = (size < 1 << 10).select(bits_of(subnormal), moved + _REBIAS)
    return from_bits((size < INFINITY).select(finite, moved | bits_of(shift.like(INF))) | (bits & SIGN) << 16)


def narrow(x: Value) -> Value:
    """The float16 nearest a float32 or a float64, with ties to even."""
    x = x if x.type.bits == 32 else _rounded_to_odd(x)
    if x.function.module.converts_half:
        return x.convert("fptrunc", F16).bitcast(I16.with_lanes(x.type.lanes))
    size = at_most(magnitude(x), 2.0**16)
    is_odd = (bits_of(size) >> _EXTRA_BITS) & 1
    normal = (bits_of(size) - _REBIAS + ((1 << (_EXTRA_BITS - 1)) - 1) + is_odd) >> _EXTRA_BITS
    subnormal = bits_of(size + _SUBNORMAL_SHIFT) - bits_of(size.like(_SUBNORMAL_SHIFT))
    unsigned = x.is_nan().select(_QUIET_NAN, (size < _SMALLEST_NORMAL).select(subnormal, normal))
    return (unsigned | (bits_of(x) >> 16) & SIGN).convert("trunc", I16)


def widen_bfloat(x: Value) -> Value:
    """A bfloat16 is the upper half of a float32."""
    return from_bits(x.convert("zext", I32) << 16)


def narrow_to_bfloat(x: Value) -> Value:
    """As `narrow`."""
    x = x if x.type.bits == 32 else _rounded_to_odd(x)
    bits = bits_of(x)
    rounded = x.is_nan().select(
        (bits & -(1 << 31)) | (_QUIET_BFLOAT_NAN << 16), bits + 0x7FFF + ((bits >> 16) & 1)
    )
    return (rounded >> 16).convert("trunc", I16)


def _rounded_to_odd(x: Value) -> Value:
    """A float32 whose last bit is set if any bits were lost, so that a second rounding is as good as one."""
    lost = (1 << (52 - 23)) - 1
    bits = bits_of(x)
    return from_bits((bits | ((bits & lost) + lost)) & ~lost).convert("fptrunc", F32)
