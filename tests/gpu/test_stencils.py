"""A stencil reads its window about once, in whole sectors, and misses no bank."""

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import arrays, variety
from looptc.schedule.gpu import windows
from tests.codegen.cpu.harness import assert_identical, integers
from tests.gpu.harness import moved_bytes


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (variety.padded_laplacian, (96, 512)),
        (arrays.harris_corners, (100, 516)),
        (variety.colour_blur, (68, 260, 3)),
    ],
)
def test_a_light_stencil_moves_little_more_than_its_image(function, shape, target, monkeypatch):
    # These images then get the tiles of large ones.
    monkeypatch.setattr(windows, "PLENTY_OF_BLOCKS", 1)
    x = integers(shape, low=0, high=3)
    compiled = lt.jit(function, target=target).lower(x).compile()
    assert_identical(found := compiled(x), function(x))
    if target != "cuda":
        assert moved_bytes(compiled.counts) < 1.15 * (x.nbytes + found.nbytes)
        assert compiled.counts.bank_conflicts == 0


def test_a_window_stays_within_an_image_of_any_size(target):
    compiled = (
        lt.jit(variety.padded_laplacian, target=target, dynamic=True).lower(integers((40, 200))).compile()
    )
    for shape in ((1, 1), (3, 4), (33, 129), (17, 132)):
        u = integers(shape)
        assert_identical(compiled(u), variety.padded_laplacian(u))


def test_a_costly_producer_is_computed_once_in_shared_memory():
    def smooth(x):
        e = np.exp(np.sin(x))
        rows = e[:-2] + e[1:-1] + e[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    x = integers((64, 300))
    program = lt.jit(smooth, target="cuda-sim").lower(x)
    compiled = program.compile()
    np.testing.assert_allclose(compiled(x), smooth(x), rtol=1e-6)
    assert str(program.auto_schedule()).count("exp(") == 1
    assert compiled.counts.bank_conflicts == 0


def test_steps_over_a_result_get_tiles_and_no_last_copy():
    def relax(u, steps):
        for _ in range(steps):
            p = np.pad(u, 1)
            u = (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]) & 7
        return u

    u = integers((160, 128), np.int32)
    compiled = lt.kernel(relax, target="cuda-sim").lower(u, np.int64(3)).compile()
    assert_identical(compiled(u, np.int64(3)), relax(u, 3))
    # One copy at the start, and a stencil and a copy in each step.
    assert moved_bytes(compiled.counts) < (2 + 3 * 4.3) * u.nbytes


@pytest.mark.parametrize(("length", "taps"), [(4200, 9), (4101, 37)])
def test_a_filters_results_share_their_loads(length, taps, target, monkeypatch):
    monkeypatch.setattr(windows, "PLENTY_OF_BLOCKS", 1)
    x, weights = integers((length,), low=0, high=9), integers((taps,), low=0, high=9)
    compiled = lt.jit(lambda x, w: np.convolve(x, w, "valid"), target=target).lower(x, weights).compile()
    assert_identical(compiled(x, weights), np.convolve(x, weights, "valid"))
    if target != "cuda":
        assert compiled.counts.load_requests < (taps + 12) * length / 32 / 4
        assert compiled.counts.bank_conflicts == 0
