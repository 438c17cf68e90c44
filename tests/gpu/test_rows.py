"""Rows move in whole sectors, wherever they start and however short they are."""

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import arrays, variety
from looptc.schedule.gpu import maps
from tests.codegen.cpu.harness import assert_identical, integers
from tests.gpu.harness import assert_in_registers, blank, moved_bytes, needs_ptxas, ptxas

ALONG_ROWS = {
    "sum": lambda x: x.sum(axis=1),
    "less the largest": lambda x: x - x.max(axis=1, keepdims=True, initial=-99),
    "map": lambda x: x * np.arange(len(x), dtype=x.dtype)[:, None],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("name", ALONG_ROWS)
def test_rows_of_any_length_have_a_head_vectors_and_a_tail(name, dtype, target):
    function, example = ALONG_ROWS[name], integers((9, 1001)).astype(dtype)
    compiled = lt.jit(function, target=target, dynamic=True).lower(example).compile()
    assert any(f"ld.global.nc.{vector}" in compiled.source("ptx") for vector in ("v4.b32", "v2.b64"))
    for length in (1, 2, 3, 5, 6, 7, 13, 15, 1021, 1022, 1023, 1029):
        x = integers((9, length), seed=length).astype(dtype)
        assert_identical(compiled(x), function(x))


@pytest.mark.parametrize("name", ["sum", "map"])
def test_rows_that_start_anywhere_move_few_sectors_twice(name):
    x = integers((160, 1001))
    compiled = lt.jit(ALONG_ROWS[name], target="cuda-sim", dynamic=True).lower(x).compile()
    least = x.nbytes + compiled(x).nbytes
    assert least <= moved_bytes(compiled.counts) < 1.1 * least


def less_the_largest_twice(x):
    lower = x - x.max(axis=1, keepdims=True)
    squares = lower * lower % 7
    return squares - squares.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_row_that_is_walked_three_times_is_read_once(dynamic, target):
    compiled = lt.kernel(less_the_largest_twice, target=target, dynamic=dynamic)
    for length in (1001, 513, 1024, 516, 1025) if dynamic else (1001, 262):
        x = integers((12, length), seed=length)
        assert_identical(compiled(x), less_the_largest_twice(x))
        assert target == "cuda" or moved_bytes(compiled.variants[-1].counts) < 1.15 * 2 * x.nbytes


def test_a_row_that_is_scanned_and_summed_is_read_once():
    def below_total(x):
        return x.sum(axis=1, keepdims=True) - np.cumsum(x, axis=1)

    x = integers((12, 1000))
    compiled = lt.jit(below_total, target="cuda-sim", dynamic=True).lower(x).compile()
    assert_identical(compiled(x), below_total(x))
    assert moved_bytes(compiled.counts) == 2 * x.nbytes


def test_kernels_for_short_rows_are_not_given_a_longer_one(target):
    compiled = lt.kernel(less_the_largest_twice, target=target, dynamic=True)
    for length in (16, 20, (1 << 15) + 4):
        x = integers((2, length), seed=length)
        assert_identical(compiled(x), less_the_largest_twice(x))
    assert len(compiled.variants) == 1


def test_rows_that_start_anywhere_share_a_bias(target, monkeypatch):
    monkeypatch.setattr(maps, "PLENTY_OF_THREADS", 64)
    compiled = (
        lt.jit(np.add, target=target, dynamic=True).lower(integers((256, 301)), integers(301)).compile()
    )
    for shape in ((3, 2), (131, 259), (256, 1001)):
        x, bias = integers(shape), integers(shape[1], seed=1)
        assert_identical(compiled(x, bias), x + bias)
    assert target == "cuda" or moved_bytes(compiled.counts) < 1.15 * 2 * x.nbytes


SHORT_ROWS = {
    "less the largest": lambda x: x - x.max(axis=1, keepdims=True),
    "planes": lambda x: np.ascontiguousarray((x + 1).T),
    "scaled channels": lambda x: x * np.arange(x.shape[1], dtype=x.dtype),
}


@pytest.mark.parametrize(
    ("name", "length", "dtype"),
    [
        *(("less the largest", length, np.float32) for length in (3, 7, 10, 12, 15)),
        ("less the largest", 5, np.float64),
        ("less the largest", 6, np.int16),
        ("planes", 3, np.float32),
        ("scaled channels", 3, np.float32),
    ],
)
def test_a_warp_moves_its_short_rows_as_whole_sectors(name, length, dtype, target):
    # The last block is not full, so its threads move their own.
    x = np.random.default_rng(0).integers(-999, 999, (66_000 + 8, length)).astype(dtype)
    compiled = lt.jit(SHORT_ROWS[name], target=target).lower(x).compile()
    assert_identical(compiled(x), SHORT_ROWS[name](x))
    assert target == "cuda" or moved_bytes(compiled.counts) < 1.15 * 2 * x.nbytes


def test_rows_that_are_updated_in_place_stay_with_their_threads(target):
    def rotate(x):
        for i in range(len(x)):
            x[i, 0], x[i, 1], x[i, 2] = x[i, 1], x[i, 2], x[i, 0]

    x = integers((1024, 3))
    wanted = np.roll(x, -1, axis=1)
    lt.kernel(rotate, target=target)(x)
    assert_identical(x, wanted)


def test_sums_down_the_columns_stay_in_registers_beside_sums_along_the_rows():
    def both(a, v):
        return a @ v[: a.shape[1]], v @ a

    a, v = integers((8192, 512)), integers((8192,), seed=1)
    compiled = lt.jit(both, target="cuda-sim").lower(a, v).compile()
    for found, wanted in zip(compiled(a, v), both(a, v), strict=True):
        assert_identical(found, wanted)
    assert moved_bytes(compiled.counts) < 1.3 * a.nbytes


@pytest.mark.parametrize("dynamic", [False, True])
def test_more_columns_than_a_block_has_registers_for_go_a_strip_at_a_time(dynamic, target):
    def nearest(a, b):
        squares = sum((a[:, k, None] - b[:, k]) ** 2 for k in range(3))
        return squares.min(axis=1), squares.min(axis=0)

    a, b = integers((260, 3), low=-99, high=99), integers((10_301, 3), low=-99, high=99, seed=1)
    compiled = lt.jit(nearest, target=target, dynamic=dynamic).lower(a, b).compile()
    assert_identical(compiled(a, b), nearest(a, b))


@needs_ptxas
def test_all_pairs_at_a_large_size_spill_nothing(tmp_path):
    program = lt.jit(variety.chamfer_distance, target="cuda-sim").lower(
        blank((12000, 3), "f4"), blank((15000, 3), "f4")
    )
    assert_in_registers(ptxas(program.compile().source("ptx"), "sm_80", tmp_path))


def test_partial_results_of_three_components_have_no_bank_conflicts():
    position, mass = integers((64, 3)), integers(64)
    compiled = lt.jit(arrays.gravity, target="cuda-sim").lower(position, mass).compile()
    compiled(position, mass)
    assert ".shared" in compiled.source("ptx")
    assert compiled.counts.bank_conflicts == 0


def fields(x):
    out = np.empty((len(x), 2), x.dtype)
    for i in range(len(x)):
        out[i, 0] = x[i] + 1
        twice = x[i] * 2
        out[i, 1] = twice * twice
    return out


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: (x - x.max(-1, keepdims=True)).sum(-1).min(1), (130, 32, 128)),
        (lambda x: x[(x[:, 0].astype(np.int32) * 7) % len(x)], (40, 512)),
        (lambda x: (x + 1j) * (x + 2j), (8192,)),
        (fields, (8192,)),
    ],
    ids=["a reduction of rows' reductions", "gathered rows", "complex results", "fields"],
)
def test_whole_sectors_move_once(function, shape, target):
    x = integers(shape)
    compiled = lt.jit(function, target=target).lower(x).compile()
    assert_identical(result := compiled(x), function(x))
    assert target == "cuda" or moved_bytes(compiled.counts) < 1.15 * (x.nbytes + result.nbytes)


@pytest.mark.parametrize(
    ("function", "shape", "other"),
    [
        (
            lambda x: (e := x - x.max(1, keepdims=True)) * e.sum(1, keepdims=True),
            (4, 21, 16, 32),
            (2, 3, 4, 4),
        ),
        (lambda x: x @ x, (700, 3, 3), (5, 11, 11)),
    ],
    ids=["four axes", "small matrices"],
)
def test_symbolic_axes_fill_one_grid(function, shape, other, target):
    program = lt.jit(function, target=target, dynamic=True).lower(integers(shape))
    compiled = program.compile()
    for x in integers(other), integers(shape):
        assert_identical(compiled(x), function(x))
    # Each warp that stores anything has most of its lanes at work.
    assert target == "cuda" or compiled.counts.store_requests * 16 < x.size
    lines = str(program.auto_schedule()).splitlines()
    assert all("blockIdx" in line for line in lines if line.startswith("    for "))


@pytest.mark.parametrize("function", [lambda x: np.concatenate([x, x + 1], 1), lambda x: (x + 1)[:, ::-1]])
def test_short_symbolic_axes_stay_apart_if_one_loop_would_hide_their_independence(function, target):
    compiled = lt.kernel(function, target=target, dynamic=True)
    for x in integers((2, 2, 2, 2)), integers((3, 4, 2, 5)):
        assert_identical(compiled(x), function(x))
