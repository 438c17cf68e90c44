"""NumPy calls and statements that a kernel compiles as loops of their own."""

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import assert_same, check, check_compiled, from_source, sample

ROWS = np.array([3, -1, 0, 3, 1])


@pytest.mark.parametrize(
    "body",
    [
        "x[at] = x",
        "x[:, at[:3]] = x[:, :3] * 2",
        "x[at[:, None], [0, 2]] = at[:, None]",
        "x[at, 1] += 5",
        "at[at] = at[::-1] + 1",
        "x[at[:0]] = 1",
        "y = np.stack([x, x])\ny[1, :, at[:2]] = x.T[:2] + 1\nreturn y",
        "for k in range(4):\n p = k + np.argmax(x[k:, k])\n x[[k, p]] = x[[p, k]]",
        "np.add.at(x, at, x[0])\nnp.maximum.at(x, (at, 0), 4)\nnp.add.at(x, 1, 2)",
        "x[x > 0] *= 3",
        "m = x > 0\nx[m] = x[m] + (x * x)[m]\nreturn x[x > 99], x[x[:, 0] > 0], x[~m].sum()",
        "for k in range(4):\n m = at == k\n if m.any(): x[k] = x[m].max(axis=0)",
        "s = 0\nfor i in range(7):\n s += at[i:][at[i:] * 0].sum()\nreturn s",
        "return np.nonzero(x > 2), np.where(at), np.flatnonzero(x)",
        "s = 0\nfor i, j in np.ndindex(x.shape):\n s += x[i, j] * j\n x[i, j] = s + i",
        "for i, j, k in np.ndindex(2, len(at), 3):\n x[j, k] += i + at[j]",
        "return x.cumsum(), np.cumsum(x > 0, axis=1), np.cumprod(x, 0, np.int8), x[:0].cumsum(0)",
        "y = np.zeros(30, int)\nfor i in range(2, 7):\n y[i * i :: i] = i\nreturn y",
        "for i in range(5):\n for v in x[i]:\n  if v > 7: break\n else:\n  at[i] = 9\n  continue\n x[i] = 0",
        "i = 0\nwhile i < 5:\n if at[i] < -1: break\n i += 1\nelse:\n i = -1\nreturn i",
    ],
)
def test_as_numpy(body):
    check_compiled(lt.kernel, from_source("x, at", body), sample(5, 4, dtype=int), ROWS)


@pytest.mark.parametrize(
    "head",
    ["i in prange(n)", "(i,) in points(n)", "_, i in enumerate(prange(n))", "i in reversed(prange(n))"],
)
def test_a_loop_stays_one_whatever_its_range_is_called(head):
    body = f"for k in range(3):\n n = at[k] % 4\n for {head}: x[k] = 2 * x[k] + i"
    function = from_source("x, at", body, prange=range, points=np.ndindex)
    check_compiled(lt.kernel, function, sample(5, 4, dtype=int), ROWS)


def test_a_mask_serves_data_that_selects_all_or_nothing():
    function = from_source("x", "x[x > 0] += 1\nreturn x[x > 0]")
    compiled = lt.kernel(function)
    for x in (sample(40), np.ones(40, np.float32), np.zeros(40, np.float32)):
        assert_same(compiled(x.copy()), function(x.copy()))


def test_bad_subscripts_and_lengths_are_errors():
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0 with size 4"):
        lt.kernel(from_source("x, at", "x[at] = 1"))(sample(4), np.array([0, 7]))
    with pytest.raises(ValueError, match="broadcast"):
        lt.kernel(from_source("x, at", "x[x > 0] = at"))(np.ones(4), np.array([0, 7]))


def test_diagonals():
    check(lambda x: (np.trace(x), x.T.trace(), np.diag(x) + 1, np.diag(x[0])), sample(3, 4))
