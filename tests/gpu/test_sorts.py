"""The radix sort, and what is built on it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import looptc as lt
from tests.gpu.harness import assert_in_registers, blank, moved_bytes, needs_ptxas, ptxas


def awkward(dtype, *shape):
    """Any bits at all, with many ties. Floats have both zeros, both infinities and NaNs of each sign."""
    rng, dtype = np.random.default_rng(sum(shape)), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    x = rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0].copy()
    limits = np.iinfo(dtype if dtype.kind in "iu" else int)
    ties = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan] if dtype.kind == "f" else [limits.min, limits.max, 0]
    return np.where(rng.random(shape) < 0.3, rng.choice(np.array(ties, dtype), shape), x)


def bits(x):
    return x.view(f"u{x.itemsize}")


@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [("f4", (8000,), 0), ("i2", (2, 3900), 1), ("f8", (5, 100), 1), ("?", (40, 2, 3), 0), ("u8", (33,), 0)],
)
def test_sort(target, dtype, shape, axis):
    x = awkward(dtype, *shape)
    found = lt.jit(lambda x: np.sort(x, axis), target=target)(x)
    assert_array_equal(found, np.sort(x, axis), strict=True)
    assert_array_equal(np.sort(bits(found), axis), np.sort(bits(x), axis))


@pytest.mark.parametrize(
    ("dtype", "shape"), [("f2", (7680,)), ("i1", (2, 4000)), ("f4", (9, 481)), ("f8", (70, 13))]
)
def test_ties_keep_their_order(target, dtype, shape):
    x = awkward(dtype, *shape)
    order, values = lt.jit(lambda x: (np.argsort(x, stable=True), np.sort(x, stable=True)), target=target)(x)
    assert_array_equal(order, np.argsort(x, stable=True), strict=True)
    assert_array_equal(bits(values), bits(np.take_along_axis(x, order, -1)))


@pytest.mark.parametrize(("dtype", "length"), [("f4", 25), ("i2", 8)])
def test_a_thread_sorts_each_of_many_short_rows(target, dtype, length):
    x = awkward(dtype, 2050, length)
    compiled = lt.jit(lambda x: (np.argsort(x, stable=True), np.sort(x)), target=target)
    order, values = compiled(x)
    assert_array_equal(order, np.argsort(x, stable=True), strict=True)
    assert_array_equal(values, np.sort(x), strict=True)
    assert target == "cuda" or moved_bytes(compiled.variants[0].counts) < 1.15 * (3 * x.nbytes + order.nbytes)


def test_symbolic_sizes(target):
    function = lt.jit(lambda x: np.argsort(x, stable=True), target=target, dynamic=True)
    for shape in [(3, 96), (2, 0), (0, 16), (2, 496), (2, 2320)]:
        x = awkward("u1", *shape)
        assert_array_equal(function(x), np.argsort(x, stable=True))


@pytest.mark.parametrize(
    "function",
    [np.median, lambda x: np.partition(x, 70)[70], lambda x: np.unique(x.round(1), return_counts=True)],
)
def test_what_is_built_on_a_sort(target, function):
    x, compiled = (
        np.random.default_rng(0).standard_normal(1001).astype(np.float32),
        lt.jit(function, target=target),
    )
    assert_allclose(compiled(x), function(x))
    # One thread that walked the row would take a hundred for each element.
    assert target == "cuda" or compiled.variants[0].counts.instructions < 40 * len(x)


def test_a_sort_in_a_loop(target):
    def twice(x):
        for _ in range(len(x) // 2000):
            x[:] = np.sort(x * np.int16(31))

    found, expected = awkward("i2", 4000), awkward("i2", 4000)
    lt.kernel(twice, target=target)(found)
    twice(expected)
    assert_array_equal(found, expected)


def test_a_trace_runs_on_the_other_kind_of_processor(target):
    def both(x):
        return np.sort(x), np.argsort(x, stable=True)

    x = awkward("i2", 2, 3, 50)
    assert_array_equal(lt.jit(both).lower(x).compile(target)(x), both(x))
    assert_array_equal(lt.jit(both, target=target).lower(x).compile("cpu")(x), both(x))


def test_only_the_keys_own_moves_meet_in_banks():
    function = lt.jit(np.sort, target="cuda-sim")
    function(np.ones((2, 1000), np.int32))
    assert function.variants[0].counts.bank_conflicts == 0


def test_rows_that_fit_a_tile_are_read_and_written_once():
    x, function = awkward("f4", 16, 256), lt.jit(np.sort, target="cuda-sim")
    function(x)
    assert moved_bytes(function.variants[0].counts) <= 1.15 * 2 * x.nbytes


@needs_ptxas
def test_a_long_sort_stays_in_registers(tmp_path):
    compiled = lt.jit(np.argsort, target="cuda-sim").lower(blank(1 << 24, np.float32)).compile()
    assert_in_registers(ptxas(compiled.source("ptx"), "sm_80", tmp_path))
