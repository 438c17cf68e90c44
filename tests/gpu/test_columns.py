"""Reductions that need each other share one pass: in a column's registers, or chunk by chunk."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc import pipeline
from looptc.api.handles import record_of
from looptc.api.program import Program
from tests.gpu.harness import moved_bytes


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def standardised(x, axis):
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


def log_total(x, axis):
    top = x.max(axis, keepdims=True)
    shift = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(x - shift).sum(axis, keepdims=True)) + shift


def moments(x, axis):
    return np.stack([x.mean(axis), x.var(axis)])


def about_another_centre(x, axis):
    return ((x - np.clip(x.mean(axis), -1, np.inf)) ** 2).sum(axis)


@pytest.fixture
def small_chunks(monkeypatch):
    """Arrays that are quick to simulate are cut up as large ones are."""
    sizes = {"least_chunked_bytes": 0, "longest_kept_slab": 512, "row_chunk": 256}
    monkeypatch.setattr(pipeline, "GPU_POLICY", replace(pipeline.GPU_POLICY, **sizes))


def compiled_for(function, x, axis, target, **options):
    return lt.jit(lambda x: function(x, axis), target=target, **options).lower(x).compile()


def normal(shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize(
    ("function", "shape", "axis", "dtype"),
    [
        (softmax, (3, 21, 8, 16), 1, np.float32),
        (softmax, (250, 136), 0, np.float32),
        (standardised, (2, 96, 64), 1, np.float32),
        (standardised, (5, 7, 40), (0, 1), np.float64),
    ],
)
def test_short_columns_are_read_once(function, shape, axis, dtype, target):
    x = normal(shape, dtype)
    compiled = compiled_for(function, x, axis, target)
    np.testing.assert_allclose(compiled(x), function(x.astype(float), axis), rtol=1e-5, atol=1e-6)
    assert target == "cuda" or moved_bytes(compiled.counts) < 1.15 * 2 * x.nbytes


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("function", [moments, log_total])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1031, 32), 0),
        ((20_011, 3), 0),
        ((20_011,), None),
        ((9, 4, 8, 16), (0, 2, 3)),
        ((2, 320, 8, 4), (1, 3)),
    ],
)
def test_long_reductions_that_need_each_other_take_one_pass(function, shape, axis, target):
    x = 3 * normal(shape) + 5
    compiled = compiled_for(function, x, axis, target)
    np.testing.assert_allclose(compiled(x), function(x.astype(float), axis), rtol=1e-6)
    assert target == "cuda" or 32 * compiled.counts.load_sectors < 1.5 * x.nbytes


def test_a_large_array_is_cut_into_chunks_and_strict_fp_keeps_both_passes():
    x = normal((1 << 22,))
    chunked, strict = (compiled_for(np.var, x, None, "cuda-sim", strict_fp=on) for on in (False, True))
    assert np.isclose(chunked(x), x.var(dtype=float), rtol=1e-6)
    assert np.isclose(strict(x), x.var(dtype=float), rtol=1e-6)
    assert moved_bytes(chunked.counts) < 1.05 * x.nbytes < 2 * x.nbytes <= moved_bytes(strict.counts)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("function", [standardised, softmax])
def test_chunks_of_a_symbolic_length_leave_no_row_out(function, target):
    compiled = compiled_for(function, normal((1100, 8)), 0, target, dynamic=True)
    for shape in (2, 4), (63, 8), (64, 8), (65, 12), (1283, 8):
        x = normal(shape)
        np.testing.assert_allclose(compiled(x), function(x.astype(float), 0), rtol=1e-5, atol=1e-6)


@pytest.mark.usefixtures("small_chunks")
def test_a_variance_far_below_the_mean_is_as_accurate_as_two_passes(target):
    x = normal((1024, 8)) + np.float32([0, 1e2, 1e3, 1e4, 1e5, 1e6, -1e6, 0])
    # An outlier, and a drift that gives each chunk another mean.
    x[0, 0], x[:, 7] = 1e4, np.arange(1024) % 16 * 1e3
    exact = x.astype(float).var(0)
    ours, numpys = (abs(v / exact - 1) for v in (compiled_for(np.var, x, 0, target)(x), x.T.copy().var(1)))
    assert (ours <= np.maximum(4 * numpys, 5e-7)).all()


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("function", [np.var, about_another_centre, softmax, log_total])
def test_chunks_keep_infinities_and_nans(function, target):
    x = normal((515, 12))
    x[7, 0], x[9, 1], x[11, 2], x[514, 3] = np.nan, np.inf, -np.inf, np.inf
    x[:, 4], x[1:, 5], x[:-1, 6] = -np.inf, -np.inf, -np.inf
    # The squares overflow, then the sum too; and a column is constant.
    x[:, 7], x[:, 8], x[:, 9] = 1e30 * x[:, 7], 3e38, 0.5
    x[::2, 10] = -1e9
    with np.errstate(all="ignore"):
        expected = function(x, 0)
    np.testing.assert_allclose(compiled_for(function, x, 0, target)(x), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(64, 128), (4096, 1024)], ids=["short", "long"])
def test_a_stored_schedule_of_the_plain_loops_applies(shape):
    program = lt.jit(lambda x: softmax(x, 0), target="cuda-sim").lower(lt.tensor(shape, "float32"))
    stored = Program(pipeline.with_plain_loops(record_of(program))).auto_schedule().compile()
    load, (record,) = stored.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    assert load(record | {"format": 1}).source("ptx") == stored.source("ptx")
    assert stored.source("ptx") != program.compile().source("ptx")


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("function", "axis", "dtype"),
    [(np.argmax, 0, np.float32), (np.argmin, 0, np.float16), (np.argmax, None, np.int32)],
)
def test_the_first_extreme_is_found_in_one_pass(function, axis, dtype, target):
    x = np.random.default_rng(0).integers(-20, 20, (1031, 32)).astype(dtype)
    # Ties everywhere, a constant column, and extremes in the rows that no chunk has.
    x[:, 0], x[-1, 1], x[-2, 2] = 3, 99, -99
    if x.dtype.kind == "f":
        x[[700, 90], 3], x[-1, 4], x[:, 5] = np.nan, np.nan, -np.inf
    compiled = compiled_for(function, x, axis, target)
    np.testing.assert_array_equal(compiled(x), function(x, axis), strict=True)
    assert target == "cuda" or 32 * compiled.counts.load_sectors < 1.5 * x.nbytes
