"""The gamma function and its logarithm. Both work in float64, whatever the argument's type."""

from __future__ import annotations

import math
from collections.abc import Callable

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F64
from looptc.codegen.maths.coefficients import LOG_GAMMA, RECIPROCAL_GAMMA, STIRLING
from looptc.codegen.maths.floats import INF, NAN, at_most, clamp, exact_product, magnitude, polynomial
from looptc.codegen.maths.logarithm import log
from looptc.codegen.maths.trigonometry import sin

# Where Stirling's series takes over.
_LARGE = 8
# Below this, `sin(pi x) / pi` rounds to `x`.
_TINY = 2.0**-30
# Past this, gamma has overflowed, or underflowed to 0.
_FARTHEST = 200.5
# A product of over a hundred factors starts from this, so that it stays far from overflow.
_SCALE = 2.0**-400


def _in_float64(body: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: body(x.convert("fpext", F64)).convert("fptrunc", x.type)


@_in_float64
def log_gamma(x: Value) -> Value:
    """That of a negative number is by reflection, in which the terms may cancel."""
    size, function = magnitude(x), x.function
    logarithm = log(size)
    result = function.variable(x.type, _log_gamma_of_size(size, logarithm))
    with function.if_((x < 0).any(), rare=True):
        offset = magnitude(x - x.intrinsic("rint"))
        sine = (offset < _TINY).select(offset, sin(offset * math.pi) / math.pi)
        reflected = x.eq(-INF).select(x, -log(sine) - (logarithm + result.get()))
        result.set((x < 0).select(reflected, result.get()))
    return result.get()


def _log_gamma_of_size(x: Value, logarithm: Value) -> Value:
    """Its zeros, 1 and 2, are factors. Below 1/2 it is `log_gamma(x + 1) - log(x)`."""
    is_small, is_large = x < 0.5, x >= _LARGE
    y = is_small.select(x + 1, x)
    s = is_large.select(x.like(1), y - 2) / is_large.select(x, y + 2)
    zeros = is_small.select(x * (x - 1), (x - 1) * (x - 2))
    near = zeros.multiply_add(polynomial(s, LOG_GAMMA), is_small.select(-logarithm, 0))
    rest = s.multiply_add(polynomial(s * s, STIRLING), (math.log(2 * math.pi) - 1) / 2)
    return is_large.select((x - 0.5).multiply_add(logarithm - 1, rest), near)


@_in_float64
def gamma(x: Value) -> Value:
    """`gamma(1 + r)`, times or over the `r + k` up to `x`. The product keeps its rounding errors.

    So a factorial is correctly rounded. A vector goes round until its last lane is done. A pole gives NaN.
    """
    function, near = x.function, clamp(x, _FARTHEST)
    whole = near.intrinsic("rint")
    r, is_up = near - whole, whole > 0
    scale = (magnitude(whole) > 100).select(x.like(_SCALE), 1)
    # The factors are `r + k` for k from 1 up, or from 0 down.
    count, step = is_up.select(whole - 1, 1 - whole), is_up.select(x.like(1), -1)
    high, low, done = (function.variable(x.type, start) for start in (scale, 0, 0))
    with function.loop() as leave:
        is_going = done.get() < count
        leave.when(~is_going.any())
        factor = is_going.select(r + done.get().multiply_add(step, at_most(step + 1, 1)), 1)
        product, error = exact_product(high.get(), factor)
        low.set(low.get().multiply_add(factor, error))
        high.set(product)
        done.set(done.get() + 1)
    product, reciprocal = high.get() + low.get(), r.multiply_add(polynomial(r, RECIPROCAL_GAMMA), 1)
    result = is_up.select(product / reciprocal / scale, 1 / (product * reciprocal) * scale)
    return ((x <= 0) & x.eq(x.intrinsic("rint"))).select(NAN, result)
