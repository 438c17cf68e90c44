"""Complex roots, exponentials, logarithms and powers, with the special values and branch cuts of C99."""

from __future__ import annotations

import math

import numpy as np

from looptc.ir.passes.complex.arithmetic import absolute, divide, moderated, multiply
from looptc.ir.passes.complex.terms import BOOL, INF, NAN, Pair, Term, choose

# NumPy multiplies out whole powers below this, which keeps those of small Gaussian integers exact.
_WHOLE_POWERS = 100


def sqrt(z: Pair) -> Pair:
    scaled, excess = moderated(z)
    larger = z.is_inf().select(INF, (0.5 * (abs(scaled.real) + absolute(scaled))).apply("sqrt") / excess)
    smaller = z.imag.is_inf().select(INF, z.is_zero().select(0, abs(z.imag) / (2 * larger)))
    root = choose(z.real < 0, Pair(smaller, larger), Pair(larger, smaller))
    return Pair(root.real, root.imag.with_sign(z.imag))


def overflows_exp(x: Term) -> Term:
    """Whether `exp(x)` is too near overflow to be formed before a sine or a cosine scales it down."""
    return x > math.log(float(x.limits.max)) - 1


def exp(z: Pair) -> Pair:
    x, y = z.real, z.imag
    is_halved = overflows_exp(x)
    first = is_halved.select(0.5 * x, x).apply("exp")
    result = Pair(y.apply("cos"), y.apply("sin")).scaled(first).scaled(is_halved.select(first, 1))
    at_infinity = choose(x < 0, z.like(0), z.like(complex(INF, NAN)))
    return choose(x.is_inf() & ~y.is_finite(), at_infinity, Pair(result.real, y.eq(0).select(y, result.imag)))


def expm1(z: Pair) -> Pair:
    x, y = z.real, z.imag
    half_sine = (0.5 * y).apply("sin")
    return Pair(
        x.apply("expm1") * y.apply("cos") - 2 * half_sine * half_sine, x.apply("exp") * y.apply("sin")
    )


def log_of_absolute(z: Pair) -> Term:
    """The absolute value is never formed, so it neither overflows nor rounds to 1."""
    larger, smaller = z.larger_size(), abs(z.real).apply("minimum", abs(z.imag))
    ratio = (larger.eq(0) | larger.eq(INF)).select(0, smaller / larger)
    return larger.apply("log") + 0.5 * (ratio * ratio).apply("log1p")


def log(z: Pair) -> Pair:
    return Pair(log_of_absolute(z), z.imag.apply("arctan2", z.real))


def log1p(z: Pair) -> Pair:
    x, y = z.real, z.imag
    far = log(Pair(1 + x, y))
    near = 0.5 * (x * (2 + x) + y * y).apply("log1p")
    return Pair((z.larger_size() < 0.5).select(near, far.real), far.imag)


def power(base: Pair, exponent: Pair) -> Pair:
    known = exponent.real.constant if exponent.imag.constant == 0 else None
    if known is not None and known.is_integer() and abs(known) < _WHOLE_POWERS:
        result = _constant_power(base, abs(int(known)))
        if known >= 0:
            return result
        return choose(base.is_zero(), base.like(complex(NAN, NAN)), divide(base.like(1), result))
    result, n = exp(_infinite_product(exponent, log(base))), exponent.real
    if known is None:
        is_whole = exponent.imag.eq(0) & n.eq(n.apply("trunc")) & (abs(n) < _WHOLE_POWERS)
        result = choose(is_whole, _whole_power(base, n), result)
    of_zero = choose(n > 0, base.like(0), base.like(complex(NAN, NAN)))
    return choose(exponent.is_zero(), base.like(1), choose(base.is_zero(), of_zero, result))


def _infinite_product(a: Pair, b: Pair) -> Pair:
    """C's product, which the C library's power uses. It makes an infinity of two NaNs that came from one."""

    def direction(z: Pair) -> Pair:
        parts = (
            z.is_inf().select(x.is_inf().cast(x.dtype), x.is_nan().select(0, x)) for x in (z.real, z.imag)
        )
        return Pair(*(x.with_sign(sign) for x, sign in zip(parts, (z.real, z.imag), strict=True)))

    product = multiply(a, b)
    is_lost = product.real.is_nan() & product.imag.is_nan() & (a.is_inf() | b.is_inf())
    return choose(is_lost, multiply(direction(a), direction(b)).scaled(math.inf), product)


def _constant_power(base: Pair, n: int) -> Pair:
    result = base if n else base.like(1)
    for bit in f"{n:b}"[1:]:
        result = multiply(result, result)
        result = multiply(result, base) if bit == "1" else result
    return result


def _whole_power(base: Pair, n: Term) -> Pair:
    bits, result = abs(n).cast(np.dtype(np.int32)), base.like(1)
    for place in range(_WHOLE_POWERS.bit_length()):
        # The first factor is taken as it is, since an infinity times 1 + 0j has a NaN part.
        is_first = bits.apply("bitwise_and", (1 << place) - 1).eq(0)
        product = choose(is_first, base, multiply(result, base))
        result = choose(bits.apply("bitwise_and", 1 << place).cast(BOOL), product, result)
        base = multiply(base, base)
    return choose(n < 0, divide(base.like(1), result), result)
