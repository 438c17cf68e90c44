"""Powers, cube roots and hypotenuses."""

from __future__ import annotations

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F32, F64
from looptc.codegen.maths.coefficients import CBRT, EXP2_FOR_FLOAT32, LOG_FOR_FLOAT32
from looptc.codegen.maths.exponential import LOG2_E, exp_of_sum
from looptc.codegen.maths.floats import (
    INF,
    NAN,
    at_least,
    clamp,
    exact_product,
    exponent_bias,
    horner,
    is_finite,
    magnitude,
    nearest_whole,
    polynomial,
    power_of_two,
    sign_is_set,
    with_sign,
)
from looptc.codegen.maths.logarithm import decompose, extended_log, log_near_one

# Every base but 1 overflows or underflows at this exponent, and products with it stay finite.
_SATURATING_EXPONENT = 2.0**70
# A power of two that is well outside float32's range and well inside float64's.
_PAST_FLOAT32 = 300


def power(x: Value, y: Value) -> Value:
    if not x.type.is_float:
        return _integer_power(x, y)
    positive_power = _float32_power if x.type.bits == 32 else _float64_power
    result = x.function.variable(
        x.type, positive_power(*decompose(magnitude(x)), clamp(y, _SATURATING_EXPONENT))
    )
    # A positive base needs no more, unless the result is NaN: 1^NaN and inf^0 are 1.
    with x.function.if_(result.get().is_nan().select(0, x).compare("ule", 0).any()):
        result.set(_apply_special_cases(result.get(), x, y))
    return result.get()


def _apply_special_cases(result: Value, x: Value, y: Value) -> Value:
    """`x^y` from `|x|^y`, by C's rules."""
    whole = _is_whole(y)
    result = (sign_is_set(x) & whole & ~_is_whole(y * 0.5)).select(-result, result)
    result = ((x < 0) & (x > -INF) & ~whole).select(NAN, result)
    return (x.eq(1) | y.eq(0)).select(1, result)


def _is_whole(x: Value) -> Value:
    return x.intrinsic("trunc").eq(x)


def _float32_power(k: Value, m: Value, y: Value) -> Value:
    """`(2^k m)^y`. The exponential magnifies the logarithm's error, so both are computed in float64."""
    k, f, y = (value.convert("fpext", F64) for value in (k, m - 1, y))
    log2 = clamp(y * log_near_one(f, LOG_FOR_FLOAT32).multiply_add(LOG2_E, k), _PAST_FLOAT32)
    n, exponent = nearest_whole(log2, 1, exponent_bias(log2))
    r = log2 - n
    return (polynomial(r, EXP2_FOR_FLOAT32).multiply_add(r, 1) * power_of_two(exponent)).convert(
        "fptrunc", F32
    )


def _float64_power(k: Value, m: Value, y: Value) -> Value:
    log_high, log_low = extended_log(k, m)
    high, low = exact_product(log_high, y)
    return exp_of_sum(is_finite(k).select(high, k * y), log_low.multiply_add(y, low))


def _integer_power(x: Value, exponent: Value) -> Value:
    """Wraps. A negative exponent, which NumPy refuses, is read as unsigned."""
    function = x.function
    product, square = function.variable(x.type, 1), function.variable(x.type, x)
    bits_left = function.variable(x.type, exponent)
    with function.loop() as leave:
        so_far, factor, bits = product.get(), square.get(), bits_left.get()
        product.set((bits & 1).ne(0).select(so_far * factor, so_far))
        square.set(factor * factor)
        bits_left.set(bits.binary("lshr", 1))
        leave.when(~bits.compare("ugt", 1).any())
    return product.get()


def cbrt(x: Value) -> Value:
    """With `|x| = 2^(3 n + j) m` and `j` one of -1, 0 and 1, Newton's method finds the root of `2^j m`."""
    k, m = decompose(magnitude(x))
    n, exponent = nearest_whole(k, 1 / 3, exponent_bias(x))
    j = n.multiply_add(-3, k)
    cube = m * _raised_to(2, j)
    root = polynomial(m, CBRT) * _raised_to(2 ** (1 / 3), j)
    for _ in range(1 if x.type.bits == 32 else 2):
        square = root * root
        root -= square.multiply_add(root, -cube) / (3 * square)
    return is_finite(k).select(with_sign(root * power_of_two(exponent), x), x)


def _raised_to(base: float, j: Value) -> Value:
    """The parabola that equals `base^j` at -1, 0 and 1."""
    return horner(j, [1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1])


def hypot(x: Value, y: Value) -> Value:
    x, y = magnitude(x), magnitude(y)
    larger = at_least(x, y)
    # Squares are safe within a factor `limit` of 1, and one exact scaling brings any float there.
    limit = 2.0 ** (exponent_bias(x) * 2 // 5)
    large, small = larger > limit, larger < 1 / limit
    scale = large.select(limit**-2, small.select(limit**2, x.like(1)))
    unscale = large.select(limit**2, small.select(limit**-2, x.like(1)))
    a, b = x * scale, y * scale
    return (x.eq(INF) | y.eq(INF)).select(INF, a.multiply_add(a, b * b).intrinsic("sqrt") * unscale)
