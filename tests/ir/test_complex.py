"""The complex functions: their error, their special values and their branch cuts."""

import numpy as np
import pytest

import looptc as lt
from looptc.ir.passes.complex.formulas import FORMULAS
from tests.codegen.maths.accuracy import HAS_WIDE_FLOAT
from tests.codegen.maths.harness import assert_identical
from tests.ir.complex_accuracy import (
    COMPLEXES,
    FUNCTIONS,
    UNARY,
    arguments,
    reference,
    special_values,
    ulp_errors,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = """
    add subtract divide equal not_equal less less_equal greater greater_equal maximum minimum fmax fmin
    logical_and logical_or logical_xor logical_not isnan isinf isfinite negative positive conjugate rint
"""


def test_every_ufunc_with_a_complex_loop_has_a_formula():
    ufuncs = [x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature]
    names = {x.__name__ for x in ufuncs if any(loop.startswith("D") for loop in x.types)}
    assert names == {*EXACT.split(), *FUNCTIONS, "float_power"} <= FORMULAS.keys()


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_8_ulp_and_right_at_the_special_values(name, dtype):
    if dtype == np.complex128 and not HAS_WIDE_FLOAT:
        pytest.skip("the reference needs a long double that is wider than float64")
    ufunc = getattr(np, name)
    compiled = lt.jit(ufunc, dynamic=True)
    operands = arguments(name, dtype, np.random.default_rng(0), 500)
    errors = ulp_errors(name, compiled(*operands), reference(name, *operands), operands)
    assert errors.max() <= 8, [x[errors.argmax()] for x in operands]
    if name in UNARY.split():
        z = special_values(dtype)
        actual, expected = compiled(z), ufunc(z)
        for have, want in ((actual.real, expected.real), (actual.imag, expected.imag)):
            # Beside a NaN or an infinity, C99 leaves some signs open.
            np.testing.assert_allclose(abs(have), abs(want), 10 * np.finfo(dtype).eps, np.finfo(dtype).eps)
            is_signed = ~np.isnan(want) & (np.isfinite(z) | ~np.isnan(expected) & (want != 0) & ~np.isnan(z))
            np.testing.assert_array_equal(np.signbit(have[is_signed]), np.signbit(want[is_signed]))


def test_exact_functions_at_the_special_values():
    def f(a, b):
        return [ufunc(*(a, b)[: ufunc.nin]) for ufunc in (getattr(np, name) for name in EXACT.split())]

    a, b = (grid.ravel() for grid in np.meshgrid(*[special_values(np.complex64)] * 2))
    for actual, expected in zip(lt.jit(f)(a, b), f(a, b), strict=True):
        assert_identical(actual.real, expected.real, a, b)
        assert_identical(actual.imag, expected.imag, a, b)


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_a_real_divisor_gives_numpys_bits(dtype):
    z = np.append(special_values(dtype), dtype.type(0.1 - 0.7j))
    a, b = (grid.ravel() for grid in np.meshgrid(z, z.real))
    actual, expected = lt.jit(np.divide)(a, b), a / b
    assert_identical(actual.real, expected.real, a, b)
    assert_identical(actual.imag, expected.imag, a, b)


def test_whole_powers_are_exact_and_zero_is_numpys():
    def f(z, n):
        return z**n, z**3, z**0, z**-2, z**0.5, np.float_power(z, 2)

    z, n = np.array([[0], [1 + 1j], [-4], [2j]]), np.array([0, 1, 2, 7, 20, -1, -4], complex)
    for actual, expected in zip(lt.jit(f)(z, n), f(z, n), strict=True):
        np.testing.assert_allclose(actual, expected, 3e-16)
    assert lt.jit(np.power)(np.array([1 + 2j]), np.array([10 + 0j])) == 237 - 3116j
