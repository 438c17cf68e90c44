"""Payne and Hanek's reduction of a float64 angle of any size, in scalar integer arithmetic."""

from __future__ import annotations

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import BOOL, F64, I64, Type
from looptc.codegen.maths.coefficients import PI, TURNS_PER_RADIAN
from looptc.codegen.maths.floats import NAN, bits_of, is_finite, magnitude, power_of_two

_I128 = Type("int", 128)


def turns_of(x: Value) -> Value:
    """The fraction of `x / (2 pi)` as a 128-bit integer, for `|x| >= 1`.

    `x` is a whole significand times `2^e`, so the first `e` bits of `1 / (2 pi)` add only whole turns.
    """
    bits = bits_of(magnitude(x))
    significand = ((bits & (2**52 - 1)) | 2**52).convert("zext", _I128)
    skipped = (bits >> 52) - (1023 + 52) + 64
    table = x.function.table("looptc.turns_per_radian", I64, TURNS_PER_RADIAN).at((skipped >> 6) * 8)
    words = [table.at(8 * k).load(I64, align=8) for k in range(4)]
    high, middle, low = (
        significand * words[k].intrinsic("fshl", words[k + 1], skipped).convert("zext", _I128)
        for k in range(3)
    )
    turns = (high << 64) + middle + low.binary("lshr", 64)
    return (x < 0).select(-turns, turns)


def nearest_multiple(x: Value, turns: Value, halvings: int) -> tuple[Value, Value]:
    """`r` and `n` such that `turns` is the angle `r + n * 2 pi / 2^halvings`. An infinite `x` gives NaN."""
    n = (turns + (1 << (127 - halvings))).binary("lshr", 128 - halvings).convert("trunc", I64)
    rest = turns << halvings
    size = (rest < 0).select(-rest, rest) | 1
    zeros = x.function.call("llvm.ctlz.i128", _I128, size, x.function.constant(BOOL, False), pure=True)
    # Multiplying by pi before converting leaves a single rounding.
    radians = ((size << zeros).binary("lshr", 64) * int(PI * 2**62)).binary("lshr", 64).convert("trunc", I64)
    r = radians.convert("uitofp", F64) * power_of_two(1023 - 61 - halvings - zeros.convert("trunc", I64))
    return is_finite(x).select((rest < 0).select(-r, r), NAN), n
