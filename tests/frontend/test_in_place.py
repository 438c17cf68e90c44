"""An argument is written where it lies when that is safe, and gets NumPy's values either way."""

import numpy as np
import pytest

import looptc as lt
from tests.codegen.cpu.harness import assert_identical, integers
from tests.records import executable_of


def scale(x, y):
    x *= y[0] + y.sum(0)
    return x


def exchange(x, y):
    old = x + 0
    x += y
    y -= old * x


def add_transpose(x, y):
    x += y + x.T


def keep_the_old_total(x, y):
    total = x.sum()
    x *= y
    return total


@pytest.mark.parametrize(
    ("function", "fresh_arrays"), [(scale, 0), (exchange, 0), (add_transpose, 1), (keep_the_old_total, 2)]
)
def test_values_and_fresh_arrays(function, fresh_arrays, looptc_target):
    compiled = lt.jit(function, target=looptc_target)
    side = 401 if looptc_target == "cpu" else 19
    actual, expected = ((integers((side, side)), integers((side, side), seed=1)) for _ in range(2))
    result = compiled(*actual)
    assert_identical((*actual, result), (*expected, function(*expected)))
    assert (result is actual[0]) == (function is scale)
    assert len(executable_of(compiled.variants[0]).trace.graph.outputs) == fresh_arrays


def test_a_product_in_place_needs_no_scratch():
    assert lt.jit(lambda x, y: np.multiply(x, y, out=x)).lower(*np.ones((2, 99_999))).scratch_bytes == 0
