"""Searches for many keys, which go a block at a time, and reductions that skip NaN."""

import numpy as np
import pytest

import looptc as lt

KEYS = 4096 + 37


def keys_of(kind, rng):
    keys = np.round(rng.normal(0, 40, KEYS), 1)
    keys = keys if kind == "shuffled" else np.sort(keys)
    if kind != "sorted":
        keys[rng.integers(0, KEYS, 12)] = [np.nan, np.inf, -np.inf] * 4
        keys[640:704] = np.nan
    return keys


def searches(table, keys, values):
    left, right = (np.searchsorted(table, keys, side) for side in ("left", "right"))
    return left, right, np.interp(keys, table[:-2], values[:-2], left=7.0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_blocks_of_keys_find_what_numpy_does(dynamic):
    rng, kernel = np.random.default_rng(0), lt.kernel(searches, dynamic=dynamic)
    for size in (5000, 3, 12, 300) if dynamic else (5000,):
        table, values = np.sort(np.round(rng.normal(0, 30, size), 1)), rng.random(size)
        table[-2:] = np.nan
        for kind in ("sorted", "gaps", "shuffled"):
            arguments = table, keys_of(kind, rng), values
            for got, wanted in zip(kernel(*arguments), searches(*arguments), strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-14)


def test_only_many_keys_go_in_blocks():
    def f(table, keys):
        return np.searchsorted(table, keys)

    table, keys = np.arange(0, 200, 2, np.uint8), np.arange(6000).astype(np.int16).reshape(60, 100) % 230
    for some, has_blocks in ((keys, True), (keys[:40], False)):
        program = lt.kernel(f).lower(table, some)
        assert ("for block" in str(program)) == has_blocks
        np.testing.assert_array_equal(program.compile()(table, some), f(table, some))


@pytest.mark.parametrize("ufunc", [np.fmax, np.fmin])
def test_a_reduction_that_skips_nan_runs_in_vector_lanes(ufunc):
    def f(x):
        chosen = ufunc.reduce(x, 1, keepdims=True, initial=np.nan, where=x != 3)
        return ufunc.reduce(x, None), ufunc.reduce(x, 1, np.float32), ufunc.reduce(x, 0, initial=2), chosen

    x = np.arange(400.0).reshape(4, 100) % 7
    x[0], x[1, 1:], x[2, ::3] = np.nan, np.nan, -np.inf
    for got, wanted in zip(lt.kernel(f)(x), f(x), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    assert "vectorize" in lt.kernel(lambda x: ufunc.reduce(x)).lower(x[2]).auto_schedule().script()


@pytest.mark.parametrize("side", ["left", "right"])
def test_one_key_is_sought_in_a_slice_where_it_lies(side):
    def positions(table, ends, keys):
        found = np.zeros(len(keys), np.int64)
        for row in range(len(keys)):
            found[row] = np.searchsorted(table[ends[row] : ends[row + 1]], keys[row], side)
        return found

    rng = np.random.default_rng(0)
    ends = np.sort(rng.integers(0, 900, 301))
    table = np.arange(900.0) // 2
    keys = np.where(rng.random(300) < 0.1, np.nan, ends[:-1] // 2 + rng.integers(-1, 3, 300))
    compiled = lt.kernel(positions)
    np.testing.assert_array_equal(compiled(table, ends, keys), positions(table, ends, keys))
    assert "float64[max" not in str(compiled.lower(table, ends, keys))
