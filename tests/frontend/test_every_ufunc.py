"""Every numeric ufunc of NumPy in each of its loops, and those of SciPy that compile."""

import math
import warnings

import numpy as np
import pytest
import scipy.special

import looptc as lt
from tests.codegen.maths.harness import any_bits, assert_identical, edge_values
from tests.frontend.harness import assert_same, check, check_compiled, interpret, sample

CODES = "?bBhHiIlLefdFD"
UFUNCS = sorted({x for x in vars(np).values() if isinstance(x, np.ufunc)}, key=lambda x: x.__name__)


def loops_of(ufunc):
    loops = [loop.split("->") for loop in ufunc.types]
    return [(given, made) for given, made in loops if set(given + made) <= set(CODES)]


@pytest.mark.parametrize(
    "ufunc", [x for x in UFUNCS if loops_of(x) and not x.signature], ids=lambda x: x.__name__
)
def test_every_loop_with_out_and_where(ufunc):
    def f(cases, mask):
        return [(ufunc(*operands), ufunc(*operands, out=out, where=mask)) for operands, out in cases]

    def arguments():
        cases = [
            (
                [
                    sample(2, 3, dtype=given[0]),
                    *(abs(sample(3, dtype=code)).astype(code) for code in given[1:]),
                ],
                made,
            )
            for given, made in loops_of(ufunc)
        ]
        filled = [(x, tuple(np.ones((2, 3), code) for code in made)) for x, made in cases]
        return filled, np.array([True, False, True])

    with warnings.catch_warnings(action="ignore"):
        assert_same(interpret(f, *arguments()), f(*arguments()))


def test_two_results_take_their_outs_in_every_form():
    def f(x, a, b):
        return np.modf(x, a), np.divmod(x, 0.3, out=(None, b)), np.modf(a, a, b), np.frexp(x[0])

    check(f, sample(3), sample(2, 3), sample(2, 3))
    with pytest.raises(lt.TraceError, match="tuple of length 2"):
        interpret(lambda x: np.modf(x, out=x), sample(3))


@pytest.mark.parametrize(("dtype", "counter"), [("f2", "i4"), ("f4", "i8"), ("f8", "i4")])
def test_ldexp_rounds_once(dtype, counter):
    rng, dtype, counter = np.random.default_rng(0), np.dtype(dtype), np.dtype(counter)
    reach = 4 * np.finfo(dtype).maxexp
    with np.errstate(all="ignore"):
        x = np.concatenate([edge_values(dtype), any_bits(rng, dtype, 200)])[:, None]
        n = np.concatenate([edge_values(counter), np.arange(-reach, reach, dtype=counter)])
        assert_identical(lt.jit(np.ldexp)(x, n).ravel(), np.ldexp(x, n).ravel())


def test_a_negative_exponent_in_an_array_raises():
    power = lt.jit(lambda x, n: x**n, dynamic=True)
    exponents = np.arange(100) % 5
    assert_same(power(exponents, exponents), exponents**exponents)
    exponents[77] = -1
    with pytest.raises(ValueError, match="negative integer powers"):
        power(exponents, exponents)
    assert power(np.ones((0, 100), int), exponents).shape == (0, 100)
    check(lambda x, n: np.power(x, n, out=x, where=n >= 0), exponents.copy(), exponents)


def test_scipys_special_functions():
    def f(x, n):
        return [
            ufunc(y) for ufunc in (scipy.special.erf, scipy.special.erfc, scipy.special.expit) for y in (x, n)
        ]

    check_compiled(lt.jit, f, sample(37), sample(37, dtype="i4"), modes=[False])


def test_maths_functions_in_a_kernel():
    def f(x, n, s):
        total, common = math.erf(s) if math.erfc(s) > 0.5 else 0.0, 0
        for i in range(len(x)):
            total += math.erf(x[i]) * math.erfc(x[i])
            common += math.gcd(n[i], 12, i) + math.lcm(n[i], i)
        return np.float64(total), common

    check_compiled(lt.kernel, f, sample(37, dtype="f8"), sample(37, dtype="i1"), 0.25, modes=[False])
