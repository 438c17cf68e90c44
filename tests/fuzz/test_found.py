"""What the fuzzers have found, shrunk."""

import numpy as np
import pytest

import looptc as lt
from looptc.testing import check


def test_a_gpu_kernel_that_only_polls_for_a_fault():
    @lt.kernel
    def halve(x, bins):
        while x[0] > 1:
            x[0] //= 2
        return bins[x]

    check(halve, np.array([9, 2]), np.arange(3.0), target="cuda-sim")


def test_a_histogram_of_bools():
    counts = lt.jit(lambda x: np.histogram(x > 0, [0, 1, 4])[0])(np.array([1, -1, 2]))
    assert counts.tolist() == [1, 2]


def test_an_unsafe_cast_of_a_python_complex():
    f = lt.jit(lambda x, z: np.subtract(x, z, dtype=np.int32, casting="unsafe"))
    assert f(np.array([5, 7]), 2 + 1j).tolist() == [3, 5]


def test_an_ellipsis_makes_an_array_of_a_scalar():
    def f(x):
        total = x.sum()
        held = total[...]
        held[...] = 7
        return total, held + 0

    check(f, np.arange(3))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_python_float_that_does_not_fit_is_cast_as_an_array_is():
    def f(x):
        wrapped = np.add(x, -3.5, dtype=np.uint8, casting="unsafe")
        np.copyto(x[:1], 300.0, casting="unsafe")
        return wrapped, np.full_like(x, 300.0), np.full(2, np.nan, np.int32).shape

    check(f, np.arange(3, dtype=np.uint8))


def test_skewed_tiles_under_a_bound_that_is_data():
    @lt.kernel
    def shift(a, count):
        for _ in range(count):
            a[:, :-1] = a[:, 1:]

    check(shift, np.arange(25).reshape(5, 5), np.array(3))


@pytest.mark.parametrize("loop", ["taken", "position"])
def test_nothing_is_staged_ahead_of_a_value_from_data(loop):
    @lt.kernel
    def f(a, b):
        for i in range(len(a)):
            if a[i] == 3:
                break
            b[a[i]] += 1

    schedule = f.lower(np.arange(5), np.arange(5)).schedule()
    with pytest.raises(lt.ScheduleError, match="ahead of the statement that gives it its value"):
        schedule.cache_read(f"{loop}.value", "a", at=loop)


def test_jammed_copies_that_sum_into_one_element():
    def f(x, y):
        for i in range(len(x)):
            for j in range(i // 2, i // 2 + 1):
                y[j] += x[i]

    x, y = np.arange(8), np.zeros(4, int)
    schedule = lt.kernel(f).lower(x, y).schedule()
    schedule.unroll("i", jam=2)
    schedule.compile()(x, y)
    assert y.tolist() == [1, 5, 9, 13]


def test_tiles_of_sparse_iterations():
    """isl writes the position of a tile in terms of a loop inside the tile."""

    @lt.kernel
    def f(b, d, steps):
        for t in range(steps):
            for j in range(2, len(b)):
                if t % 3 < 1 and j % 2:
                    for k in range(1, 3):
                        for m in range(1, k + 1):
                            d[j // 2, 0] = b[m, m]

    check(f, np.arange(25).reshape(5, 5), np.zeros((5, 5), int), 4)


def test_a_constant_among_the_data_of_a_call_that_loops():
    def f(x, out):
        np.cumsum(np.arange(len(x)), out=out)
        return np.lexsort((np.zeros_like(x), x)), np.lexsort((-np.arange(len(x)), x))

    check(lt.kernel(f), np.arange(40) % 3, np.zeros(40, int))


def test_a_real_arrays_imaginary_part_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        lt.kernel(lambda x: x.imag.fill(1))(np.ones(3))


def test_numpys_own_modes_of_copying():
    def f(x):
        np.array(x, copy=np._CopyMode.IF_NEEDED)[0] = 7
        np.array(x, copy=np._CopyMode.ALWAYS)[1] = 7

    lt.kernel(f)(x := np.zeros(2))
    assert x.tolist() == [7, 0]


def test_a_gpu_may_load_what_a_branch_has_left_unwritten_and_ignore_it():
    def f(b, c, v, w, steps):
        for _ in range(steps):
            b += c.T
            for j in range(2, 9):
                if j < 3:
                    w[2:] = b[j, 2:]
                else:
                    for k in range(2, 5):
                        if v[k] < b[j, k]:
                            continue
                        if v[k] > 0:
                            w[k] = v[k]

    b = (np.arange(63) % 5).astype(np.int8).reshape(9, 7)
    check(lt.kernel(f), b, -b.T.copy() // 2, b[0] - 1, b[1].copy(), 2, target="cuda-sim")


def test_no_integers_may_have_a_negative_power():
    kernel = lt.kernel(lambda x: x**-1, dynamic=True)
    assert kernel(np.zeros((0, 3), int)).shape == (0, 3)
    with pytest.raises(ValueError, match="negative integer powers"):
        kernel(np.ones((2, 3), int))


@pytest.mark.parametrize("limit", [3, 99])
def test_a_return_from_a_while_loop_beside_a_gpus_threads(limit):
    def f(c, limit):
        for i in range(5):
            at = 0
            while at < 5:
                if c[at, i] > limit:
                    return i
                at += 2
            c[1:, i] += c[0, i]
        return -1

    check(lt.kernel(f), np.arange(25).reshape(5, 5) // 6 + np.arange(5) // 3, limit, target="cuda-sim")
