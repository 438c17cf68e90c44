"""Fits, windows, bits, histograms of several dimensions, and other routines made of simpler ones."""

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import assert_same, check_compiled, sample
from tests.frontend.snippets import (
    NATIVE_STEP,
    check_error,
    check_in_type,
    check_native,
    check_other_sizes,
    check_traced,
    lines,
)

GOOD = lines("""
np.hanning(len(v)), np.hamming(at[0]), np.blackman(at[4]), np.bartlett(at[1]), np.bartlett(k + len(w))
np.packbits(b), np.packbits(n, 0, 'little'), np.packbits(e > 0, 0)
np.unpackbits(u), np.unpackbits(u[:, None], 0, bitorder='little')
np.apply_along_axis(np.sum, 0, x), np.apply_along_axis(lambda r, c: np.outer(r, r) * c, 1, t, k)
np.apply_along_axis(np.ptp, -1, w), np.apply_along_axis(np.cumsum, 0, n), np.apply_along_axis(np.median, 1, x)
np.histogram(v, 4, (v.min() / 2, v.max())), np.histogram(x, 3, (0, k)), np.histogram_bin_edges(n, 5)
np.histogram2d(x[:, 0], y[:, 0], (2, 3), [None, (-1, k)], weights=at), np.histogram2d(u, u, [0, 9, 99])
np.histogramdd(x[:, :3], 2, density=True), np.histogramdd(v, [[-1, 0, 2]]), np.histogramdd(e, 1)
np.insert(v, at[1], 7), np.insert(x, at[:1], w, 0), np.insert(x, at, y, 0), np.insert(w, [2, 0, 2], s)
np.insert(w, at[at > 2], 5), np.insert(x, at[at == 0], s, 1)
np.trim_zeros(at[2:]), np.trim_zeros(v * (v > 1), 'b'), np.trim_zeros(w * 0, 'f'), np.trim_zeros(b[0])
np.place(x, b, w[:3]); np.place(v[::2], v[::2] > 0, 9); np.place(w, w > 99, []); x, v, w
np.geomspace(s, 9, 5), np.geomspace(-1, -abs(w) - 1, k, False), np.geomspace(s, at[0], 1)
y[np.triu_indices_from(y, 1)], np.tril_indices(at[0], -1), np.triu_indices(len(w), k, 5)
x.ravel('F'), t.flatten('F'), y.reshape(-1, 1, len(y), order='F'), np.asarray_chkfinite(x), np.iterable(s)
z = v + 1; z.ravel('F')[1] = 9; z.reshape(1, -1, order='F')[0, 2] = 8; z.flatten('F')[3] = 7; z
np.broadcast_arrays(x[b[:, 0]][:, b[0]], s), np.broadcast_arrays(x[:, b[0]], y[:, :1])
np.polyadd(w, at), np.polysub(s, n[0]), np.array_equiv(x[:1], x[0]), np.array_equiv(x, v)
np.interp(v * 3, w, x[0], period=k), np.interp(s, at, at * 2, period=-7)
""")
BAD = lines("""
np.packbits(x)
np.unpackbits(n)
np.packbits(b, bitorder='middle')
np.apply_along_axis(np.sum, 1, e)
np.histogram(v, 4, (v.max(), v.min()))
np.histogram2d(v, w)
np.histogramdd(g[:, :2])
np.histogramdd(x, (2, 3))
np.insert(w, at[0] + 2, 1)
np.insert(w, at + 2, 1)
np.place(x, b, [])
np.place(x, w > 0, 1)
np.geomspace(at[2], 4)
np.triu_indices_from(v)
np.asarray_chkfinite(g)
np.interp(v, w, w, period=at[2])
np.polyfit(v, w, 1)
np.polyfit(v, v, -1)
""")


@pytest.mark.parametrize("snippet", GOOD)
def test_as_numpy(snippet):
    check_traced(snippet)
    check_other_sizes(snippet)
    check_in_type(snippet, np.float64)
    if GOOD.index(snippet) % NATIVE_STEP == 2 % NATIVE_STEP:
        check_native(snippet)


@pytest.mark.parametrize("snippet", BAD)
def test_errors(snippet):
    check_error(snippet)


def test_fits_in_a_loop():
    def fits(x, y):
        out = np.zeros((len(x) - 9, 3))
        for i in range(len(out)):
            out[i] = np.polyfit(x[i : i + 9], y[i : i + 9, 0], 2)
        return out, np.polyfit(x, y, 1, w=x + 1), np.polyfit(x[x > 1], y[x > 1, 1], 1)

    check_compiled(lt.kernel, fits, np.linspace(0, 3, 40), sample(40, 2, dtype=float))
    with pytest.warns(np.exceptions.RankWarning):
        lt.kernel(lambda x: np.polyfit(x, x, 2))(np.ones(5))


def test_a_function_along_an_axis_is_called_once_for_each_row():
    def jittered(x, rng):
        return np.apply_along_axis(lambda row: max(row) + rng.random(), 0, x)

    x = sample(3, 500)
    assert_same(lt.kernel(jittered)(x, np.random.default_rng(0)), jittered(x, np.random.default_rng(0)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_samples_on_the_edges_of_a_range_from_data(dtype):
    def counts(x, low, high):
        return np.histogram(x, 10, (x[1], high)), np.histogram2d(x, x[::-1], 7, [(low, high), None])

    compiled, rng = lt.kernel(counts), np.random.default_rng(0)
    for low, width in rng.uniform(2, 9, (20, 2)).round(1).tolist():
        x = np.r_[np.linspace(low, low + width, 71), np.linspace(low, low + width, 11)].astype(dtype)
        x[1] = x[0]
        np.testing.assert_equal(compiled(x, low, low + width), counts(x, low, low + width))
