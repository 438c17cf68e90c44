"""Building blocks of the maths functions: a float's fields, polynomials and exact sums and products."""

from __future__ import annotations

from looptc.codegen.llvm.values import Value

INF = float("inf")
NAN = float("nan")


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
