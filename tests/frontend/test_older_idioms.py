"""`np.ndarray(shape)`, `.flat`, `np.ndenumerate`, an assigned shape, and `where=` without `out=`."""

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import check_compiled, from_source, sample
from tests.frontend.snippets import check_error, check_native, check_refused, check_traced, lines

GOOD = lines("""
z = np.ndarray((k, 4), 'f4'); z[:] = w; q = np.ndarray(shape=3); q[:] = 1; z, q, isinstance(z, np.ndarray)
y.flat[7], y.flat[-1], x.flat[2:9:3], t.flat[at], y.flat[b.ravel()], y.flat[[[1], [2]]], len(x.flat)
z = x.flat[:3]; z[0] = 9; y.flat[::5] += 1; t.flat[at[0]] = 7; t[:, 1].flat[at] = w; x, y, t, y.flat.copy()
x.flat = w[:3]; y.flat[b.ravel()] = [1, 2]; n.flat[:2] = at; t.flat[3:] = []; x, y, n, t, sum(w.flat)
z = x + 1; same, row = z, z[0]; z.shape = 2, -1; z[0, 1] = 5; q = z.T; q.shape = 1, *q.shape; same, row, q
np.where(b, np.divide(x, w, where=b, out=None), 0), np.add(w, 1, where=b, out=None)[b], s.flat[0]
""")


@pytest.mark.parametrize("snippet", GOOD)
def test_as_numpy(snippet):
    check_traced(snippet)
    check_native(snippet)


@pytest.mark.parametrize("snippet", ["x.flat[20]", "z = x + 1; z.shape = 7; z", "np.ndarray(-k)"])
def test_errors(snippet):
    check_error(snippet)


@pytest.mark.parametrize(
    ("snippet", "text"),
    [
        ("x.shape = 20; x", "where the array was made"),
        ("z = (x + 1).T; z.shape = 20; z", "needs no copy"),
        ("z = x.flat; sum(z), sum(z)", "second use"),
        ("x.flat == 1", "this use"),
        ("x.flat.index", "this use"),
        ("x.flat", "cannot return"),
        ("x.flat[1:] = x[0]; x", "own elements"),
    ],
)
def test_refusals(snippet, text):
    check_refused(snippet, text)


def test_a_shape_is_not_assigned_on_only_some_paths():
    function = from_source("x", "z = x + 1\nif x[0, 0] > 9:\n    z.shape = -1\nreturn z[0]")
    with pytest.raises(lt.TraceError, match="where the array was made"):
        lt.kernel(function)(sample(3, 4))


def test_loops_over_elements_stay_loops_and_see_writes():
    def walk(x):
        total = 0.0
        for (i, j), value in np.ndenumerate(x):
            x[-1, j] += i
            total += value * j
        for k, value in enumerate(x.T.flat):
            x.flat[k] = value + 1
        return total

    check_compiled(lt.kernel, walk, sample(90, 70, dtype=float).T)
