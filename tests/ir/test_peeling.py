"""The ends of a vector loop take the clamps and the wraps, and the answer stays."""

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import cliffs
from tests.schedule.harness import whole_numbers


def shifted(x, k):
    out = np.zeros_like(x)
    for i in range(len(x)):
        out[i] = x[(i + k) % len(x)] + 2 * x[max(len(x) - 3 - i, 0)] + x[min(2 * (i // 2) + 1, len(x) - 1)]
    return out


def every_other(x):
    total = 0.0
    for i in range(len(x) // 2 + 2):
        total += x[min(max(2 * i - 3, 0), len(x) - 1)] * min(i, 3)
    return total


def tiled(x):
    out = np.zeros(50 * len(x))
    for i in range(len(out)):
        out[i] = x[i % len(x)]
    return out


def text_of(function, *shapes):
    return str(lt.kernel(function).lower(*whole_numbers(*shapes)).auto_schedule())


def test_the_interior_of_a_clamped_stencil_has_plain_columns():
    *_, interior = text_of(cliffs.clamped_blur, (40, 100)).split("in range(1, 99):  # vector")
    interior = interior.split("for ")[0]
    assert interior.count("x[") == 9 and "min(99" not in interior


def test_a_wrap_that_is_everywhere_is_not_peeled():
    assert text_of(tiled, 7).count("x[") == 1


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (cliffs.clamped_blur, lambda n: [(3, n)]),
        (cliffs.wrapped_life, lambda n: [(3, n)]),
        (cliffs.clamped_filter, lambda n: [n, 21]),
        (every_other, lambda n: [n]),
    ],
)
def test_peeled_loops_agree_with_python(function, shapes, dynamic):
    kernel = lt.kernel(function, dynamic=dynamic)
    for size in (1003, 2, 3, 9, 20, 70) if dynamic else (1003,):
        arguments = whole_numbers(*shapes(size))
        np.testing.assert_array_equal(kernel(*arguments), function(*arguments))


def test_a_shift_that_changes_may_leave_any_interior_or_none():
    kernel, (x,) = lt.kernel(shifted), whole_numbers(301)
    for k in (1, 2, 0, -1, 150, -300, 301, 302, -5000, 5000):
        np.testing.assert_array_equal(kernel(x, k), shifted(x, k))
