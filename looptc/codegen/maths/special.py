"""The error function, its complement and the logistic function."""

from __future__ import annotations

from looptc.codegen.llvm.builder import Value
from looptc.codegen.maths.coefficients import ERF, ERFC, EXPM1, LN2
from looptc.codegen.maths.exponential import LOG2_E, exp, exp_of_sum
from looptc.codegen.maths.floats import (
    at_most,
    bits_of,
    exact_product,
    exponent_bias,
    flip_sign,
    magnitude,
    nearest_whole,
    polynomial,
    power_of_two,
)

# By float width, the arguments from which erf rounds to 1, and erfc to 0.
_ERF_IS_ONE = {32: 3.93, 64: 5.93}
_ERFC_IS_ZERO = {32: 10.1, 64: 27.3}


def erf(x: Value) -> Value:
    """`1 - exp(-t)`, where `t = -log(erfc(|x|))` is nearly a parabola. One formula serves every `x`."""
    size = at_most(magnitude(x), _ERF_IS_ONE[x.type.bits])
    t = size.multiply_add(polynomial(size, ERF), size)
    n, exponent = nearest_whole(t, -LOG2_E, exponent_bias(x))
    # One piece of log(2) is enough, because erf flattens faster than the error grows.
    r = n.multiply_add(-float(LN2), -t)
    scale = power_of_two(exponent)
    return flip_sign(
        (r * r).multiply_add(polynomial(r, EXPM1), r).multiply_add(-scale, 1 - scale), bits_of(x)
    )


def erfc(x: Value) -> Value:
    """`exp(-x^2) / (1 + 2 x)`, times a factor near 1. The square keeps its rounding error."""
    size = at_most(magnitude(x), _ERFC_IS_ZERO[x.type.bits])
    s = size / (size + 3)
    excess = s * polynomial(s.multiply_add(2, -1), ERFC)
    gaussian = exp_of_sum(*exact_product(-size, size))
    tail = gaussian.multiply_add(excess, gaussian) / size.multiply_add(2, 1)
    return (x < 0).select(2 - tail, tail)


def expit(x: Value) -> Value:
    """The exponential never overflows, so results that are subnormal survive."""
    small = exp(-magnitude(x))
    return (x < 0).select(small, 1) / (1 + small)
