"""Loops whose conditions stay on the device, where steps that are queued past the end must do nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.runtime.gpu.executor import Execution

X = np.arange(1500) % 13


def converge(x, limit):
    steps = 0
    while x.max() < limit:
        x += 1
        steps += 1
    return steps


def branch_and_break(x, limit):
    history = np.zeros(30, np.int64)
    for step in range(2, 50, 2):
        if x.sum() // len(x) % 3 == 0:
            x += step % 5
            if x[0] % 2:
                x[:] = np.cumsum(x) % 7 + x
        else:
            x += 1
        history[step // 2] = x[7]
        if x[1] > limit:
            break
        x[::2] += 1
    return history


def return_from_inside(x, limit):
    for turn in range(3):
        for step in range(5):
            x += x[x[step] % 5] % 2 + 1
            if x.max() > limit:
                return 10 * turn + step
            if x[0] % 4 == 0:
                break
        x -= 1
    return -1


def raise_on_the_way(x, limit):
    while x[1] < 22:
        x += 1
        if x.max() > limit:
            raise ValueError("too large")
        x[0] -= 1
    return x.sum()


def shrink(x, limit):
    """The grid differs from step to step, so the host still reads each condition."""
    for step in range(9):
        for i in range(step * 100, len(x)):
            x[i] += 1
        if x.max() > limit:
            break
    return x.sum()


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize(
    "function", [converge, branch_and_break, return_from_inside, raise_on_the_way, shrink]
)
def test_a_loop_ends_where_python_ends_it(target, function):
    compiled = lt.kernel(function, target=target, dynamic=function is converge)
    for limit in (0, 17, 28, 1000 if function is not converge else 29):
        found, expected = X.copy(), X.copy()
        result = outcome(function, expected, limit)
        assert_array_equal(outcome(compiled, found, limit), result)
        # After an error, nothing is copied back from the card.
        assert isinstance(result, str) or (found == expected).all()


def test_the_host_does_not_wait_for_each_step(monkeypatch):
    waits, fetch = [], Execution.fetch
    monkeypatch.setattr(Execution, "fetch", lambda *given: waits.append(1) or fetch(*given))
    assert lt.kernel(converge, target="cuda-sim")(X.copy(), 42) == 30
    assert len(waits) <= 4


def test_a_bad_subscript_ends_a_loop_that_nothing_else_would(target):
    def chase(x):
        at = 0
        while x.max() > 0:
            x += x[at]
            at += 700

    with pytest.raises(IndexError, match="2100"):
        lt.kernel(chase, target=target)(X % 2 * 5)


def test_a_while_loop_is_not_entered_in_the_steps_that_skip_it(target):
    def odd_rows(y, x):
        for i in range(len(y)):
            y[0, i] += 1
            if i % 2:
                row = 0
                while row < 2:
                    row += 1
                    for k in range(i, len(x)):
                        y[row, k] += x[k]

    found, expected = np.zeros((5, 5)), np.zeros((5, 5))
    lt.kernel(odd_rows, target=target)(found, np.ones(5))
    odd_rows(expected, np.ones(5))
    assert_array_equal(found, expected)
