"""The functions of `math` that are no single ufunc, with Python's errors."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from looptc.errors import IntOverflow, TraceError, explain
from looptc.frontend.containers.lists import as_index
from looptc.frontend.flow.branches import as_condition
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.python.builtin_functions import REPLACEMENTS
from looptc.frontend.routines import mathematics
from looptc.frontend.tracer.arithmetic import check_overflow, error_text, fail_where
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import fail_if
from looptc.frontend.tracer.magnitudes import Magnitude
from looptc.frontend.tracer.scalars import OUTGROWN, DataInt, python_number
from looptc.graph.dtypes import FLOAT64, INT64

# Those that an int64 holds.
_FACTORIALS = np.array([math.factorial(n) for n in range(21)])
_LARGEST_ROOT = math.isqrt(2**63 - 1)
_RANGE_ERROR = error_text(math.gamma, 1e9)


def _real(value: Any) -> Any:
    """As a float64 scalar."""
    return operand(REPLACEMENTS[float](value))


def _index(value: Any) -> Any:
    return REPLACEMENTS[int](as_index(value))


def _natural(value: Any, function: Callable[..., Any], *samples: int) -> Any:
    """`samples` are arguments with a negative one in its place."""
    number = _index(value)
    fail_if(number < 0, ValueError, error_text(function, *samples))
    return number


def _gamma(function: Callable[[float], float], primitive: str, value: Any, /) -> Any:
    x = _real(value)
    result = new_result(current().builder.elementwise(primitive, [x.node], FLOAT64))
    is_pole = (x <= 0) & (x == xp.floor(x))
    if function is math.lgamma:
        is_pole, result = is_pole & xp.isfinite(x), xp.where(xp.isinf(x), np.inf, result)
    fail_where(is_pole, ValueError, error_text(function, 0.0))
    fail_where(xp.isinf(result) & xp.isfinite(x) & ~is_pole, OverflowError, _RANGE_ERROR)
    return python_number(result.node)


def _factorial(value: Any, /) -> Any:
    n = _natural(value, math.factorial, -1)
    fail_if(n >= len(_FACTORIALS), IntOverflow, OUTGROWN)
    return DataInt(xp.take(operand(_FACTORIALS), operand(n), mode="clip").node)


def _combinations(n: Any, k: Any, /) -> Any:
    return mathematics.combinations(_natural(n, math.comb, -1, 0), _natural(k, math.comb, 0, -1))


def _permutations(n: Any, k: Any = None, /) -> Any:
    if k is None:
        return _factorial(n)
    return mathematics.permutations(_natural(n, math.perm, -1, 0), _natural(k, math.perm, 0, -1))


def _integer_root(value: Any, /) -> Any:
    """A float's root is exact, or 1 too large."""
    n = xp.maximum(operand(_natural(value, math.isqrt, -1)), 0)
    root = xp.sqrt(n).astype(INT64)
    return DataInt((root - (root * root > n)).node, Magnitude.of(_LARGEST_ROOT))


def _product(values: Any, /, *, start: Any = 1) -> Any:
    return mathematics.product(values, start)


def _exact_sum(values: Any, /) -> Any:
    total, infinite, undefined = map(_real, mathematics.exact_sum(values))
    fail_where(~xp.isfinite(total), OverflowError, error_text(math.fsum, [1e308, 1e308]))
    fail_where(xp.isnan(infinite) & xp.isfinite(total), ValueError, error_text(math.fsum, [np.inf, -np.inf]))
    return python_number((total + infinite + undefined).node)


def _distance(p: Any, q: Any, /) -> Any:
    points = [x if isinstance(x, Tracer) else xp.array([*map(_real, x)], FLOAT64) for x in (p, q)]
    if any(x.ndim != 1 or x.dtype.kind == "c" for x in points):
        raise TraceError(explain("math.dist takes two vectors of real numbers"))
    first, second = (operand(x).astype(FLOAT64) for x in points)
    if first.shape[0] != second.shape[0]:
        raise ValueError(explain(error_text(math.dist, [0], [])))
    gaps = abs(first - second)
    # A power of two scales exactly, and keeps the squares in range.
    largest = gaps.max(initial=0)
    scale = xp.where(largest > 2.0**400, 2.0**-600, xp.where(largest < 2.0**-400, 2.0**600, 1.0))
    length = xp.sqrt(((gaps * scale) ** 2).sum()) / scale
    return python_number(xp.where(xp.isinf(gaps).any(), np.inf, length).node)


def _is_close(
    convert: Callable[[Any], Any], a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0
) -> Any:
    x, y, relative, absolute = operand(convert(a)), operand(convert(b)), _real(rel_tol), _real(abs_tol)
    if any(
        not isinstance(tolerance, int | float) or (tolerance < 0) is not False
        for tolerance in (rel_tol, abs_tol)
    ):
        cause = error_text(partial(math.isclose, rel_tol=-1), 0, 0)
        fail_where((relative < 0) | (absolute < 0), ValueError, cause)
    gap = abs(x - y)
    is_near = (gap <= relative * abs(x)) | (gap <= relative * abs(y)) | (gap <= absolute)
    return as_condition((x == y) | (is_near & ~xp.isinf(x) & ~xp.isinf(y)))


def _scaled(value: Any, exponent: Any, /) -> Any:
    if not isinstance(exponent, int):
        raise TypeError(explain("Expected an int as second argument to ldexp."))
    x = python_number(_real(value).node)
    result = python_number(xp.ldexp(operand(x), operand(_index(exponent))).node)
    check_overflow(result, x, error=OverflowError, cause=_RANGE_ERROR)
    return result


def _significand_and_exponent(value: Any, /) -> Any:
    significand, exponent = xp.frexp(x := _real(value))
    exponent = xp.where(xp.isfinite(x), exponent, 0).astype(INT64)
    return python_number(significand.node), DataInt(exponent.node, Magnitude.of(1074))


def _remainder(dividend: Any, divisor: Any, /) -> Any:
    """The nearest multiple is taken away, and of two the even one."""
    x, y = _real(dividend), _real(divisor)
    is_outside = (xp.isinf(x) | (y == 0)) & ~xp.isnan(x) & ~xp.isnan(y)
    fail_where(is_outside, ValueError, error_text(math.remainder, 1, 0))
    size = abs(y)
    within_two = xp.fmod(abs(x), 2 * size)
    is_odd = within_two >= size
    below = xp.where(is_odd, within_two - size, within_two)
    goes_up = (below > size - below) | ((below == size - below) & is_odd)
    return python_number((xp.copysign(1.0, x) * xp.where(goes_up, below - size, below)).node)


def _last_place(value: Any, /) -> Any:
    size = abs(_real(value))
    spacing = xp.spacing(xp.minimum(size, 2.0**1023))
    return python_number(xp.where(xp.isinf(size), size, spacing).node)


MATH_REPLACEMENTS: dict[object, Callable[..., Any]] = {
    math.gamma: partial(_gamma, math.gamma, "true_gamma"),
    math.lgamma: partial(_gamma, math.lgamma, "gammaln"),
    math.factorial: _factorial,
    math.comb: _combinations,
    math.perm: _permutations,
    math.isqrt: _integer_root,
    math.prod: _product,
    math.fsum: _exact_sum,
    math.dist: _distance,
    math.isclose: partial(_is_close, _real),
    cmath.isclose: partial(_is_close, REPLACEMENTS[complex]),
    math.ldexp: _scaled,
    math.frexp: _significand_and_exponent,
    math.modf: lambda value, /: tuple(python_number(part.node) for part in xp.modf(_real(value))),
    math.remainder: _remainder,
    math.ulp: _last_place,
}
