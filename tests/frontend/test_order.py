"""Sorts, partitions, quantiles and sets. A row's length picks the algorithm, so each comes at several."""

import warnings

import numpy as np
import pytest

import looptc as lt
from looptc.testing import check
from tests.frontend.harness import assert_same, from_source, sample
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

GOOD = lines("""
np.sort(x), np.sort(t, 1), np.sort(g, None), np.sort(v), np.sort(e, 0), np.sort(b, 0), np.sort(u)[4]
np.argsort(n, 0, 'stable'), g.argsort(stable=True), np.argsort(s), v.argsort(), np.argsort(e)
x.sort(0); y[1:].sort(kind='mergesort'); v[::2].sort(); x, y, v
z = v[v > 0]; z.sort(); z, np.argsort(x[b]), np.sort(v[k:9])
np.partition(v, 9)[9], v[np.argpartition(v, [-1, k])[[k, -1]]], np.partition(x, 1, 0)[1]
np.lexsort((v[:19], u)), np.lexsort(n), np.lexsort([n, b], 0)
np.median(x), np.median(t, (2, 0), keepdims=True), np.median(n, 1), np.median(g, 1), np.median(s)
np.median(e, 0), np.median(e, 1), np.median(x[x > 99]), np.median(x[b]), np.median(x, 0, w), w
np.nanmedian(g), np.nanmedian(g, 1), np.nanmedian(n, 0), np.nanpercentile(g[:2], [10, 60], 0)
np.quantile(x, 0.3, 0), np.percentile(t, [[5, 50], [0, 100]], 1, keepdims=True), np.quantile(n, 1)
np.quantile(v, abs(w) / 9), np.percentile(x[b], k), np.quantile(v, np.linspace(0, 1, 9))
np.unique(n), np.unique(g, True, True, True), np.unique(at, return_counts=True), np.unique(e), np.unique(s)
np.unique(g, equal_nan=False), np.unique(n // 6, True, True, True, 0), np.unique(b, axis=1), np.unique(b)
np.unique_counts(at * 999), np.unique_inverse(u), np.unique_all(g), np.sort(np.unique_values(x[b]))
np.union1d(n, at), np.intersect1d(n, u), np.setdiff1d(u, at), np.setxor1d(w, x[0])
np.intersect1d(at, n, return_indices=True), np.setdiff1d(v, v[::2], True)
np.repeat(x, at % 3, 0), x.repeat(abs(n[0]), 1), np.repeat(u, u // 99), np.repeat(w, u[:1])
np.compress(b[0], t, -1), x.compress(b[0, :3], 0), np.extract(n, y), np.delete(v, at), np.delete(x, b[0], 1)
""")
BAD = lines("""
np.sort(s)
np.sort(x, 2)
np.sort(x, kind='bubble')
np.sort(x, kind='stable', stable=True)
np.argsort(x, order='name')
np.broadcast_to(w, (2, 4)).sort()
x.sort(None)
np.partition(x, 4)
np.partition(v, at[0] * 99)
np.argpartition(v, 1.0)
np.lexsort((v, w))
np.quantile(x, 1.5)
np.percentile(x, w * 999)
np.quantile(x, np.nan)
np.quantile(x, 0.5, method='best')
np.quantile(b, 0.5)
np.quantile(e, 0.5)
np.percentile(x[x > 99], 50)
np.unique(x, axis=2)
np.repeat(at, at)
np.repeat(x, u)
np.repeat(w, w)
np.compress(v > -9, w)
np.delete(w, at + 9)
""")
METHODS = [
    *("linear", "lower", "higher", "nearest", "midpoint", "hazen", "weibull", "median_unbiased"),
    *("normal_unbiased", "inverted_cdf", "averaged_inverted_cdf", "interpolated_inverted_cdf"),
    "closest_observation",
]


@pytest.mark.parametrize("snippet", GOOD)
def test_as_numpy(snippet):
    check_traced(snippet)
    if GOOD.index(snippet) % NATIVE_STEP == 0:
        check_native(snippet)


@pytest.mark.parametrize("snippet", GOOD[::6])
def test_other_sizes_and_types(snippet):
    check_other_sizes(snippet)
    check_in_type(snippet, np.float16)


@pytest.mark.parametrize("snippet", BAD)
def test_errors(snippet):
    check_error(snippet)


def test_refusals():
    check_refused("np.sort(x * 1j)", "complex numbers")
    check_refused("np.quantile(x, 0.5, weights=y, method='inverted_cdf')", "weights")


def draws(shape, dtype, seed=0):
    """Rows in orders that upset a careless pivot, with ties, and with the ends of the type's range."""
    rng, dtype, ramp = np.random.default_rng(seed), np.dtype(dtype), np.arange(shape[-1])
    if dtype.kind == "f":
        special = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
    else:
        special = np.array([0, 1] if dtype.kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    patterns = [ramp, ramp[::-1], np.minimum(ramp, ramp[::-1]), ramp % 3, 0]
    for values in (*patterns, *(rng.integers(-most, most, shape) for most in (2, 30, 30_000))):
        plain = np.broadcast_to(values, shape).astype(dtype, order="C")
        yield plain
        yield np.where(rng.random(shape) < rng.choice([0.02, 0.5, 1]), rng.choice(special, shape), plain)


def agree(function, compiled, *args):
    with warnings.catch_warnings(action="ignore"):
        assert_same(compiled(*args), function(*args))


@pytest.mark.parametrize(
    ("length", "dtype"), [(5, "f4"), (8, "u1"), (13, "f8"), (9, "f2"), (50, "?"), (300, "f2"), (300, "u4")]
)
def test_sorts(length, dtype):
    def sorts(x):
        ranked = np.sort(x)[:, length // 3], np.take_along_axis(x, x.argsort(), 1)
        return *ranked, np.sort(x), np.argsort(x, stable=True), np.signbit(np.sort(x, stable=True))

    compiled = lt.kernel(sorts)
    for x in draws((9, length), dtype):
        np.testing.assert_equal(compiled(x), sorts(x))


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_partitions(dtype):
    compiled = lt.kernel(lambda x, k: (np.partition(x, k), np.argpartition(x, k)), dynamic=True)
    rng = np.random.default_rng(1)
    for length in (2, 3, 40, 2000):
        for x in draws((3, length), dtype):
            ranks, ordered = rng.integers(-length, length, 2), np.sort(x)
            parted, order = compiled(x, tuple(ranks))
            assert (np.sort(order) == np.arange(length)).all()
            for found in (parted, np.take_along_axis(x, order, 1)):
                pieces = np.split(found, np.sort([*ranks % length, *ranks % length + 1]), 1)
                np.testing.assert_equal(np.hstack([np.sort(piece) for piece in pieces]), ordered)


@pytest.mark.parametrize(("length", "dtype"), [(6, "f2"), (9, "i1"), (14, "f8"), (1100, "f4"), (51, "u8")])
def test_medians_and_quantiles(length, dtype):
    def statistics(x, q):
        return np.median(x, 1), np.nanmedian(x, 1), np.nanquantile(x, q, 1), np.quantile(x, [q, 0.5, q], 1)

    compiled, rng = lt.kernel(statistics), np.random.default_rng(2)
    for x in draws((5, length), dtype):
        agree(statistics, compiled, x, rng.choice([0.0, 1.0, rng.random(), rng.random()]).item())


def test_every_method_of_a_quantile():
    function = from_source("x, q", f"return [np.percentile(x, q, method=name) for name in {METHODS}]")
    compiled = lt.kernel(function, dynamic=True)
    for length in (2, 3, 4, 5, 10, 11, 20):
        agree(function, compiled, sample(length, dtype=float), np.arange(0, 101, 2.5))


@pytest.mark.parametrize("dtype", ["f4", "i1", "i2", "u8", "i8"])
def test_unique_and_isin(dtype):
    def sets(x):
        return *np.unique(x, True, True, True), np.isin(x[0], x[1:, ::2])

    compiled = lt.kernel(sets)
    for x in draws((3, 150), dtype):
        np.testing.assert_equal(compiled(x), sets(x))


def test_repeat_by_counts_of_any_size():
    compiled, rng = lt.kernel(lambda x, counts: np.repeat(x, counts)), np.random.default_rng(3)
    for most in (1, 2, 9, 10, 100):
        x, counts = sample(30), rng.integers(0, most, 30)
        assert_same(compiled(x, counts), np.repeat(x, counts))
    with pytest.raises(ValueError, match="too large"):
        compiled(x, np.full(30, 2**62))


def despiked(x, half):
    out = x.copy()
    for i in range(half, len(x) - half):
        window = x[i - half : i + half + 1]
        if abs(x[i] - np.median(window)) > 0.5:
            out[i] = np.sort(window)[half]
    return out


def test_a_window_of_a_width_from_an_argument_takes_a_network():
    compiled, x = lt.kernel(despiked), sample(200, dtype=float)
    for half in (1, 4, 30, 40):
        agree(despiked, compiled, x, half)
    assert len(compiled.variants) == 3


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_windows_that_an_edge_cuts_off(dtype):
    def filtered(image, half):
        out = np.zeros((2, *image.shape))
        for i in range(len(image)):
            for j in range(image.shape[1]):
                out[0, i, j] = np.median(image[max(i - half, 0) : i + half + 1, max(j - 1, 0) : j + 1])
                out[1, i, j] = np.nanmedian(image[i, max(j - 4 * half, 0) : j])
        return out

    compiled = lt.kernel(filtered)
    for image in draws((5, 9), dtype):
        agree(filtered, compiled, image, 1)
    assert "library" not in str(compiled.explain(image, 1))
    agree(filtered, compiled, image, 2)


def test_a_sort_in_place_of_which_one_rank_is_read():
    def lowest(x, rank):
        out = np.zeros(len(x) - 8)
        for i in range(len(out)):
            window = x[i : i + 9].copy()
            window.sort()
            out[i] = window[rank]
        return out

    compiled, x = lt.kernel(lowest), sample(60)
    for rank in (2, -1):
        agree(lowest, compiled, x, rank)
    with pytest.raises(IndexError):
        compiled(x, 9)
    assert (
        "vector of" in str(lt.kernel(lambda x: lowest(x, 2)).lower(x).auto_schedule()).split("range(52)")[-1]
    )


def test_groups_of_any_length_inside_a_loop():
    def by_group(x, ends):
        out = np.zeros((len(ends), 3))
        for i in range(1, len(ends)):
            group = x[ends[i - 1] : ends[i]]
            out[i] = np.median(group), len(np.unique(group)), np.argsort(group, kind="stable")[-1:].sum()
        return out

    compiled, ends = lt.kernel(by_group), np.cumsum([0, 3, 0, 1, 40, 1024, 1025])
    for x in draws((ends[-1],), "f8"):
        agree(by_group, compiled, x, ends)


def test_a_median_filter_is_one_nest_in_lanes(looptc_target):
    def smoothed(image):
        return np.median(np.lib.stride_tricks.sliding_window_view(image, (3, 3)), (2, 3))

    image = sample(12, 40)
    check(smoothed, image, target=looptc_target)
    program = lt.kernel(smoothed).lower(image)
    assert len(program.nests) == 1
    assert "vector of" in str(program.auto_schedule())


def test_only_a_long_sort_on_a_cpu_needs_a_library():
    check(lambda x: (np.argsort(x[:, :12]), np.median(x, 1)), sample(4, 60), target="cuda-sim")
    assert "library" in str(lt.kernel(lambda x: np.sort(x)).explain(sample(100)))
    with pytest.raises(lt.TraceError, match=r"`sort`.*on a GPU"):
        lt.jit(np.sort).lower(sample(100)).schedule().compile("cuda-sim")


def test_long_rows_are_selected_from_on_threads():
    text = str(lt.kernel(lambda x: np.median(x, 1)).lower(sample(100, 1000)).auto_schedule())
    assert text.count("# parallel") == 2


def test_a_retry_that_unrolls_every_loop_leaves_those_of_quickselect():
    def weighted(x, share):
        # Only a trace in which Python decides the test can give results of two shapes.
        return np.partition(x, 1)[1] if share > 0.5 else np.zeros((2, 2))

    compiled, x = lt.kernel(weighted), sample(60)
    agree(weighted, compiled, x, 0.75)


def test_a_median_that_skips_nan_in_rows_that_are_no_data():
    def f(x):
        return x + np.nanmedian(np.arange(20.0).reshape(5, 4) * np.ones_like(x)[:, None], axis=1)

    np.testing.assert_array_equal(lt.kernel(f)(np.ones(5)), f(np.ones(5)))
