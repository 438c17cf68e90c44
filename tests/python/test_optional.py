"""Values that are None on some paths."""

import enum

import numpy as np
import pytest

import looptc as lt
from tests.python.harness import HALVES, compiles_for, native, needs_python_for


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


class _Status(enum.Enum):
    RUNNING, FOUND, TOO_LONG = range(3)


@native((HALVES, 4.0), (HALVES, 40.0), (HALVES[:50], 40.0))
def test_a_status_depends_on_the_path(x, limit):
    status, sides, last = _Status.RUNNING, [], ""
    for i in range(len(x)):
        side = "high" if x[i] > 0 else "low"
        if not last or side != last:
            sides.append(side)
        last = side
        if status is _Status.RUNNING and (x[i] > limit or i > 99):
            status = _Status.FOUND if x[i] > limit else _Status.TOO_LONG
            print(status, side)
    return status, status in (_Status.FOUND, _Status.TOO_LONG), sides


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_program_returns_the_string_that_its_path_chose(target):
    def sign_of_last(x):
        sign = "none"
        for value in x:
            if value != 0:
                sign = "plus" if value > 0 else "minus"
        return sign

    compiled = lt.jit(sign_of_last).lower(np.zeros(2)).compile(target)
    found = [compiled(np.array(x)) for x in ([0.0, 0.0], [1.0, 0.0], [1.0, -1.0])]
    assert [*map(type, found)] == [str] * 3 and found == ["none", "plus", "minus"]


@needs_python_for(HALVES)
def test_only_python_makes_text_of_such_a_string(x):
    return ("high" if x[0] > 0 else "low").upper()


@native(HALVES, -HALVES)
def test_what_is_not_returned_is_not_converted(x):
    if x[0] > 0:
        return None
    return (max(np.int16(x[1]), np.int8(x[2])),)
