"""Results are neither filled nor copied more than the function asks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt


def rises(x, make):
    out, count = make(len(x), x.dtype), 0
    for i in range(1, len(x)):
        if x[i].real > x[i - 1].real:
            out[count] = x[i]
            count += 1
    return out[:count]


@pytest.mark.parametrize("dtype", [np.int32, np.complex64])
def test_a_large_empty_array_is_not_filled(dtype):
    x = np.random.default_rng(0).integers(0, 99, 10_000).astype(dtype)
    for make in (np.empty, np.zeros):
        compiled = lt.kernel(lambda x: rises(x, make)).lower(x).compile()  # noqa: B023
        assert_array_equal(compiled(x), rises(x, make))
        text = compiled.source("llvm")
        assert ("> zeroinitializer, ptr" in text or "memset" in text) == (make is np.zeros)


def test_zeros_that_are_written_to_an_empty_array_are_stored():
    def cleared(at):
        out, scaled = np.empty(10_000, np.int64), np.empty(10_000, np.int64) * 0
        out[:] = np.zeros(10_000, np.int64)
        for i in range(len(at)):
            out[at[i]] += 1
            scaled[at[i]] += 1
        return out, scaled

    compiled, at = lt.kernel(cleared), np.arange(0, 10_000, 7)
    for _ in range(3):
        assert_array_equal(compiled(at), cleared(at))


def test_results_behind_a_check_are_built_in_place():
    def running(x):
        if x[0] < 0:
            raise ValueError("negative")
        lows, highs = x.copy(), x.copy()
        for i in range(1, len(x)):
            lows[i], highs[i] = min(lows[i - 1], x[i]), max(highs[i - 1], x[i])
        return lows, highs

    x = np.random.default_rng(0).random(5000)
    schedule = lt.kernel(running).lower(x).auto_schedule()
    assert_array_equal(schedule.compile()(x), running(x))
    assert str(schedule).count(": float64[5000]") == 3
