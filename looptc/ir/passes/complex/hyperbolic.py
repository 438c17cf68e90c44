"""The complex hyperbolic functions and the inverse ones, with the special values and branch cuts of C99.

The inverses follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
"""

from __future__ import annotations

import math

from looptc.ir.passes.complex.arithmetic import absolute
from looptc.ir.passes.complex.exponential import log_of_absolute, overflows_exp, sqrt
from looptc.ir.passes.complex.terms import INF, Pair, Term, choose


def _cosh_and_sinh(x: Term) -> tuple[Term, Term, Term]:
    """The two, and a factor that each is still to be multiplied by."""
    is_halved = overflows_exp(abs(x))
    x = is_halved.select(0.5 * x, x)
    even = x.apply("cosh")
    return even, x.apply("sinh"), is_halved.select(2 * even, 1)


def sinh(z: Pair) -> Pair:
    x, y = z.real, z.imag
    even, odd, factor = _cosh_and_sinh(x)
    result = Pair(odd * y.apply("cos"), even * y.apply("sin")).scaled(factor)
    keeps_x = (x.eq(0) | x.is_inf()) & ~y.is_finite()
    return Pair(keeps_x.select(abs(x), result.real), y.eq(0).select(y, result.imag))


def cosh(z: Pair) -> Pair:
    x, y = z.real, z.imag
    even, odd, factor = _cosh_and_sinh(x)
    result = Pair(even * y.apply("cos"), odd * y.apply("sin")).scaled(factor)
    imag = y.eq(0).select(y * x.like(1).with_sign(x), (x.eq(0) & ~y.is_finite()).select(x, result.imag))
    return Pair((x.is_inf() & ~y.is_finite()).select(INF, result.real), imag)


def tanh(z: Pair) -> Pair:
    x, y = z.real, z.imag
    odd, cosine = x.apply("sinh"), y.apply("cos")
    wave, divisor = y.apply("sin") * cosine, odd * odd + cosine * cosine
    near = Pair(odd * x.apply("cosh") / divisor, wave / divisor)
    far = Pair(x.like(1).with_sign(x), wave / odd / odd)
    is_far = (abs(x) > -math.log(float(x.limits.eps))) & y.is_finite()
    result = choose(x.is_inf() & ~y.is_finite(), Pair(far.real, y.like(0)), choose(is_far, far, near))
    return Pair(x.eq(0).select(x, result.real), y.eq(0).select(y, result.imag))


def _is_large(z: Pair) -> Term:
    """Whether 1 is lost in rounding beside it."""
    return z.larger_size() > 1 / float(z.real.limits.eps)


def _roots_and_height(z: Pair) -> tuple[Pair, Pair, Term]:
    """`sqrt(1 - z)`, `sqrt(1 + z)` and the imaginary part of `arcsin(z)`."""
    x, y = z.real, z.imag
    below, above = sqrt(Pair(1 - x, -y)), sqrt(Pair(1 + x, y))
    height = (below.real * above.imag - below.imag * above.real).apply("arcsinh")
    return below, above, _is_large(z).select(log_of_absolute(z) + math.log(2), height).with_sign(y)


def arcsin(z: Pair) -> Pair:
    x, y = z.real, z.imag
    below, above, height = _roots_and_height(z)
    run = _is_large(z).select(abs(y), below.real * above.real - below.imag * above.imag)
    return Pair(x.eq(0).select(x, x.apply("arctan2", run)), height)


def arccos(z: Pair) -> Pair:
    x, y = z.real, z.imag
    below, above, height = _roots_and_height(z)
    is_large = _is_large(z)
    angle = is_large.select(abs(y), below.real).apply("arctan2", is_large.select(x, above.real))
    return Pair(x.eq(0).select(math.pi / 2, is_large.select(angle, 2 * angle)), -height)


def arccosh(z: Pair) -> Pair:
    turned = arccos(z)
    return Pair(abs(turned.imag), turned.real.with_sign(z.imag))


def arctanh(z: Pair) -> Pair:
    x, y = abs(z.real), z.imag
    real = 0.25 * (4 * x / ((1 - x) * (1 - x) + y * y)).apply("log1p")
    # Beside the pole, the square of y may underflow.
    at_pole = x.eq(1) & (abs(y) < float(y.limits.eps))
    real = at_pole.select(0.5 * (math.log(2) - abs(y).apply("log")), real)
    near = Pair(x.eq(0).select(0, real), 0.5 * (2 * y).apply("arctan2", (1 - x) * (1 + x) - y * y))
    half_size = absolute(z.scaled(0.5))
    far_real = z.is_inf().select(0, 0.25 * x / half_size / half_size)
    result = choose(
        _is_large(z), Pair(far_real, y.is_nan().select(y, y.like(math.pi / 2).with_sign(y))), near
    )
    return Pair(result.real.with_sign(z.real), result.imag)
