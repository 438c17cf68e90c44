import math

import numpy as np
import pytest

import looptc as lt
from looptc.frontend.compute.tensors import tensor
from looptc.frontend.tracing import trace
from looptc.runtime.signature import StaticArgument
from tests.frontend.harness import assert_same, cases, check, sample
from tests.reference import bind, evaluate

X = sample(6, 4)


@cases(
    lambda x, n: (x * n, x[n], x[:n], x[-n:], x[::n], x.sum(axis=n - 2), x**n, np.roll(x, n, 0)),
    lambda x, n: (
        n + 1,
        -n,
        ~n,
        abs(-n),
        n // 2,
        n % 2,
        -7 // n,
        7 % -n,
        n / 2,
        n**2,
        2**n,
        n**-1,
        divmod(n, 2),
    ),
    lambda x, n: (n << 70, n & 1, n * 2**62, n**4 * n**4, n == 2.0, n > 10**30, n.bit_length(), f"{n:03}"),
    lambda x, n: (min(n, 5), [0] * n, list(range(n)), {2: "a", 3: "b"}[n], isinstance(n, int), float(n)),
    lambda x, n: (np.zeros((n, len(x))), np.arange(n), np.float32(n), np.sqrt(n), np.int8(2) * n),
    lambda x, n: (
        x.reshape(n, -1),
        np.tile(x, n),
        np.pad(x, n),
        np.eye(n),
        np.split(x, n),
        np.where(x > 0, n, 0),
    ),
    lambda x, n: (x.size // len(x), len(x) % n, x / math.sqrt(x.shape[1]), x * x.shape[1] ** -0.5),
    lambda x, n: x[: int(np.ceil(len(x) / n))] + (1 if n else 2),
)
def test_ints(function):
    for n in (2, 3):
        check(function, X, n)


@cases(
    lambda x, s: (x * s, (1 - s) * x, x / (s**2 + 1), np.maximum(x, -s), x.astype(int) + s, np.full(2, s)),
    lambda x, s: (s, -s, abs(s), s // 0.2, s % 0.2, 2**s, s + True, isinstance(s, float)),
    lambda x, s: (np.exp(s) * x, np.float32(s), np.float32(2) * s, np.clip(x, -s, s), np.linspace(0, s, 3)),
)
def test_floats_stay_run_time_values(function):
    traced = trace(function, (X, 0.5), {})
    assert traced.arguments[1].pinned is None
    check(function, X, 0.75)
    assert_same(evaluate(traced, [X, 1.25]), function(X, 1.25))


@cases(
    lambda x, s, t: x * t if s > 0 else x,
    lambda x, s, t: x * math.sqrt(1 - s) * t,
    lambda x, s, t: x[: round(s * 4)] * min(s, t),
    lambda x, s, t: x * t if np.sqrt(s) < 1 else x,
)
def test_a_float_that_is_tested_stays_a_run_time_value(function):
    assert [argument.pinned for argument in trace(function, (X, 0.5, 2.0), {}).arguments[1:]] == [None, None]
    check(function, X, 0.5, 2.0)


@cases(lambda x, s, t: np.arange(0, 1, s) * t, lambda x, s, t: x * t if s > 0 else "no")
def test_a_float_is_pinned_when_python_needs_it(function):
    assert [argument.pinned for argument in trace(function, (X, 0.5, 2.0), {}).arguments[1:]] == [0.5, None]
    check(function, X, 0.5, 2.0)


def test_an_int_multiplier_is_one_variant():
    for x in (X, X.astype(np.int32), X.astype(np.int64)):
        traced = trace(lambda x, s: x * s, (x, 2), {})
        assert not traced.graph.shapes.conditions
        assert_same(evaluate(traced, [x, 8]), x * 8)


@pytest.mark.parametrize(
    ("function", "valid", "invalid"),
    [
        (lambda x, n: x + 1 if n > 1 else x - 1, 9, 1),
        (lambda x, n: x[n] + 1, 5, 6),
        (lambda x, n: x[n] + 1, 0, -1),
        (lambda x, n: x.astype(np.int8) + n, 127, 128),
        (lambda x, n: x * (n * n * n), 1000, 2**30),
        (lambda x, n: x * (12 // n), 5, 0),
    ],
)
def test_decisions_become_conditions(function, valid, invalid):
    traced = trace(function, (X, 2), {})
    assert_same(evaluate(traced, [X, valid]), function(X, valid))
    assert bind(traced, [X, invalid]) is None


@pytest.mark.parametrize("value", [True, 2**31, None, "sum", np.float32])
def test_other_values_are_static(value):
    assert trace(lambda x, v: x + 1, (X, value), {}).arguments[1] == StaticArgument("v", value)


def test_extents_equal_only_under_a_condition():
    def function(x):
        return x[::2] + x[1::2], np.stack([x[::2], x[1::2]]), x[::2].T @ x[1::2]

    traced = trace(function, (X,), {}, dynamic=True)
    assert_same(evaluate(traced, [sample(10, 3)]), function(sample(10, 3)))
    assert bind(traced, [sample(7, 3)]) is None


def test_a_symbolic_extent_of_one_broadcasts():
    check(lambda x, y: (x[1:] + y, x[1:, None] @ y.T), sample(2, 4), X)
    traced = trace(np.add, (sample(1, 4), X), {}, dynamic={(0, 0), (1, 0)})
    assert_same(evaluate(traced, [sample(1, 4), X[:3]]), sample(1, 4) + X[:3])
    assert bind(traced, [X, X]) is None


def test_named_dimensions():
    traced = trace(lambda a, b, c: a + b + c, tuple(tensor((n, 4), "f4") for n in "nnm"), {})
    first, second, third = (argument.shape[0] for argument in traced.arguments)
    assert first == second != third
    assert bind(traced, [X, X, X]) is not None
    assert bind(traced, [X, X, X[1:]]) is None
    with pytest.raises(lt.TraceError, match="value of n is needed"):
        trace(list, (tensor("n", "f4"),), {})
