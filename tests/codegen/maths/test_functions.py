"""The maths functions: their error, their special values and the results that people expect exactly."""

import mpmath
import numpy as np
import pytest

import looptc as lt
from tests.codegen.maths.accuracy import (
    FLOATS,
    FUNCTIONS,
    HAS_WIDE_FLOAT,
    arguments,
    from_mpmath,
    reference,
    ulp_errors,
)
from tests.codegen.maths.harness import any_bits, assert_identical, run

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
each_function = pytest.mark.parametrize("name", FUNCTIONS)
with_and_without_fma = pytest.mark.parametrize("has_fma", [True, False], ids=["fma", "no-fma"])


@with_and_without_fma
@each_float
@each_function
def test_within_4_ulp(name, dtype, has_fma):
    if dtype == np.float64 and not HAS_WIDE_FLOAT:
        pytest.skip("the reference needs a long double that is wider than float64")
    operands = arguments(name, dtype, np.random.default_rng(0), 2000)
    actual = run(name, *operands, has_fma=has_fma)
    errors = ulp_errors(name, actual, reference(name, *operands), operands)
    worst = errors.argmax()
    assert errors[worst] <= 4, f"{[x[worst] for x in operands]} gave {actual[worst]!r}"


@each_float
@each_function
def test_a_lane_does_not_depend_on_its_neighbours(name, dtype):
    rng = np.random.default_rng(1)
    operands = arguments(name, dtype, rng, 500)
    order = rng.permutation(operands[0].size)
    mixed = [x[order] for x in operands]
    assert_identical(run(name, *mixed), run(name, *mixed, lanes=1), *mixed)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@with_and_without_fma
def test_angles_closest_to_a_multiple_of_half_pi(name, has_fma):
    """The convergents of a continued fraction are the significands that cancel most at each exponent."""
    with mpmath.workprec(1300):
        angles = []
        for exponent in [*range(-52, 0), *range(0, 971, 11), 797]:
            rest, before, significand = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent)), 0, 1
            while (following := int(1 / rest) * significand + before) < 2**53:
                rest, before, significand = mpmath.frac(1 / rest), significand, following
            angles.append(np.ldexp(float(significand), exponent))
        for x, actual in zip(angles, run(name, np.array(angles), has_fma=has_fma), strict=True):
            exact = getattr(mpmath, name)(x)
            assert abs(actual - exact) <= 4 * np.spacing(abs(float(exact))), x


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@with_and_without_fma
def test_every_float32_multiple_of_half_pi_on_the_fast_path(name, has_fma):
    x = (np.arange(340_000) * (np.pi / 2)).astype(np.float32)
    assert ulp_errors(name, run(name, x, has_fma=has_fma), reference(name, x), [x]).max() <= 4


@each_float
@with_and_without_fma
def test_bounded_functions_reach_one_and_stay_within_it(dtype, has_fma):
    steps = np.arange(-50_000, 50_000)
    offsets = np.concatenate([steps * 2.0**-23, steps * 1e-13])
    peaks = np.concatenate([offsets + np.pi / 2, (steps + 0.5) * np.pi]).astype(dtype)
    assert np.abs(run("sin", peaks, has_fma=has_fma)).max() == 1
    assert np.abs(run("cos", peaks - dtype.type(np.pi / 2), has_fma=has_fma)).max() == 1
    assert run("tanh", np.linspace(3, 40, 100_000, dtype=dtype), has_fma=has_fma).max() == 1


@each_float
@with_and_without_fma
def test_familiar_results_are_exact(dtype, has_fma):
    def check(name, expected, *operands):
        expected, *operands = (np.ravel(x).astype(dtype) for x in np.broadcast_arrays(expected, *operands))
        assert_identical(run(name, *operands, has_fma=has_fma), expected, *operands)

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    whole, small = np.arange(-60, 61), np.arange(11)
    for name in ("exp", "cos", "cosh"):
        check(name, 1, 0)
    check("sin", [1, -1], [np.pi / 2, -np.pi / 2])
    check("exp", 0, [-np.inf, -1e30, -800])
    check("expm1", -1, [-np.inf, -800])
    check("tanh", [1, -1, 1], [1e30, -np.inf, 25])
    check("arcsin", np.pi / 2, 1)
    check("arccos", [np.pi, np.pi / 2], [-1, 0])
    check("arctan2", [np.pi, np.pi / 2], [0, 1], [-1, 0])
    check("exp2", np.ldexp(1.0, exponents), exponents)
    check("log2", exponents, np.ldexp(1.0, exponents))
    check("log10", small, 10**small)
    check("power", 10**small, 10, small)
    check("power", whole[:, None] ** small[:5], whole[:, None], small[:5])
    check("power", np.abs(whole), whole**2, 0.5)
    check("cbrt", whole, whole**3)
    check("hypot", [5, 13], [3, 5], [4, -12])


@with_and_without_fma
@each_float
@pytest.mark.parametrize("name", ["gammaln", "true_gamma"])
def test_gamma_functions_within_4_ulp(name, dtype, has_fma):
    rng = np.random.default_rng(0)
    near_zeros = rng.integers(1, 3, 300) + rng.uniform(-1, 1, 300) * 2 ** rng.uniform(-40, 0, 300)
    x = [rng.uniform(0, 12, 1500), rng.uniform(0, 175, 300), 2 ** rng.uniform(-120, 7, 300), near_zeros]
    x += [2 ** rng.uniform(0, 120, 300)] if name == "gammaln" else [-part for part in x]
    x = np.concatenate(x).astype(dtype)
    x = x[(x > 0) | (x != np.rint(x))]
    actual = run(name, x, has_fma=has_fma)
    exact = from_mpmath(mpmath.loggamma if name == "gammaln" else mpmath.gamma, x)
    errors = ulp_errors(name, actual, exact, [x])
    assert errors.max() <= 4, x[errors.argmax()]
    assert_identical(run(name, x, lanes=1, has_fma=has_fma), actual, x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_registers_and_single_lanes_scale_alike(dtype):
    """AVX-512 has an instruction for the last step of an exponential."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    edges = [rng.uniform(end - 40, end + 40, 2000) for end in np.log([info.tiny, info.max], dtype=float)]
    x = np.concatenate([*edges, any_bits(rng, np.dtype(dtype), 2000), [np.inf, -np.inf, 0]], dtype=dtype)
    function = lt.jit(lambda x: (np.exp(x), np.exp2(x * 1.44), 2.7**x))
    for native, alone in zip(function(x), ("exp", "exp2", "power"), strict=True):
        with np.errstate(all="ignore"):
            operands = {"exp": [x], "exp2": [x * dtype(1.44)], "power": [np.full_like(x, 2.7), x]}[alone]
        assert_identical(native, run(alone, *operands, lanes=1), x)
