"""The functions of `math` that are no single ufunc, against CPython."""

import cmath
import itertools
import math
import random

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import cases, check_compiled

# An int that outgrows 64 bits, and an OverflowError, have the call made again in Python.
pytestmark = pytest.mark.filterwarnings("ignore:a call is made again:looptc.PerformanceWarning")

RNG = random.Random(0)
EDGES = [0.0, 5e-324, 1e-310, 1e-20, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 171.5, 172.0, 183.5, 1e17, 1e308, math.inf]
FLOATS = [*EDGES, *(-x for x in EDGES), math.nan, 1.7976931348623157e308, 1 + 1e-10]
FLOATS += [RNG.uniform(-30, 30) for _ in range(12)]
INTS = [*range(-2, 24), 33, 34, 61, 62, 66, 67, 68, 70, 1000, 2**31, 2**32 + 1, 2**62, 2**63 - 1]


def outcome(function, *args):
    try:
        return function(*args)
    except (ValueError, OverflowError, TypeError) as error:
        return type(error), str(error)


def agree(function, calls, rtol=0):
    """Arguments are array data, so nothing is left to Python but an int that outgrows 64 bits."""
    compiled = lt.kernel(function)
    for call in calls:
        expected, actual = (outcome(f, np.array(call)) for f in (function, compiled))
        is_close = type(actual) is float and actual == pytest.approx(expected, rel=rtol, abs=rtol)
        assert repr(actual) == repr(expected) or (rtol and is_close), call


@cases(lambda x: math.frexp(x[0]), lambda x: math.modf(x[0]), lambda x: math.ulp(x[0]))
def test_parts_of_a_float(function):
    agree(function, zip(FLOATS))


@cases(lambda x: math.gamma(x[0]), lambda x: math.lgamma(x[0]))
def test_gamma(function):
    agree(function, zip(FLOATS), 4e-15)


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float32", "float64", "complex128"])
@cases(
    lambda x: round(x[0]),
    lambda x: round(x[0], 1),
    lambda x: round(x, 1),
    lambda x: math.trunc(x[0]),
    lambda x: math.trunc(np.float32(1.5) if x[1] else 2.5),
)
def test_only_some_of_numpys_types_can_be_rounded(function, dtype):
    for x in np.array([[1.25, 1], [1.25, 0]]).astype(dtype):
        expected, actual = (outcome(f, x) for f in (function, lt.kernel(function)))
        if type(expected) is tuple:
            assert type(actual) is tuple and actual[0] is TypeError and actual[1].startswith(expected[1])
        else:
            assert repr(actual) == repr(expected)


def test_gamma_gives_factorials_exactly():
    agree(lambda x: math.gamma(x[0]), zip(range(1, 24)))


@cases(
    lambda x: math.remainder(x[0], x[1]),
    lambda x: (math.isclose(x[0], x[1]), cmath.isclose(x[0], complex(x[1], 1e-12), abs_tol=0.5)),
    lambda x: math.isclose(x[0], 2, rel_tol=x[1]),
    lambda x: math.fsum([x[0], x[1], x[0]]),
)
def test_pairs_of_floats(function):
    with np.errstate(all="ignore"):
        agree(function, itertools.product(FLOATS, repeat=2))


def test_distances():
    agree(lambda x: math.dist(x, (0, 1e-300)), itertools.product(FLOATS, repeat=2), 4e-16)


def test_scaling():
    agree(
        lambda x: math.ldexp(x[0], int(x[1])), itertools.product(FLOATS, [0, 3, -1070, 1023, 2**40, -(2**40)])
    )


@cases(lambda n: math.factorial(n[0]), lambda n: math.perm(int(n[0])))
def test_factorials(function):
    agree(function, zip(INTS[:-4]))


def test_integer_roots():
    roots = [RNG.randrange(2**20, 3037000499) for _ in range(300)] + [3037000499]
    agree(lambda n: math.isqrt(n[0]), zip([*INTS, *(root * root + k for root in roots for k in (-1, 0, 1))]))


@cases(lambda n: math.comb(n[0], n[1]), lambda n: math.perm(n[0], n[1]))
def test_counting(function):
    agree(function, itertools.product(INTS, INTS[:-5]))


def test_counts_that_fit_need_no_python():
    compiled = lt.jit(lambda n: math.comb(n[0], n[1])).lower(np.zeros(2, int)).compile()
    for n, k in ((66, 33), (2**32, 2), (2**63 - 1, 2**63 - 2), (5, 2**62)):
        assert compiled(np.array([n, k])) == math.comb(n, k)
    with pytest.raises(OverflowError):
        compiled(np.array([2**62, 2**61]))


def test_exact_sums():
    def terms():
        return [
            RNG.choice([-1, 1, 3]) * 2.0 ** RNG.choice([0, -53, -54, -106, 60, RNG.randint(-99, 99)])
            for _ in range(7)
        ]

    agree(lambda x: math.fsum(x), [terms() for _ in range(3000)])


def test_inside_loops():
    def series(x, n):
        total = 0.0
        for k in range(n):
            total += math.comb(n, k) * x[k] / math.factorial(k) + math.lgamma(k + 0.5) + math.isqrt(k)
        return (
            total,
            math.prod(x),
            math.prod((n, n, 3), start=2),
            math.prod(x.astype(np.int8)),
            math.fsum(x[:0]),
        )

    check_compiled(lt.kernel, series, np.arange(1.0, 13), 12)


@cases(lambda x: math.factorial(x[0]), lambda x: math.comb(3, x[0]), lambda x: math.ldexp(1.0, x[0]))
def test_a_float_is_no_integer(function):
    with pytest.raises(TypeError):
        lt.kernel(function)(np.ones(1))
