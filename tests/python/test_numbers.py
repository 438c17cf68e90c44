"""Python's numbers are Python's, and elementwise arithmetic gives NumPy's bits."""

import math
import operator
import random
import sys

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import from_source
from tests.python.harness import SMALL as X
from tests.python.harness import calling, compiles, compiles_for, native, needs_python, same_as_python, seen

EDGES = [0, 1, -1, 2, 63, 64, 2**31, -(2**32) + 5, 3037000500, 2**62, 2**63 - 1, -(2**63)]


def outcome(function, *args):
    return seen(lambda _: function(*args), None)[0]


@pytest.mark.parametrize(
    "expression",
    [
        *(f"a {x} b" for x in ("+", "-", "*", "//", "%", ">>", "^")),
        "-a",
        "abs(a)",
        "a + 5",
        "a << b % 70",
        "a ** (b % 70 - 2)",
    ],
)
def test_ints_never_wrap(expression):
    function = from_source("x", f"a, b = int(x[0]), int(x[1])\nreturn {expression}")
    compiled = lt.kernel(function)
    for pair in ((a, b) for a in EDGES for b in EDGES):
        assert outcome(compiled, np.array(pair)) == outcome(function, np.array(pair)), pair


@pytest.mark.parametrize(
    "expression",
    ["a * b % m", "(a * b + c) % m", "(a * a - b * c) % m", "(a * b + c) & (2**62 - 1)", "a * b % 2**40"],
)
def test_a_wide_product_is_reduced_natively(expression):
    body = f"for i in range(len(x)):\n a, b, c, m = [int(v) for v in x[i]]\n out[i] = {expression}"
    function, rng = from_source("x, out", body), np.random.default_rng(0)
    x = rng.integers(-(2**63), 2**63, (3000, 4)) >> rng.choice([0, 0, 1, 20, 40], (3000, 4))
    x[: len(EDGES) - 2, 3] = EDGES[1:-1]
    found, expected = np.zeros((2, len(x)), np.int64)
    # It writes to an argument, so Python cannot take over.
    lt.kernel(function)(x, found)
    function(x, expected)
    assert found.tolist() == expected.tolist()


@compiles
def test_an_int_that_a_loop_grows(decorate):
    @decorate
    def f(n):
        digest, halves, cubes = 7, 0.0, 0
        for i in range(n):
            digest = digest * 31 + i
            halves += 1 / 2**i
            cubes += i * 10**17
        return digest, round(halves * 1e9), cubes

    return f(5), f(80)


def test_an_overflow_after_a_write_is_an_error_and_no_wrong_value():
    @lt.kernel
    def powers(out):
        value = 1
        for i in range(len(out)):
            value *= 3
            out[i] = value % 1000

    with pytest.raises(OverflowError, match="outgrown"):
        powers(np.zeros(50, int))


def test_counting_needs_no_check():
    def f(x, n):
        count = total = 0
        for i in range(n):
            if x[i] > 0:
                count += 1
                total += i % 7 if x[i] > 2 else 1
        return count, total

    assert "raise" not in str(lt.kernel(f, dynamic=True).lower(X, 4))


FLOATS = [0.0, -0.0, 0.5, -1.0, 1.0, 2.0, -2.5, 1e3, 1e200, math.inf, -math.inf, math.nan]
CALLS = ["sqrt", "log", "log2", "log1p", "exp", "cosh", "sin", "asin", "acosh", "atanh", "floor"]


@pytest.mark.parametrize(
    "expression",
    [
        *(f"math.{name}(a)" for name in CALLS),
        "int(a)",
        "a / b",
        "a // b",
        "a % b",
        "a ** b",
        "a ** 2",
        "math.pow(a, b)",
        "math.fmod(a, b)",
    ],
)
def test_floats_raise_where_pythons_do(expression):
    value = from_source("a, b", f"return {expression}", math=math)
    compiled = lt.kernel(value)
    for pair in ((a, b) for a in FLOATS for b in FLOATS):
        if "Error" in (expected := outcome(value, *pair)):
            assert outcome(compiled, *pair) == expected, pair
        else:
            assert compiled(*pair) == pytest.approx(value(*pair), rel=1e-14, nan_ok=True), pair


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4", "f8", "?"])
@pytest.mark.parametrize(
    "body",
    [
        "v = 255 if a[i] > 0 else a[i]\nout[i] = (v + 1) / 256",
        "v = 0.1 if a[i] > 0 else a[i]\nout[i] = v",
        "v = 1000\nif a[i] > 0: v = a[i]\nout[i] = (v < a[0]) + float(abs(v) + max(v, 7))",
        "v = True if a[i] > 0 else a[i]\nout[i] = v + v",
        "best = math.inf\nfor x in a[:i]: best = min(best, x)\nout[i] = best",
        "total = 0\nfor x in a[:i]: total += x\nout[i] = total + 200",
    ],
)
def test_a_python_number_and_a_numpy_one_in_one_name(body, dtype):
    source = "out = np.zeros(len(a))\nfor i in range(len(a)):\n " + body.replace("\n", "\n ") + "\nreturn out"
    function, a = from_source("a", source, math=math), np.array([3, 0, 200, 0, 100]).astype(dtype)
    same_as_python(lambda decorate: decorate(function)(a), lt.kernel)


@compiles
def test_a_sum_that_stays_pythons_zero(decorate):
    @decorate
    def positive(x, divides):
        total, count, best = 0, 0, -math.inf
        for value in x:
            if value > 0:
                total += value
                count += 1
                best = max(best, value)
        return total / count if divides else total, best

    stamps = np.array([1700000000123456789, 1700000000123456799])
    return [
        outcome(positive, x, divides)
        for x in (X, -X, X[:0], stamps, X.astype("f4"))
        for divides in (False, True)
    ]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8"])
@pytest.mark.parametrize("value", ["x[0]", "float(x[0])", "np.nan_to_num(x).astype(int)[0]"])
def test_a_scalar_that_an_integer_array_cannot_hold(dtype, value):
    function = from_source("x", f"out = np.zeros(2, {dtype!r})\nout[1] = {value}\nreturn out")
    compiled = lt.kernel(function)
    for number in (7.9, 300.0, -1.5, *[math.nan] * (dtype != "u1")):
        if dtype != "u1" or value != "x[0]" or 0 < number < 256:
            assert outcome(compiled, np.array([number])) == outcome(function, np.array([number]))


@compiles
def test_types_and_identities(decorate):
    @decorate
    def f(x, s, n):
        kinds = (
            type(s) is float,
            type(n),
            type(x) is np.ndarray,
            x.dtype.type is np.float64,
            type(x[0]) is np.float64,
        )
        return (
            kinds,
            (s > 1) is True,
            (x[0] > 0) is True,
            (x[0] > 0) is np.True_,
            f"{n:03}",
            x.item(1),
            x[:1].item(),
        )

    return f(X, 2.0, 3), f(X, 0.5, 4)


@compiles
def test_a_caught_division_by_zero(decorate):
    @decorate
    def f(x, s):
        try:
            k = 1 / s
        except ZeroDivisionError:
            k = 0.0
        return x * k

    return f(X, 2.0), f(X, 0.0)


@compiles
def test_errstate_around_the_call(decorate):
    f = decorate(lambda x: 1 / (x - 1))
    quiet = f(X)
    with np.errstate(divide="raise"):
        return quiet, outcome(f, X)


@needs_python
def test_errstate_inside(decorate):
    @decorate
    def f(x):
        with np.errstate(all="raise"):
            return 1 / (x * x * x - 1)

    return f(np.ones(50_000))


@pytest.mark.parametrize(
    "body",
    [
        "return a * 10 - b, b - a * a",
        "a += 0.1 * b\nb -= a * a",
        "for _ in range(100):\n a += 0.01 * b\n b -= 0.01 * a",
        "t = 0.0\nfor i in range(len(a)):\n t += a[i] * b[i]\n a[i] = t",
        "return np.cumsum(a * b)",
        "return np.tile([4.0, 0.25], 20_000).prod() + (a[:64] + 0.5).prod()",
        "p = 1.0\nfor v in a: p *= v + 0.54\nreturn p",
    ],
)
def test_numpys_bits(body):
    function, operands = from_source("a, b", body), np.random.default_rng(0).random((2, 999))

    found, expected = operands.copy(), operands.copy()
    results = lt.kernel(function)(*found), function(*expected)
    assert (
        operator.eq(*(np.array(x, float).tobytes() for x in results))
        and found.tobytes() == expected.tobytes()
    )


@pytest.mark.python
def test_a_size_that_meets_a_huge_int_is_left_to_python():
    def f(x, n):
        x += 1
        return max(10**24, 2 * n)

    def program(decorate):
        function, x = decorate(f), np.zeros(2)
        return [function(x, n) for n in (2, 3, 4)], x

    same_as_python(program, lt.jit)


_TYPED = {
    "True": "i % 2 == 0",
    "int": "i - 3",
    "float": "i / 10",
    "complex": "i * 0.5j",
    **{name: f"np.{name}(x[i] * 37)" for name in ("uint8", "int16", "int64")},
    **{name: f"np.{name}(x[i] / 10)" for name in ("float32", "float64")},
}
_USES = [
    *("v", "v + 1", "v * 0.1", "200 * v", "v * v", "v / 3", "-v", "abs(v)", "v == 0.1", "v + np.float32(1)"),
    *(
        "np.square(v)",
        "np.sqrt(abs(v))",
        "v * np.int8(3)",
        "np.where(i > 2, v, np.float32(2))[()]",
        "v is True",
    ),
    *("(small * v).sum()", "total + v", "v ** 2", "np.array([v])[0]", "v.real", "v.imag", "1j * v"),
]


@pytest.mark.parametrize("seed", range(12))
def test_a_name_keeps_the_type_of_each_path(seed):
    choose = random.Random(seed)
    first, second, third = choose.choices([*_TYPED.values()], k=3)
    lines = [
        *("found, total = [], 0", "for i in range(len(x)):", f"    v = {first} if x[i] > 3 else {second}"),
        *("    if x[i] == 1:", f"        v = {third}", "    total += v"),
        f"    found.append(({', '.join(choose.sample(_USES, 4))}))",
        "return found, total",
    ]
    function = from_source("x, small", "\n".join(lines))
    with np.errstate(all="ignore"):
        same_as_python(calling(function, [(np.arange(40) % 7, np.ones(2, np.float32))]), lt.kernel)


_LARGE = np.array([2**53 + 1, -(2**63), 2**63 - 1, 3, 0, -7, 10**18 + 7, 2**62 + 2**9, 2**54 + 2, 2**61 - 1])


@native(
    np.concatenate([_LARGE, np.random.default_rng(0).integers(-(2**63), 2**63, 90) >> np.arange(90) % 20])
)
def test_large_ints_are_not_rounded_first(x):
    found = []
    for a in x:
        for b in x:
            if b:
                found.append((int(a) / int(b), int(a) < float(b), float(a) >= int(b), float(b) == 2**53 + 1))
    return found


@compiles_for((_LARGE, 0), (_LARGE, 3), (_LARGE[:0], 3))
def test_an_int_that_shares_a_name_with_a_float_is_not_rounded(x, position):
    chosen = sys.maxsize
    for i in range(len(x)):
        chosen = int(x[i]) if i == position else 0.5 if i < position else chosen * 3
    return chosen


def test_complex_infinities_and_nans_are_clipped_and_raised_as_in_numpy():
    parts = [0, 1, -2.5, 0.5, np.inf, -np.inf, np.nan]
    z = np.array([complex(a, b) for a in parts for b in parts])
    for function, args in ((np.clip, (z[:, None, None], z[:, None], z)), (np.power, (z[:, None], z))):
        with np.errstate(all="ignore"):
            found, expected = lt.kernel(lambda *args, f=function: f(*args))(*args), function(*args)
        np.testing.assert_allclose(found.view(float), expected.view(float), rtol=1e-13, atol=1e-15)


@compiles_for(*((np.ones(2, np.uint8), value) for value in (2.5, 300.0, math.inf, math.nan)))
def test_a_float_must_fit_where_a_mask_puts_it(x, value):
    y = x + 1
    y[x > 0] = value
    return y


_NEAR_TIES = np.concatenate(
    [
        (np.arange(-2000, 2000) + 0.5) / 10.0 ** (np.arange(4000) % 4),
        np.random.default_rng(0).normal(size=2000) * 10.0 ** (np.arange(2000) % 50 - 30),
        [np.nan, np.inf, -np.inf, -0.0, -0.004, 5e-324, 1e308, 2.0**52 + 1, 2.0**53 / 100, 2.675],
    ]
)


@native(_NEAR_TIES)
def test_a_float_is_rounded_to_digits_by_its_exact_value(x):
    found = []
    for value in x:
        value = float(value)
        found.append((round(value, 0), round(value, 1), round(value, 2), round(value, 3), round(value, 22)))
    return found


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_each_path_rounds_to_digits_as_its_own_type_does(dtype):
    def f(x):
        found = np.zeros((len(x), 2))
        for i in range(len(x)):
            either = float(x[i]) if i % 3 else x[i]
            found[i, 0], found[i, 1] = round(either, 2), round(either if i % 5 else i, 2)
        return found

    x = (np.arange(400, dtype=dtype) + 0.5) / 100
    np.testing.assert_array_equal(lt.kernel(f)(x), f(x))


def _repeated_in_place(x):
    items = [1, 2]
    items *= x[0]
    return items


@pytest.mark.python
@pytest.mark.parametrize("function", [lambda x: (1.5, 2) * x[0], lambda x: x[0] * [1, 2], _repeated_in_place])
def test_a_numpy_scalar_times_a_sequence_repeats_it_or_raises(function):
    same_as_python(calling(function, [np.array([2, 3]), np.array([2.0, 3]), np.array([True])]), lt.jit)
