"""Floor division and the two remainders. A zero integer divisor gives 0, and `MIN // -1` wraps."""

from __future__ import annotations

import re

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F32, F64, I64
from looptc.codegen.maths.arithmetic import Types
from looptc.codegen.maths.floats import bits_of, fraction_bits, from_bits, is_finite, magnitude, with_sign
from looptc.codegen.maths.slow_path import patch_lanes

# A 53-bit remainder can move left by this much and still fit in 64 bits.
_LONG_DIVISION_STEP = 11
# Two digits of this size have the 53 bits of a float64, and some to round by.
_DIGIT_BITS = 29


def fmod(types: Types, x: Value, y: Value) -> Value:
    return _float_fmod(x, y) if x.type.is_float else _truncating_divmod(types, x, y)[1]


def remainder(types: Types, x: Value, y: Value) -> Value:
    if (places := _places_of(y)) is not None:
        return x & (1 << places) - 1
    rest = fmod(types, x, y)
    if types.operand.kind == "u":
        return rest
    rest = _opposite_signs(rest, y).select(rest + y, rest)
    return rest.eq(0).select(with_sign(rest, y), rest) if x.type.is_float else rest


def floor_divide(types: Types, x: Value, y: Value) -> Value:
    if x.type.is_float:
        return _float_floor_divide(x, y)
    if (places := _places_of(y)) is not None:
        return x.binary("ashr" if types.signed else "lshr", places)
    quotient, rest = _truncating_divmod(types, x, y)
    return quotient + _opposite_signs(rest, y).convert("sext", x.type) if types.signed else quotient


def divide_ints(x: Value, y: Value) -> Value:
    """Python's `/`, which rounds the quotient of two int64s, and not them."""
    quotient, floats = x.convert("sitofp", F64) / y.convert("sitofp", F64), F64.with_lanes(x.type.lanes)
    is_rounded = (((x + 2**53) | (y + 2**53)) >> 54).ne(0) & x.ne(0) & y.ne(0)
    size = patch_lanes(quotient, is_rounded, _long_quotient, x.bitcast(floats), y.bitcast(floats))
    return with_sign(size, quotient)


def _long_quotient(x: Value, y: Value) -> Value:
    """Of the sizes of the int64s with these bits. A float finds each digit, and the remainder is exact."""
    (rest, x_shift), (divisor, y_shift) = (_normalised(bits_of(z)) for z in (x, y))
    whole, unit, conversion = rest.like(0), 2.0**_DIGIT_BITS / divisor.convert("uitofp", F64), "uitofp"
    for _ in range(2):
        digit = (rest.convert(conversion, F64) * unit).intrinsic("rint").convert("fptosi", I64)
        whole, rest = (whole << _DIGIT_BITS) + digit, (rest << _DIGIT_BITS) - digit * divisor
        conversion = "sitofp"
    # The last bit says that something is left, so that the conversion rounds as for the true quotient.
    sticky = (whole + (rest >> 63)) | rest.ne(0).convert("zext", I64)
    return sticky.convert("sitofp", F64) * from_bits((y_shift - x_shift + (1023 - 2 * _DIGIT_BITS)) << 52)


def _normalised(x: Value) -> tuple[Value, Value]:
    """The size, moved left to about 2**62 or more, and by how much."""
    size = (x < 0).select(-x, x)
    shift = (-(bits_of(size.convert("uitofp", F64)) >> 52) + (1023 + 62)).intrinsic("smax", 0)
    return size << shift, shift


def _places_of(divisor: Value) -> int | None:
    """For a constant int that is a power of two, which. LLVM does not see that the floor is then a shift."""
    found = re.fullmatch(r"(?:splat \(i\d+ )?(\d+)\)?", divisor.name)
    return int(found[1]).bit_length() - 1 if found and int(found[1]).bit_count() == 1 else None


def _opposite_signs(rest: Value, divisor: Value) -> Value:
    return rest.ne(0) & ((rest < 0) ^ (divisor < 0))


def _truncating_divmod(types: Types, x: Value, y: Value) -> tuple[Value, Value]:
    # Dividing by 0 or -1 may trap. Dividing by 1 instead leaves the right remainder.
    trivial = y.eq(0) | y.eq(-1) if types.signed else y.eq(0)
    divisor = trivial.select(1, y)
    if x.type.lanes > 1 and x.type.bits <= 32 and y.name.startswith("%"):
        # Vector units divide only floats, and one this wide cannot round up to a whole quotient.
        # LLVM turns a constant divisor into a multiplication, which is better still.
        real = F32 if x.type.bits <= 16 else F64
        widen, narrow = ("sitofp", "fptosi") if types.signed else ("uitofp", "fptoui")
        quotient = (x.convert(widen, real) / divisor.convert(widen, real)).convert(narrow, x.type)
    else:
        quotient = x.binary("sdiv" if types.signed else "udiv", divisor)
    return trivial.select(x * y, quotient), x - quotient * divisor


def _float_floor_divide(x: Value, y: Value) -> Value:
    """The quotient that goes with the exact remainder, so `2.0 // 0.2` is 9 although `2.0 / 0.2` is 10."""
    rest = _float_fmod(x, y)
    nearly_whole = (x - rest) / y
    nearly_whole = _opposite_signs(rest, y).select(nearly_whole - 1, nearly_whole)
    whole = nearly_whole.intrinsic("floor")
    whole = (nearly_whole - whole > 0.5).select(whole + 1, whole)
    quotient = x / y
    return y.eq(0).select(quotient, nearly_whole.eq(0).select(with_sign(x.like(0), quotient), whole))


def _float_fmod(x: Value, y: Value) -> Value:
    dividend, divisor = magnitude(x), magnitude(y)
    quotient = (dividend / divisor).intrinsic("trunc")
    # A quotient that was rounded up is too large by one. Both steps are exact with a fused multiply.
    rest = (-quotient).multiply_add(divisor, dividend)
    rest = (rest < 0).select(rest + divisor, rest)
    rest = (dividend < divisor).select(dividend, rest)
    exact_below = 2.0 ** fraction_bits(x) if x.function.module.has_fma else 2.0
    inexact = (quotient >= exact_below) & is_finite(x) & y.ne(0)
    return with_sign(patch_lanes(rest, inexact, _long_division, dividend, divisor), x)


def _long_division(x: Value, y: Value) -> Value:
    """The remainder of finite `x >= y > 0`."""
    function = x.function
    (dividend, x_exponent), (divisor, y_exponent) = _unpack(x), _unpack(y)
    rest = function.variable(I64, dividend)
    places = function.variable(I64, x_exponent - y_exponent)
    with function.loop() as leave:
        step = places.get().intrinsic("smin", _LONG_DIVISION_STEP)
        rest.set((rest.get() << step).binary("urem", divisor))
        places.set(places.get() - step)
        leave.when(places.get() <= 0)
    return rest.get().convert("sitofp", F64) * 2.0**-52 * from_bits(y_exponent << 52)


def _unpack(x: Value) -> tuple[Value, Value]:
    """The whole significand and the biased exponent of a positive float64, which may be subnormal."""
    exponent = (bits_of(x) >> 52).intrinsic("smax", 1)
    return bits_of(x) - ((exponent - 1) << 52), exponent
