"""Complex arithmetic and comparisons, by NumPy's formulas. Numbers are ordered by real part first."""

from __future__ import annotations

import math

from looptc.ir.passes.complex.terms import NAN, Pair, Term, choose
from looptc.support.numpy_changes import COMPLEX_RECIPROCAL_OF_ZERO_IS_INFINITE


def multiply(a: Pair, b: Pair) -> Pair:
    """No product is fused with a sum, so that `z * conj(z)` is real."""
    return Pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: Pair, b: Pair) -> Pair:
    """Smith's method, which divides through by the divisor's larger part."""
    if b.imag.constant == 0:
        return _divide_by_real(a, b)
    is_flat = abs(b.real) >= abs(b.imag)
    turned, is_zero = choose(is_flat, b, b.swapped()), b.is_zero()
    ratio = is_zero.select(0, turned.imag / turned.real)
    scale = 1 / is_zero.select(0, turned.real + turned.imag * ratio)
    flat = Pair(a.real + a.imag * ratio, a.imag - a.real * ratio)
    steep = Pair(a.real * ratio + a.imag, a.imag * ratio - a.real)
    return choose(is_zero, a, choose(is_flat, flat, steep)).scaled(scale)


def _divide_by_real(a: Pair, b: Pair) -> Pair:
    """The same bits with one division. The ratio is a zero, which still makes a NaN of an infinity."""
    ratio, is_zero = b.imag * b.real.like(1).with_sign(b.real), b.real.eq(0)
    flat = Pair(a.real + a.imag * ratio, a.imag - a.real * ratio)
    return choose(is_zero, a, flat).scaled(1 / is_zero.select(0, b.real))


def reciprocal(z: Pair) -> Pair:
    is_flat = abs(z.real) >= abs(z.imag)
    turned = choose(is_flat, z, z.swapped())
    ratio = turned.imag / turned.real
    size = turned.real + turned.imag * ratio
    real = is_flat.select(1, ratio) / size
    if COMPLEX_RECIPROCAL_OF_ZERO_IS_INFINITE:
        real = z.is_zero().select(math.inf, real)
    return Pair(real, -is_flat.select(ratio, 1) / size)


def absolute(z: Pair) -> Term:
    return z.real.apply("hypot", z.imag)


def moderated(z: Pair) -> tuple[Pair, Term]:
    """`z` times a power of 4 that keeps its size from overflow and the subnormals, and that power's root."""
    limits, size = z.real.limits, z.larger_size()
    is_huge, is_tiny = size > float(limits.max) / 4, size < 4 * float(limits.tiny)
    root = is_huge.select(0.5, is_tiny.select(2.0 ** (limits.nmant + 1), size.like(1)))
    return z.scaled(root * root), root


def sign(z: Pair) -> Pair:
    z, _ = moderated(z)
    size = absolute(z)
    one = size.like(1)
    on_real_axis = choose(
        z.imag.is_inf(), z.like(complex(NAN, NAN)), Pair(one.with_sign(z.real), one.like(0))
    )
    infinite = choose(z.real.is_inf(), on_real_axis, Pair(one.like(0), one.with_sign(z.imag)))
    return choose(z.is_inf(), infinite, choose(size.eq(0), z.like(0), Pair(z.real / size, z.imag / size)))


def equal(a: Pair, b: Pair) -> Term:
    return a.real.eq(b.real) & a.imag.eq(b.imag)


def less(a: Pair, b: Pair) -> Term:
    return _real_is_less(a, b) | (a.real.eq(b.real) & (a.imag < b.imag))


def less_equal(a: Pair, b: Pair) -> Term:
    return _real_is_less(a, b) | (a.real.eq(b.real) & (a.imag <= b.imag))


def _real_is_less(a: Pair, b: Pair) -> Term:
    return (a.real < b.real) & ~(a.imag.is_nan() | b.imag.is_nan())
