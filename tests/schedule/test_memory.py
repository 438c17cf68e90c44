"""What the automatic schedulers keep in memory does not grow with a loop's trips."""

import math

import numpy as np
import pytest

import looptc as lt
from looptc.ir.passes.storage_folding import plan_storage
from looptc.schedule.cpu import parallelisation
from looptc.schedule.gpu import partials


def collatz_steps(n):
    steps = 0
    for i in range(1, n):
        k = i
        while k != 1:
            k = k // 2 if k % 2 == 0 else 3 * k + 1
            steps += 1
    return steps


def pairs(n):
    total = 0
    for i in range(n):
        for j in range(i):
            total += i * j % 7
    return total


def series(n):
    total = 0.0
    for i in range(n):
        total += math.floor(math.sqrt(i))
    return total


def filtered(n):
    state = total = 0
    for i in range(n):
        signal = i * i % 11
        state = state // 2 + signal
        total += signal
    return state, total


def bytes_kept(schedule, n):
    buffers = (b for group in plan_storage(schedule._loops).allocations.values() for b in group)
    return sum(buffer.bytes.evaluate(lambda _: n) for buffer in buffers)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("function", [collatz_steps, pairs, series, filtered])
def test_a_scalar_loop_needs_little_memory(function, target):
    symbolic = lt.kernel(function, dynamic=True, target=target).lower(1000).auto_schedule()
    static = lt.kernel(function, dynamic=False, target=target).lower(10**9).auto_schedule()
    assert max(bytes_kept(symbolic, 10**12), bytes_kept(static, 0)) < 2 << 20


@pytest.mark.parametrize(
    ("function", "n"), [(collatz_steps, 2000), (pairs, 2200), (series, 10**6), (filtered, 5000)]
)
def test_several_rounds_give_the_whole_sum(monkeypatch, function, n):
    monkeypatch.setattr(parallelisation, "_PARTIAL_BYTES", 8)
    compiled = lt.kernel(function, dynamic=True).lower(1000).compile()
    assert [compiled(size) for size in (0, 5, n)] == [function(size) for size in (0, 5, n)]


def test_several_launches_give_the_whole_sum(monkeypatch):
    monkeypatch.setattr(partials, "_PARTIAL_BYTES", 8)
    monkeypatch.setattr(partials, "PLENTY_OF_BLOCKS", 1)
    assert lt.kernel(collatz_steps, dynamic=True, target="cuda-sim")(20) == collatz_steps(20)


def test_a_sum_over_an_array_needs_no_rounds():
    script = lt.jit(np.sum, dynamic=True).lower(np.ones(1000, int)).auto_schedule().script()
    assert script.count("split") == 1


def test_a_temporary_is_not_as_large_as_the_bounds_of_its_extents():
    def windows(x, width):
        rows = np.zeros((len(x) - width, width))
        for i in range(len(rows)):
            rows[i] = x[i : i + width]
        return rows[::-1].sum(1) - rows[:, 0]

    x = np.arange(1e6)
    np.testing.assert_array_equal(lt.kernel(windows)(x, 3), windows(x, 3))
