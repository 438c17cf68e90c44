import itertools
import math
import operator

import numpy as np
import pytest

import looptc as lt
from looptc.graph.dtypes import BFLOAT16
from looptc.graph.operations import PRIMITIVES
from tests.frontend.harness import cases, check, run, sample

UFUNCS = [primitive.ufunc for primitive in PRIMITIVES.values() if primitive.ufunc]
DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f4", "f8"]
EDGES = np.array([-np.inf, -2.5, -1, -0.0, 0.0, 1e-30, 0.5, 6.5, 3e19, np.inf, np.nan], np.float32)


def check_or_refuse(function, *args):
    """Where NumPy raises, so must we."""
    try:
        with np.errstate(all="ignore"):
            function(*args)
    except (TypeError, OverflowError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else OverflowError):
            run(function, *args)
        return
    check(function, *args, modes=[False])


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f4"])
def test_every_ufunc(ufunc, dtype):
    operands = [sample(2, 3, dtype=dtype), np.abs(sample(3, dtype=dtype))]
    check_or_refuse(lambda *xs: ufunc(*xs), *operands[: ufunc.nin])


@pytest.mark.parametrize("function", [operator.add, operator.truediv, operator.lt, operator.and_])
def test_promotion_between_arrays(function):
    for left, right in itertools.product(DTYPES, repeat=2):
        check_or_refuse(lambda *xs: function(*xs), sample(3, dtype=left), sample(2, 1, dtype=right))


@pytest.mark.parametrize(
    "scalar", [True, 3, -1, 300, 2**40, 2**63, -(2**70), 0.5, np.int16(3), np.float64(2)]
)
def test_scalars_as_constants_and_as_arguments(scalar):
    for dtype in DTYPES[1:]:
        for function in (lambda x, s: x + s, lambda x, s: s >= x, lambda x, s: x != s):
            check_or_refuse(function, sample(3, dtype=dtype), scalar)
            check_or_refuse(lambda x, function=function: function(x, scalar), sample(3, dtype=dtype))


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_int64_against_uint64(name):
    signed, unsigned = np.array([[-1], [0], [2**63 - 1]]), np.array([0, 2**63 - 1, 2**63, 2**64 - 1], "u8")
    check(lambda a, b: (getattr(operator, name)(a, b), getattr(operator, name)(b, a)), signed, unsigned)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_powers_are_accurate_over_the_whole_range(dtype):
    exponents, rng = [5, 6, 11, 16, -3, -16, 1.5, 2.5, -0.5, -1.5], np.random.default_rng(0)
    x = (2 ** (rng.uniform(-1, 1, 30_000) * np.finfo(dtype).maxexp / rng.choice([1, 6, 16], 30_000))).astype(
        dtype
    )
    for exponent, found in zip(exponents, lt.kernel(lambda x: [x**n for n in exponents])(x), strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_array_max_ulp(found, (x.astype(float) ** exponent).astype(dtype), 3)


@pytest.mark.parametrize(
    "exponent", [0, 1, 2, 3, 4, 5, -1, -2, 0.5, 2.0, 1.5, 2.5, -0.5, -1.5, 6, 13, -3, -12]
)
def test_constant_powers_at_the_edges(exponent):
    with np.errstate(all="ignore"):
        expected = EDGES**exponent
    actual = run(lambda x: x**exponent, EDGES)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), ~numbers)
    np.testing.assert_array_max_ulp(actual[numbers], expected[numbers], 4)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@cases(
    lambda x, n: (-x, +x, abs(x), ~n, 2 - x, 2 / x, 7 // n, 7 % n, 2**x, 1 << abs(n), 5 | n, n ^ 3),
    lambda x, n: (divmod(n, 3), divmod(7, n), np.divmod(x, 0.5)),
    lambda x, n: (n**3, n**0, (n > 0) ** 2, (n > 0) ** 3, np.float_power(n, 2), x[0, 0] ** 0.5),
    lambda x, n: (np.add(n, 100, dtype=np.float32), np.multiply(x, n, dtype="f8")),
    lambda x, n: np.add(x, 1, dtype=np.int32, casting="unsafe"),
    lambda x, n: (np.add.outer(x, n), np.less.outer(n, 2.5), np.maximum([x[0, 0], 2.0, n[0]], n)),
    lambda x, n: (np.where(x > 0, x, 0), np.where(n, 1, 2.5), np.where(x > 0, n, 1), np.where(True, n, x)),
    lambda x, n: (
        np.clip(x, -0.5, 0.5),
        x.clip(min=0),
        x.clip(None, n),
        np.clip(n, -999, 999),
        n.clip(0, 2.5),
    ),
    lambda x, n: (np.clip(x, 1, -1), np.clip(x, np.nan, 1), np.clip(x, None, None)),
    lambda x, n: (np.round(x), x.round(2), np.around(x * 100, -1), n.round(), (n * 7).round(-1)),
    lambda x, n: (x.astype(int), x.astype("?"), n.astype(np.float32), np.astype(n, "u1"), x.astype(n.dtype)),
    lambda x, n: (x.copy(), np.copy(x), x.astype(x.dtype), x.astype(x.dtype, copy=False), x.real, x.imag),
    lambda x, n: (np.float32(2) * n, np.float64(x), np.int8(x[0, 0]), np.bool_(n), np.float32([1, 2, 3]) + n),
    lambda x, n: (x + [1, 2, 3], x * range(3), np.arange(3) - x, x[0, 0] + n[0]),  # noqa: RUF005
)
def test_elementwise(function):
    check(function, sample(2, 3), sample(3, dtype="i1"))


def test_rounding_and_clipping_at_the_edges():
    check(lambda x: (np.round(x), np.clip(x, 0, 1), np.where(x, 1, 0)), EDGES)


def powers_of_a_half(x, p):
    changed, own = x.copy(), np.full(1, p, x.dtype)
    changed **= p
    arrays = [x**p, x**0.5, x ** (p + 1e-11), x**0.50000000001, changed, x**own, x ** own[0]]
    arrays += [np.power(x, p), np.power(x, 0.5), np.float_power(x, 0.5).astype(x.dtype)]
    scalars = [x[0] ** p, x[1] ** 0.5, x[0, ...] ** p, np.power(x[0], p), np.power(x[1], 0.5)]
    return np.concatenate([*arrays, np.stack(scalars)])


@pytest.mark.parametrize("dtype", [BFLOAT16, np.float16, np.float32, np.float64, np.complex128])
def test_only_some_powers_of_a_half_are_square_roots(dtype):
    x, kernel = np.array([-0.0, -np.inf, 0.0, np.inf, 1, np.nan], dtype), lt.kernel(powers_of_a_half)
    for exponent in (0.5, 3.0, 1.5):
        with np.errstate(invalid="ignore"):
            found, wanted = kernel(x, exponent), powers_of_a_half(x, exponent)
        assert found.dtype == wanted.dtype
        # The text shows the signs of zeros, and of no NaN.
        assert str(found.tolist()) == str(wanted.tolist())


def test_pythons_own_power_of_a_half_is_no_square_root():
    kernel = lt.kernel(lambda x, p: (x**p, x**0.5, math.pow(x, p), x ** np.float64(p)))
    assert str([*map(float, kernel(-0.0, 0.5))]) == str([0.0] * 4)
    assert kernel(-math.inf, 0.5) == (math.inf,) * 4


def test_negative_integer_powers_raise():
    for function in (lambda x, p: x**-1, lambda x, p: x**p):
        with pytest.raises(ValueError, match="negative integer powers"):
            run(function, np.arange(3), -1)
