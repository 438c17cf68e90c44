"""Values that are None on some paths."""

import numpy as np

from tests.python.harness import HALVES, compiles_for, native


def _cell(value, n):
    if not 0 <= value < 4:
        return None
    return int(value * n / 4)


def _first_above(x, limit):
    for i in range(len(x)):
        if x[i] > limit:
            return i, x[i]
    return None


@native((HALVES, 6))
def test_a_helper_returns_none(x, n):
    grid = np.zeros(n)
    for value in x:
        cell = _cell(value, n)
        if cell is not None:
            grid[cell] += 1
    return grid


@native((HALVES, 3.0), (HALVES, 30.0))
def test_a_result_is_none(x, limit):
    return _first_above(x, limit)


@native(HALVES, -abs(HALVES))
def test_the_best_so_far(x):
    best = None
    for value in x:
        if value > 0 and (best is None or value < best):
            best = value
    return best, best or -1, not best


@compiles_for((HALVES, 3.0), (HALVES, 30.0))
def test_none_in_arithmetic_is_python_s_error(x, limit):
    found = None
    for i in range(len(x)):
        if x[i] > limit:
            found = i
            break
    return found + 1


@native(HALVES)
def test_get_without_a_default(x):
    last, gaps = {}, 0
    for i, value in enumerate(x):
        before = last.get(value)
        if before is not None:
            gaps += i - before
        last[value] = i
    return gaps
