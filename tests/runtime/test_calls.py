"""The short ways into and out of compiled code: nested arguments, views and arrays whose size is data."""

import gc
import tracemalloc
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt

Pair = namedtuple("Pair", "low high")
X = np.arange(24.0).reshape(4, 6)


def test_arguments_that_nest_differently_are_told_apart():
    def combine(parts):
        first, second = parts.values() if isinstance(parts, dict) else parts
        return (first - 2 * second) * (type(parts) is list or 3) + isinstance(parts, Pair)

    compiled = lt.kernel(combine, dynamic=False)
    a, b = X[0], X[1]
    forms = [(a, b), [a, b], Pair(a, b), {"a": a, "b": b}, {"b": b, "a": a}, OrderedDict(a=b, b=a)]
    for parts in forms * 2:
        assert_array_equal(compiled(parts), combine(parts))
    assert_array_equal(compiled(parts=(a, b)), combine((a, b)))
    assert len(compiled.variants) == len(forms) + 1
    with pytest.raises(ValueError, match="too many values"):
        compiled((a, b, a))


def test_nested_arguments_are_not_flattened_again(monkeypatch):
    def scale(settings, *, z):
        return settings["data"][0] * settings["by"].high + z.imag

    compiled = lt.kernel(scale)
    compiled({"data": [X], "by": Pair(1.0, 2.0)}, z=1j)
    monkeypatch.setattr("looptc.api.function.flatten_call", None)
    assert_array_equal(compiled({"data": [X], "by": Pair(1.0, 5.0)}, z=3j), X * 5 + 3)


@pytest.mark.parametrize("dynamic", [False, True])
def test_views_of_an_argument(dynamic):
    def views(x, k):
        return x[k:, ::2], x[::-1, 1], x[k:k], x.T[k // 2], x[1:, :k].reshape(-1, k)[:, 0], x[k, k, ...]

    compiled = lt.kernel(views, dynamic=dynamic)
    for k in (2, 3, 1):
        for found, expected in zip(compiled(X, k), views(X, k), strict=True):
            assert_array_equal(found, expected, strict=True)
            assert np.shares_memory(found, X) == np.shares_memory(expected, X)


def test_an_array_whose_size_is_data_owns_its_memory():
    above = lt.kernel(lambda x, limit: x[x > limit])
    assert above(X, 99.0).shape == (0,)
    found = above(X, 20.0)
    assert found.flags.owndata and found.flags.writeable and found.base is None
    found.resize(5, refcheck=False)
    assert found.tolist() == [21, 22, 23, 0, 0]
    assert np._core.multiarray.get_handler_name() == np._core.multiarray.get_handler_name(np.ones(3))

    tracemalloc.start()
    for _ in range(1000):
        above(X, 2.0)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 20_000


def box_sums(x, radius, steps):
    out = np.zeros_like(x)
    for _ in range(steps):
        for i in range(radius, len(x) - radius):
            for j in range(-radius, radius + 1):
                out[i] += x[i + j]
    return out


def test_a_small_int_that_sets_a_size_is_a_constant_until_it_changes():
    x, compiled, counts = np.arange(50.0), lt.kernel(box_sums), []
    for radius, steps in [(2, 3), (2, 5), (3, 5), (4, 1), (2, 2)]:
        assert_array_equal(compiled(x, radius, steps), box_sums(x, radius, steps))
        counts.append(len(compiled.variants))
    assert counts == [1, 1, 2, 2, 2]


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_int_stays_an_argument_if_dynamic_is_given(dynamic):
    x, compiled = np.arange(50.0), lt.kernel(box_sums, dynamic=dynamic)
    for radius in (2, 3):
        assert_array_equal(compiled(x, radius, 1), box_sums(x, radius, 1))
    assert len(compiled.variants) == 1
