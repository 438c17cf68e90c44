"""A function that calls itself is a loop with a stack of its own."""

import sys

import numpy as np
import pytest

import looptc as lt
from tests.python.harness import HALVES, WHOLE, native, needs_python_for


def _fibonacci(n):
    return n if n < 2 else _fibonacci(n - 1) + _fibonacci(n - 2)


def _ackermann(m, n):
    if m == 0:
        return n + 1
    if n == 0:
        return _ackermann(m - 1, 1)
    return _ackermann(m - 1, _ackermann(m, n - 1))


def _quicksort(x, low, high):
    if low >= high:
        return
    pivot, place = x[high], low
    for i in range(low, high):
        if x[i] < pivot:
            x[i], x[place] = x[place], x[i]
            place += 1
    x[place], x[high] = x[high], x[place]
    _quicksort(x, low, place - 1)
    _quicksort(x, low=place + 1, high=high)


def _queens(columns, row):
    if row == len(columns):
        return 1
    count = 0
    for column in range(len(columns)):
        if all(abs(columns[r] - column) not in (0, row - r) for r in range(row)):
            columns[row] = column
            count += _queens(columns, row + 1)
    return count


def _depth(n):
    return 0 if n == 0 else 1 + _depth(n - 1)


def _is_even(n):
    return True if n == 0 else _is_odd(n - 1)


def _is_odd(n):
    return False if n == 0 else _is_even(n - 1)


class _Forest:
    def __init__(self, n):
        self.parents = np.maximum(np.arange(n) - 3, 0)

    def root(self, i):
        if self.parents[i] != i:
            self.parents[i] = self.root(self.parents[i])
        return self.parents[i]

    def __repr__(self):
        return repr(self.parents)


@native(20, 0, 23)
def test_two_calls_in_an_expression(n):
    return _fibonacci(n)


@native(np.array([2, 3]))
def test_a_call_in_an_argument(x):
    return _ackermann(x[0], int(x[1]))


@native(HALVES)
def test_writes_in_place(x):
    _quicksort(x, 0, len(x) - 1)


@native(np.zeros(6, np.int64))
def test_a_call_in_a_loop(columns):
    return _queens(columns, 0)


@native((_Forest(60), abs(WHOLE) * 6))
def test_a_method(forest, nodes):
    total = 0
    for node in nodes:
        total += forest.root(node)
    return total


@native(WHOLE[:289].reshape(17, 17))
def test_an_inner_function_fills_a_list(grid):
    seen, order = np.zeros(grid.shape, bool), []

    def visit(i, j):
        if not (0 <= i < len(grid) and 0 <= j < len(grid)) or seen[i, j] or grid[i, j] < -5:
            return
        seen[i, j] = True
        order.append((i, j))
        for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            visit(i + di, j + dj)

    visit(8, 8)
    return order


def _endless(x):
    return _endless(x + 1)


def test_a_recursion_without_end():
    with pytest.raises(RecursionError):
        lt.kernel(_endless)(np.ones(3))


@needs_python_for(np.array([11]))
def test_mutual_recursion(x):
    return _is_even(x[0])


def test_depth_follows_python_s_limit():
    depth, limit = lt.kernel(lambda x: _depth(x[0])), sys.getrecursionlimit()
    assert depth(np.array([limit // 2])) == limit // 2
    with pytest.raises(RecursionError):
        depth(np.array([-1]))
    sys.setrecursionlimit(10**7)
    try:
        # No machine stack would hold this.
        assert depth(np.array([5_000_000])) == 5_000_000
    finally:
        sys.setrecursionlimit(limit)


def _counting_down(n):
    return 1 if n <= 0 else n + _counting_down(n := n - 1)


@needs_python_for(np.int64(3))
def test_a_name_is_read_before_a_later_operand_assigns_it(n):
    return _counting_down(n)
