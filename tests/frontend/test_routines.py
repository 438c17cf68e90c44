"""The NumPy functions that are written in terms of others."""

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import assert_same, sample
from tests.frontend.snippets import (
    NATIVE_STEP,
    check_error,
    check_in_type,
    check_native,
    check_other_sizes,
    check_refused,
    check_traced,
    lines,
)

STATISTICS = lines("""
x.mean(1, where=b), np.var(n, 0, where=b), np.std(x, where=b[0], keepdims=True), e.mean(0), s.std()
x.std(ddof=k), np.var(t, (0, 2), correction=1), np.var(x, 1, mean=x.mean(1, keepdims=True)), x.var(0, ddof=9)
n.mean(0, out=w), np.std(y, 1, out=x[:, 0]), np.mean(y, 1, out=at), n.var(dtype=np.float32)
np.ptp(n), np.ptp(t, (0, 1), keepdims=True), np.average(n), np.average(t, 1, returned=True)
np.average(x, 1, w), np.average(n, weights=y, returned=True), np.average(t, (2, 1), t[0].T, keepdims=True)
np.cov(x), np.cov(v), np.cov(x, y, rowvar=False), np.cov(w, w * w, ddof=0), np.cov(x[:1], rowvar=False)
np.corrcoef(y), np.corrcoef(v, v * v), np.corrcoef(w), np.cov(n, bias=True, dtype=np.float32)
np.nansum(g, 1), np.nanprod(g, 0, keepdims=True), np.nansum(n)
np.nansum(g[:, :2], initial=1), np.nansum(e, 0)
np.nanmax(g, 1), np.nanmin(g, 0), np.nanmax(g), np.nanmin(n, 1), np.nanmin(g, 1, initial=0), np.nanmax(s)
np.nanmean(g, 1), np.nanmean(n), np.nanvar(g, 0)
np.nanstd(g, 1, ddof=5), np.nanstd(x, where=b), np.nanvar(e, 0)
np.nanargmax(g, 0), np.nanargmin(g), np.nanargmin(n, 1, keepdims=True), np.nancumsum(g, 1), np.nancumprod(g)
np.nan_to_num(g), np.nan_to_num(n), np.nan_to_num(s), np.isposinf(g), np.isneginf(g)
np.nan_to_num(g, False, 1, 2, np.inf)
[np.linalg.norm(x, o, 1) for o in (None, 0, 1, 2, 3, -1, 0.5, np.inf, -np.inf)]
[np.linalg.norm(t, o, (2, 0), True) for o in (None, 'fro', 1, -1, np.inf, -np.inf)]
np.linalg.norm(n), np.linalg.norm(t, keepdims=True), np.linalg.norm(n, 1)
np.linalg.norm(s), np.linalg.norm(w, k)
np.linalg.vector_norm(t, axis=(0, 2), ord=1), np.linalg.vector_norm(x), np.linalg.matrix_norm(t, ord=1)
""")
BAD_STATISTICS = lines("""
np.nanargmax(g, 1)
np.nanmax(e, 0)
np.nanmean(g, dtype=int)
np.average(x, weights=w)
np.average(x, 0, w)
np.average(w, weights=w * 0)
np.var(x, ddof=1, correction=1)
np.linalg.norm(t, 1)
np.linalg.norm(w, 'fro')
np.linalg.norm(x, 3)
np.cov(t)
""")
ARRANGING = lines("""
np.diagonal(x), x.diagonal(1), np.diagonal(t, -1, 2, 0), np.diagonal(x, 9), np.diagonal(x, -k), e.diagonal()
np.trace(n), np.trace(t, 1, -1, 1), x.trace(-1, dtype=float)
np.linalg.trace(t), np.linalg.diagonal(t, offset=1)
np.diag(w, 1), np.diag(at, -k), np.diag(x, 1), np.diagflat(t[0, :2, :2]), np.diag(w[:0], 1)
z = x.copy(); d = np.diag(z); z += 1; d * 2, d.reshape(2, 2)
f = np.lib.stride_tricks.sliding_window_view; f(v, 5).mean(-1), f(x, (2, 3))
f = np.lib.stride_tricks.sliding_window_view; f(t, k, -1)[..., ::2, :], f(w, 0)
f = np.lib.stride_tricks.sliding_window_view; f(v, (2, 3), (0, 0)) + 1, f(x * 2, (2, 2))[::2, ::2].max((2, 3))
[np.pad(x, ((1, 2), (3, 0)), m) for m in ('constant', 'edge', 'reflect', 'symmetric', 'wrap')]
[np.pad(w, (9, 14), m) for m in ('reflect', 'symmetric', 'wrap')], np.pad(x[:1], k, 'reflect')
np.pad(e, ((0, 0), (1, 4)), 'wrap'), np.pad(n, 1, constant_values=(1.5, 2)), np.pad(w, 4, 'symmetric')
np.dstack([x, y]), np.dstack([w, w]), np.atleast_3d(s, w, x, t), np.unstack(t, axis=-2)
np.block([[x, y], [w, w]]), np.block([w, 1, s]), np.block(x), np.block([[[s]], [[1]]])
np.array_split(v, 5), np.array_split(w, 6), np.array_split(x, [1, -1], 1), np.hsplit(x, 2), np.hsplit(w, [1])
np.vsplit(t, 2), np.dsplit(t, [3, 1]), [np.rot90(t, i, (2, 1)) for i in range(-1, 4)], np.rot90(x)
np.rollaxis(t, 2), np.rollaxis(t, 0, 3), np.rollaxis(t, 1, -1), np.broadcast_arrays(x, w, 1)
np.broadcast_shapes(x.shape, (2, 1, 1)), np.resize(w, (3, k)), np.resize(e, 2), np.resize(x, 0)
np.delete(x, 1, 0), np.delete(w, -1), np.delete(x, [0, 2], 1), np.delete(v, slice(2, 9)), np.delete(x, k)
np.insert(w, 0, 1), np.insert(x, -1, at, 1), np.insert(n, k, 1.5, 0)
np.insert(x, 5, x[:2], 0), np.insert(w, 4, at)
np.repeat(x, [1, 0, 2, 1], 1), np.repeat(s, 3), w.repeat(k)
np.repeat(e, 2, 1), np.repeat(w, [2]), np.tile(s, (2, 1))
np.ediff1d(x), np.ediff1d(w, 1.0, w), np.fft.fftshift(x), np.fft.ifftshift(x, 0), np.diff(n, 2, 0, 1, n)
np.roll(e, 1), np.roll(s, 1), np.roll(t, (-7, k), (1, 1)), np.flip(s)
np.tril(t, -1), np.triu(w, k), np.squeeze(s)
np.stack([x, y], dtype=int, casting='unsafe'), np.concatenate([at, at], out=v[:10])
np.indices(x.shape), np.indices((k, 3), np.int8, True)
np.indices(()), x[np.ix_(at, [True, False, True, True])]
np.unravel_index(x.argmax(), x.shape), np.unravel_index(u, (2, 3, 4), 'F')
np.ravel_multi_index((u, u), (10, 12))
np.ravel_multi_index((at, at), (2, 3), ('wrap', 'clip'), 'F'), np.vander(w), np.vander(at, 3, True)
np.r_[w, 1, s], np.r_[0, at], np.r_[x, y], np.c_[x, at], np.c_[w, w], np.r_[1:3, 5], np.r_[k, 2.5]
np.fromfunction(lambda i, j: x[i, j] * i, x.shape, dtype=int), np.fromfunction(np.sin, (k,))
np.logspace(0, s, 5), np.logspace(1, k, 4, False, 2, np.float32), np.linspace(w, 9, 3, axis=-1)
""")
BAD_ARRANGING = lines("""
np.diagonal(w)
np.diagonal(x, 0, 1, 1)
np.lib.stride_tricks.sliding_window_view(w, 5)
np.lib.stride_tricks.sliding_window_view(x, 2)
np.pad(e, 1, 'reflect')
np.pad(x, -1, 'wrap')
np.pad(x, 1, 'edge', constant_values=1)
np.block([[x], x])
np.block([x, (x, x)])
np.array_split(x, 0)
np.vsplit(w, 2)
np.rot90(w)
np.delete(w, 4)
np.insert(w, 5, 0)
np.unravel_index(at, (9,))
np.unravel_index(at * 0, ())
np.ravel_multi_index((at,), (9,))
np.ix_(n)
""")
NUMERICS = lines("""
np.select([x > 1, b], [x, n], 7), np.select([b], [1]), np.select([s > 0], [s], 0.5), np.select([b[0]], [y])
np.choose(n % 3, [x, 1, w]), np.choose(n, [x, y], mode='wrap')
np.choose(at, w, mode='clip'), b.choose([1, 2])
np.isclose(g, g + 1e-07), np.isclose(g, g, equal_nan=True), np.isclose(x, 1, 0.5, w * w)
np.isclose(1, s), np.isclose(u, u[::-1], atol=2)
np.allclose(x, x + 1e-09), np.allclose(x, y), np.array_equal(g, g)
np.array_equal(g, g, True), np.array_equal(x, w)
np.isin(n, at), np.isin(x, [x[0, 0], 1], invert=True), np.isin(s, e), np.sinc(n)
np.sinc(x), np.sinc(s), np.fix(x * 3)
np.angle(x), np.angle(y, True), np.isreal(x), np.iscomplex(n)
np.polyval(w, x), np.polyval([1, 2, 3], n), np.polyval(w, 2.0)
np.vdot(x, y), np.vecdot(x, w), np.vecdot(x, y, axis=0)
np.vecdot(w, w), np.linalg.vecdot(n, n), np.vecdot(x, y, keepdims=True)
np.kron(x, n[:2, :3]), np.kron(w, t), np.kron(s, w)
np.kron(s, s), np.cross(x[:, :3], w[1:]), np.cross(n[:3], n[2:], axis=0)
np.linalg.cross(w[:3], w[1:]), [np.linalg.matrix_power(t[..., :3], i) for i in (0, 1, 2, 5)]
np.unwrap(v * 4), np.unwrap(n, axis=0, period=4.0), np.unwrap(x * 9, 5), np.linalg.outer(w, at)
np.linalg.multi_dot([y, y.T, y]), np.linalg.multi_dot([y.T, y, y[0]]), np.linalg.tensordot(x, w, axes=1)
np.trapezoid(x), np.trapezoid(n, at, axis=0), np.trapezoid(x, y)
np.trapezoid(w, dx=k), np.trapezoid(e, axis=0)
np.gradient(x), np.gradient(u, 0.5), np.gradient(t, 2, 0.3, axis=(2, 1), edge_order=2), np.gradient(w[:2])
z = np.cumsum(abs(v) + 1); np.gradient(v, z), np.gradient(y, z[:5], axis=0, edge_order=2)
[np.convolve(v, w, m) for m in ('full', 'same', 'valid')], np.convolve(at, u, 'same'), np.convolve(w, s)
[np.correlate(w, v, m) for m in ('full', 'same', 'valid')], np.correlate(u, u[:3]), np.correlate(w, w, 'same')
np.convolve(v, g[1], 'full'), np.convolve(b[0], b[1]), np.correlate(v, w, 'same')
z = np.cumsum(u % 3); np.searchsorted(z, u), z.searchsorted(x * 9, 'right')
z = np.cumsum(u % 3); np.searchsorted(z, 3), np.searchsorted(z[:0], w)
np.searchsorted([-np.inf, 0, 0, np.inf, np.nan], g), np.searchsorted([0, np.inf, np.nan], g, 'right')
np.digitize(n, [-3, 0, 4]), np.digitize(n, [4, 0, -3], True), np.digitize(g, np.cumsum(w * w))
z = np.cumsum(u % 3) - 9.0; np.interp(n, z, v[:19]), np.interp(g, z, u, -1, s), np.interp(s, [0], [1])
np.interp(n / 2, np.arange(6), g[1]), np.interp(g, [1], [2], 0, 3), np.interp(x, [-1, 1], [np.inf, np.inf])
np.bincount(u), np.bincount(u, v[:19], 12) * 2, np.bincount(u[:0], minlength=k)
np.bincount(b[0]), np.bincount(u[:0]), np.bincount(u * 20)
np.histogram(n, 6), np.histogram(e), np.histogram(s, k), np.histogram(v, density=True)
np.piecewise(x, [b, abs(x) > 1], [lambda z: -z, 1.0, np.exp]), np.piecewise(u, u > 2, [1.5])
np.gradient(g[3], np.arange(6.0)), np.convolve(w, w, 1)
np.histogram(x, 5, (-1, 1)), np.histogram(n, [-3, 0, 0, 4])
np.histogram(g, [-1, 0, 2], weights=np.ones_like(g) / 2, density=True)
""")
BAD_NUMERICS = lines("""
np.select([x], [x])
np.select([b], [x, x])
np.choose(at, [1, 2, 3, 4])
np.cross(w, w)
np.vecdot(x, at)
np.gradient(w[:1])
np.gradient(x, 1, 2, 3)
np.convolve(x, w)
np.convolve(w, w[:0])
np.searchsorted(x, 1)
np.digitize(x, at)
np.interp(x, w, at)
np.bincount(at)
np.bincount(w)
np.bincount(u, w)
np.bincount(n[0] - 9)
np.histogram(g)
np.searchsorted(w, 1, sorter=[0, 1])
np.piecewise(x, [b], [1, 2, 3])
""")
GOOD = STATISTICS + ARRANGING + NUMERICS
BAD = BAD_STATISTICS + BAD_ARRANGING + BAD_NUMERICS


@pytest.mark.parametrize("snippet", GOOD)
def test_as_numpy(snippet):
    check_traced(snippet)
    check_other_sizes(snippet)


@pytest.mark.parametrize("snippet", GOOD[::NATIVE_STEP])
def test_in_native_code(snippet):
    check_native(snippet)


@pytest.mark.parametrize("snippet", BAD)
def test_errors_as_numpy(snippet):
    check_error(snippet)


def test_counts_follow_the_data():
    function = lt.jit(lambda labels: np.bincount(labels, minlength=3))
    for labels in ([0, 0, 1], [7, 2, 7]):
        assert_same(function(np.array(labels)), np.bincount(labels, minlength=3))
    with pytest.raises(ValueError, match="negative"):
        function(np.array([1, -1, -9]))


def test_samples_on_the_edges_fall_in_numpys_bins():
    function = lt.jit(lambda x: np.histogram(x, 30))
    for dtype in (np.float32, np.float64):
        x = np.linspace(dtype(-0.7), dtype(2.2), 31)
        assert [part.tobytes() for part in function(x)] == [part.tobytes() for part in np.histogram(x, 30)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64])
def test_unwrap_of_integers_whose_differences_overflow(dtype):
    def unwrapped(x, limit):
        return np.unwrap(x), np.unwrap(x, limit, period=np.float32(7))

    x = np.array([100, 3, 127, 156, 120]).astype(dtype)
    assert_same(lt.jit(unwrapped)(x, 5.0), unwrapped(x, 5.0))


def test_integers_are_not_padded_with_nan():
    with pytest.raises(ValueError, match="NaN to integer"):
        lt.jit(lambda n: np.pad(n, 1, constant_values=np.nan))(np.arange(3))


class Labelled:
    """Like a series of pandas, whose sums skip NaN."""

    __array_ufunc__ = None

    def __array__(self, dtype=None, copy=None):
        return np.ones(3)


def test_an_operand_with_arithmetic_of_its_own_is_refused():
    column = Labelled()
    with pytest.raises(lt.TraceError, match=r"np\.asarray"):
        lt.jit(lambda x: x * column)(np.ones(3))


@pytest.mark.parametrize("snippet", ["np.linalg.multi_dot([n, n.T, x])", "np.polyval(w, np.poly1d([1, 2]))"])
def test_refused_where_the_answer_would_differ(snippet):
    check_refused(snippet, "multi_dot|polynomials")


def test_one_search_serves_tables_of_many_sizes():
    function, keys = lt.jit(lambda table, keys: np.searchsorted(table, keys), dynamic=True), sample(50)
    for size in (2, 3, 64, 255, 256, 4000):
        table = np.sort(sample(size))
        assert_same(function(table, keys), np.searchsorted(table, keys))
    assert len(function.variants) == 2


@pytest.mark.parametrize("dtype", [np.float16, np.complex64, np.uint8])
@pytest.mark.parametrize("snippet", GOOD)
def test_other_types(snippet, dtype):
    check_in_type(snippet, dtype)
