"""Arcsine, arccosine and arctangent."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from looptc.codegen.llvm.builder import Value
from looptc.codegen.maths.coefficients import ARCSIN, ARCTAN
from looptc.codegen.maths.floats import at_most, bits_of, flip_sign, magnitude, polynomial, sign_is_set


def arcsin(x: Value) -> Value:
    angle = _folded_arcsin(x)
    return flip_sign((magnitude(x) > 0.5).select(angle.multiply_add(-2, math.pi / 2), angle), bits_of(x))


def arccos(x: Value) -> Value:
    angle = flip_sign(_folded_arcsin(x), bits_of(x))
    near_an_end = angle.multiply_add(2, (x < 0).select(x.like(math.pi), 0))
    return (magnitude(x) > 0.5).select(near_an_end, math.pi / 2 - angle)


def _folded_arcsin(x: Value) -> Value:
    """`arcsin(|x|)` up to 1/2, and `arcsin(sqrt((1 - |x|) / 2))`, which is `arccos(|x|) / 2`, beyond it."""
    size = magnitude(x)
    folded = size.multiply_add(-0.5, 0.5)
    # The two arguments cross at 1/2, so the right one is the smaller.
    return _odd_series(at_most(folded.intrinsic("sqrt"), size), at_most(folded, x * x), ARCSIN)


def arctan(x: Value) -> Value:
    size = magnitude(x)
    return flip_sign(_unfolded_arctan(at_most(1 / size, size), size > 1), bits_of(x))


def arctan2(y: Value, x: Value) -> Value:
    rise, run = magnitude(y), magnitude(x)
    steep = rise > run
    slope = steep.select(run, rise) / steep.select(rise, run)
    # Two zeros and two infinities have an angle, although they have no quotient.
    slope = rise.eq(run).select(rise.eq(0).select(rise, 1), slope)
    angle = _unfolded_arctan(slope, steep)
    return flip_sign(sign_is_set(x).select(math.pi - angle, angle), bits_of(y))


def _unfolded_arctan(slope: Value, inverted: Value) -> Value:
    angle = _odd_series(slope, slope * slope, ARCTAN)
    return inverted.select(math.pi / 2 - angle, angle)


def _odd_series(r: Value, square: Value, coefficients: Mapping[int, Sequence[float]]) -> Value:
    return (r * square).multiply_add(polynomial(square, coefficients), r)
