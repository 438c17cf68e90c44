"""Writes at positions and through masks."""

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import assert_same, from_source, sample
from tests.frontend.snippets import (
    check_error,
    check_native,
    check_other_sizes,
    check_traced,
    lines,
)

GOOD = lines("""
x[at] = y; x[:, at[:3]] = x[:, :3] * 2; x
x[at[:, None], [0, 2]] = at[:, None]; x[at, 1] += 5; x[at[:0]] = 1; x
t[1, :, at[:2]] = t[0].T[:2] + 1; t[:, [2, 0], 1:] *= 2; t[[0, 0], ..., [1, 1]] = t[:, :, 0]; t
x[[0, k]] = x[[k, 0]]; x[np.arange(len(x)), n.argmax(1)] = 9; x.T[1:][[0, -1]] -= 1; x
v[v.argmax()] = 0; v[u] = u; v[np.array(3)] = 4; v
z = np.zeros((len(at), 4)); z[np.arange(len(at)), at] = 1; z[np.ix_(at[:2], [0, 1])] = 7; z
np.add.at(x, at, x[0]); np.maximum.at(x, (at, 0), 4); np.add.at(x, 1, 2); np.negative.at(w, at); x, w
np.add.at(u, at, np.int64(300)); np.subtract.at(n, (slice(None), at), 1.5); np.add.at(x, b, 1); u, n, x
x[b] = 0; x[b[:, 0]] = w; t[t[..., 0] > 0] = w; t[:, t[0] > 1] = [[1], [2]]; x, t
x[b] = np.arange(100)[:10]; x
s[s > 0] = 2; x[np.eye(5, 4, dtype=bool)] = w; x[b[:, 0], 1] = 3; x[b[:, 1], [0]] = 4; x
np.put_along_axis(x, n.argmax(1)[:, None], -1, 1); np.put_along_axis(w, at, at, None); x, w
np.put(y, at, [1, 2]); x.put(at * 9, at, 'wrap'); np.put(w, at * 9, 1, 'clip'); x, y, w
np.putmask(x, b, w[:3]); np.putmask(y, b, y * 2); np.putmask(n, b, 1); x, y, n
np.fill_diagonal(x, 0); np.fill_diagonal(y.T, [1, 2, 3]); np.fill_diagonal(t[:, :2, :2], s); x, y, t
x[np.diag_indices(k)] += 1; y[1:][np.diag_indices_from(y[1:])] = w; x[np.triu_indices(4, 1)] = 0; x, y
at[at] = at[::-1] + 1; at
""")
BAD = lines("""
x[at + 2] = 1; 0
x[:, at * 2] = 1; 0
x[at] = w[:3]; 0
x[at, [0, 1]] = 1; 0
x[b] = w; 0
x[b.T] = 1; 0
e[at] = 1; 0
e[:, at] = 1; 0
np.add.at(x, at)
np.add.at(w, at * 2, 1)
np.put(w, at * 2, 1)
np.diagonal(x)[0] = 1; 0
np.lib.stride_tricks.sliding_window_view(v, 2)[0] = 1; 0
np.fill_diagonal(t, 1)
""")


@pytest.mark.parametrize("snippet", GOOD)
def test_as_numpy(snippet):
    check_traced(snippet)
    check_other_sizes(snippet)


@pytest.mark.parametrize("snippet", GOOD)
def test_in_native_code(snippet):
    check_native(snippet)


@pytest.mark.parametrize("snippet", BAD)
def test_errors_as_numpy(snippet):
    check_error(snippet)


@pytest.mark.parametrize("decorator", [lt.jit, lt.kernel])
@pytest.mark.parametrize("where", [np.array([0, 0]), 0])
@pytest.mark.parametrize(
    ("start", "number"),
    [(np.uint8(1), 300), (np.uint8(1), -1), (np.uint64(2**63 + 1), 1), (np.float32(2**24), 1.00000001)],
)
def test_a_python_number_in_at_has_the_type_that_this_numpy_gives_it(decorator, where, start, number):
    def add(x, where, passed):
        np.add.at(x, where, number)
        np.add.at(x[1:], where, passed)
        return x

    def outcome(function):
        try:
            return function(np.full(2, start), where, number).tolist()
        except OverflowError:
            return OverflowError

    assert outcome(decorator(add)) == outcome(add)


def test_many_repeated_positions():
    def scatter(x, at):
        last, sums = np.zeros((len(x), 7), x.dtype), np.zeros((7, len(x)), x.dtype)
        last[:, at] = x
        np.add.at(sums, at, x.T)
        return last, sums

    x, at = sample(300, 1000, dtype=int), sample(1000, dtype=int) % 14 - 7
    assert_same(lt.jit(scatter)(x, at), scatter(x, at))


def test_a_bad_subscript_is_an_error_of_the_call():
    function = lt.jit(from_source("x, at", "x[:, at] = 1"))
    function(sample(3, 4), np.array([0, -4]))
    with pytest.raises(IndexError, match="index -5 is out of bounds for axis 1 with size 4"):
        function(sample(3, 4), np.array([0, -5]))


def test_a_negative_size_matters_only_on_the_path_that_is_taken():
    function = lt.kernel(from_source("x, k", "if x[0] > 0:\n x[0] = np.ones(k).sum()\nreturn x[0]"))
    assert function(np.array([-1.0]), -2) == -1
    assert function(np.array([1.0]), 3) == 3
    with pytest.raises(lt.ShapeError, match="negative dimension"):
        function(np.array([1.0]), -2)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_floats_that_are_added_to_uint32_wrap_both_ways():
    def add(total, at, values):
        np.add.at(total, at, values)
        return total

    arguments = np.array([0, 0, 0, 1]), np.array([-1.0, 2.0, 3.0, -2.0])
    assert lt.jit(add)(np.zeros(2, np.uint32), *arguments).tolist() == [4, 2**32 - 2]
