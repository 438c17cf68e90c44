"""PTX that nvcc made from the CUDA C in cuda/, with known answers."""

import math
from pathlib import Path

import numpy as np
import pytest

from looptc.testing import run_ptx

PTX = (Path(__file__).parent / "cuda" / "correct.ptx").read_text()
i32, f32 = np.int32, np.float32


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run(entry, grid, block, *args, **options):
    return run_ptx(PTX, entry, grid, block, args, **options)


def test_a_loop_that_strides_over_the_grid(rng):
    x, y = rng.integers(-99, 99, (2, 1001)).astype(f32)
    expected = 3 * x + y
    run("saxpy", 3, 50, f32(3), x, y, i32(1001))
    assert np.array_equal(y, expected)


def test_coordinates_in_three_dimensions_over_several_waves():
    out = np.zeros((5, 11, 7, 3, 5, 4, 6), i32)
    run("coordinates", (7, 11, 5), (4, 5, 3), out)
    assert np.array_equal(out, np.moveaxis(np.indices(out.shape[:-1]), 0, -1))


def test_softmax(rng):
    x = rng.normal(size=(200, 333)).astype(f32)
    y = np.empty_like(x)
    run("softmax", 200, 96, x, y, i32(333))
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=2e-6)


def test_dynamic_shared_memory(rng):
    x, total = rng.integers(0, 99, 5 * 128, i32), np.zeros(1, i32)
    run("tree_sum", 5, 128, x, total)
    run("tree_sum", 5, 128, x, total, shared_bytes=512)
    assert total == 2 * x.sum()


@pytest.mark.parametrize(("pitch", "conflicts"), [(32, 31), (33, 0)])
def test_padding_removes_a_transposes_bank_conflicts(rng, pitch, conflicts):
    x, y = rng.random((2, 64, 64), f32)
    counts = run("transpose", (2, 2), (32, 32), x, y, i32(64), i32(pitch))
    assert np.array_equal(y, x.T)
    assert counts.bank_conflicts == 128 * conflicts
    assert (counts.load_requests, counts.load_sectors) == (counts.store_requests, counts.store_sectors)
    assert (counts.load_requests, counts.load_sectors) == (128, x.nbytes // 32)


LANE = np.arange(32, dtype=i32)


@pytest.mark.parametrize(
    ("size", "cells", "conflicts"),
    [
        (1, LANE, 0),
        (1, LANE * 32, 7),
        (4, LANE * 0, 0),
        (4, LANE * 2, 1),
        (4, LANE * 3, 0),
        (4, LANE // 16 * 32, 1),
        (8, LANE, 0),
        (8, LANE * 2, 2),
        (8, LANE * 16, 30),
        (16, LANE, 0),
        (16, LANE // 8 * 8, 0),
        (16, LANE * 2, 4),
        (16, LANE * 8, 28),
    ],
)
def test_bank_conflicts_by_width_and_stride(rng, size, cells, conflicts):
    x, y = rng.integers(0, 256, (1024, size), np.uint8), np.zeros((32, size), np.uint8)
    assert run(f"pick{size}", 1, 32, x, y, cells).bank_conflicts == conflicts
    assert np.array_equal(y, x[cells])


def test_sectors_are_counted_for_each_warp(rng):
    x, y, cells = rng.random(500, f32), np.zeros(96, f32), rng.integers(0, 500, 96, i32)
    counts = run("gather", 2, 48, x, y, cells)
    assert np.array_equal(y, x[cells])
    warps = np.split(cells, [32, 48, 80])
    assert counts.load_sectors == 12 + sum(len(set(warp // 8)) for warp in warps)
    assert (counts.load_requests, counts.store_requests, counts.store_sectors) == (8, 4, 12)


def test_shuffles_votes_and_reductions(rng):
    x, out = rng.integers(0, 100, 64, i32), np.zeros((64, 12), i32)
    run("warps", 1, 64, x, out)
    for thread, got in enumerate(out.view(np.uint32).tolist()):
        lane, warp = thread % 32, x[thread // 32 * 32 :][:32]
        assert got == [
            warp[lane - 3 if lane % 8 >= 3 else lane],
            warp[lane + 3 if lane % 16 < 13 else lane],
            warp[lane // 4 * 4 + 1],
            sum(1 << i for i in range(32) if warp[i] % 2),
            (warp > 2).all() + 2 * (warp > 97).any(),
            warp[lane & 24 :][:8].sum(),
            warp.min(),
            sum(1 << i for i in range(32) if warp[i] % 3 == warp[lane] % 3),
            warp[lane ^ 16] if lane < 16 else 3 * (warp[lane ^ 17] + 1),
            (x % 2).sum(),
            1,
            0 if lane % 3 else 0x49249249,
        ]


def test_an_undefined_shuffle_is_harmless_if_it_is_not_used():
    total = np.zeros(1, i32)
    run("half_warp_sum", 1, 16, LANE, total)
    assert total == 120


def test_named_barriers_and_parts_of_warps():
    x = np.arange(512, dtype=i32)
    run("groups", 2, 256, x)
    assert np.array_equal(x, np.arange(512) ^ 56)


def test_a_barrier_does_not_wait_for_threads_that_have_exited():
    x = np.arange(45, dtype=i32)
    run("early_exit", 1, 128, x, i32(45))
    assert np.array_equal(x, np.arange(45)[::-1])


def test_atomics(rng):
    x = rng.integers(0, 1000, 192, i32)
    bins, tickets, cells = np.zeros(8, i32), np.zeros(192, i32), np.zeros(4, i32)
    total, product = np.zeros(1, f32), np.ones(1)
    run("atomics", 3, 64, x, bins, tickets, cells, total, product)
    assert np.array_equal(bins, np.bincount(x % 8))
    assert sorted(tickets) == list(range(192))
    assert list(cells) == [192, x.max(), np.bitwise_xor.reduce(x), 2]
    assert (total, product) == (x.sum(), 2.0 ** (x % 16 == 0).sum())


@pytest.mark.parametrize("blocks", [5, 300])
def test_fences_and_an_atomic_publish_results(blocks):
    total = np.zeros(1, i32)
    run("last_block", blocks, 64, np.zeros(blocks, i32), np.zeros(1, i32), total)
    assert total == sum(range(blocks))


def test_threads_that_spin_on_a_lock_let_its_holder_run():
    count = np.zeros(1, i32)
    run("locked", 2, 5, np.zeros(1, i32), count)
    assert count == 10


def test_calls_generic_addresses_and_initialised_variables():
    t = np.arange(64)
    x, out = (100 + t).astype(i32), np.zeros(64)
    pair = np.array((7, 1.5), np.dtype([("count", i32), ("scale", float)], align=True))[()]
    run("calls", 1, 64, x, out, pair)
    bumped = 7 + np.choose(t % 3, [100 + t, -t, t % 5 * t])
    tables = np.array([2, 3, 5, 7, 11, -13])[t % 6] * np.array([0.5, 0.25, 0])[t % 3]
    assert np.array_equal(out, 3 * bumped + np.array([0, 1, 1, 2, 3, 5, 8])[t % 7] + tables + 0.25)
    assert np.array_equal(x, np.where(t % 3, 100 + t, bumped))


def test_threads_leave_a_loop_at_different_times_and_store_together():
    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    steps = np.zeros(64, i32)
    counts = run("collatz", 1, 64, np.arange(1, 65), steps)
    assert list(steps) == [collatz(n) for n in range(1, 65)]
    assert counts.store_requests == 2


def test_128_bit_integers(rng):
    def numbers(array):
        return [int.from_bytes(row.tobytes(), "little") for row in array.reshape(-1, 2)]

    a, b = rng.choice(np.array([0, 1, 2**63, 2**64 - 1, 0x123456789ABCDEF1], np.uint64), (2, 64, 2))
    out = np.zeros((64, 3, 2), np.uint64)
    run("wide", 1, 64, a, b, out)
    pairs = zip(numbers(a), numbers(b), strict=True)
    assert numbers(out) == [value % 2**128 for x, y in pairs for value in (x + y, x - y, x * y)]


@pytest.mark.parametrize("dtype", [f32, np.float64])
def test_cudas_maths_library(rng, dtype):
    x, out = np.exp(rng.uniform(-20, 30, 256)).astype(dtype), np.zeros((256, 10), dtype)
    run(f"library{8 * x.itemsize}", 2, 128, x, out)
    v = x.astype(float)
    expected = [np.sin(v), np.log(v), np.tanh(v), v**1.5, [math.erf(value) for value in v]]
    expected += [np.cbrt(v), np.arctan2(v, 2), np.log1p(v), np.fmod(v, 0.75), v**-0.5]
    np.testing.assert_allclose(out.T, expected, rtol=4 * np.finfo(dtype).eps)


def test_pairs_of_float16(rng):
    a, b = rng.normal(size=(2, 64, 2)).astype(np.float16)
    out = np.zeros((64, 5, 2), np.float16)
    run("halves", 1, 64, a, b, out)
    thirds = np.stack([a[:, 0], b[:, 1]], 1).astype(f32) / 3
    expected = [a.astype(float) * b + a, np.maximum(a, b), a < b, a[:, ::-1], thirds]
    assert np.array_equal(out, np.stack(expected, 1).astype(np.float16))


def test_tensor_cores(rng):
    a, b = (rng.integers(-5, 6, (16, n)).astype(np.float16) for n in (16, 8))
    deep, shallow, narrow = np.zeros((16, 8), f32), np.zeros((16, 8), f32), np.zeros((16, 8), np.float16)
    run("tensor_cores", 1, 32, a, b, deep, shallow, narrow)
    assert np.array_equal(deep, a @ b + 1)
    assert np.array_equal(shallow, a @ b + 1)
    assert np.array_equal(narrow, a @ b)
