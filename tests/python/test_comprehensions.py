"""Comprehensions, generators and comparisons of tuples."""

import functools
import itertools

import numpy as np

import looptc as lt
from tests.python.harness import BIG, HALVES, WHOLE, compiles_for, native, needs_python_for


@native(HALVES.reshape(-1, 3))
def test_nested_comprehensions_make_an_array(points):
    n = len(points)
    return np.array([[np.abs(points[i] - points[j]).sum() for j in range(n)] for i in range(n)])


def test_a_comprehension_s_code_does_not_grow_with_its_length():
    def squares(x):
        return np.array([value * value for value in x])

    sizes = [len(str(lt.kernel(squares).lower(np.ones(n))).splitlines()) for n in (100, 10_000)]
    assert sizes[0] == sizes[1]


@native(WHOLE)
def test_every_kind_of_comprehension(x):
    return (
        [(i, j) for i in range(40) if x[i] > 5 for j in range(x[i]) if j % 4 == 0],
        {value: i for i, value in enumerate(x)},
        len({value % 4 for value in x}),
    )


@native(HALVES, -abs(HALVES))
def test_built_in_functions_of_generators(x):
    return (
        sum(value * value for value in x if value > 0),
        any(value > 4 for value in x),
        all(value <= 0 for value in x),
        max(((value, -i) for i, value in enumerate(x)), default=(0.0, 0)),
        min(range(len(x)), key=lambda i: abs(x[i] - 1)),
    )


@compiles_for(-abs(HALVES))
def test_the_maximum_of_nothing(x):
    return max(value for value in x if value > 0)


@native(WHOLE)
def test_any_stops_at_the_first(x):
    return any(x[i] == x[3] for i in range(10 * len(x)))


def _neighbours(i, j, n):
    for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        if 0 <= i + di < n and 0 <= j + dj < n:
            yield i + di, j + dj


def _collatz(n):
    while n != 1:
        yield n
        n = 3 * n + 1 if n % 2 else n // 2


def _both(first, second):
    yield from _collatz(first)
    yield from _collatz(second)


@native(WHOLE[:289].reshape(17, 17))
def test_a_generator_in_a_loop(grid):
    peaks = 0
    for i, j in np.ndindex(grid.shape):
        for a, b in _neighbours(i, j, len(grid)):
            if grid[a, b] >= grid[i, j]:
                break
        else:
            peaks += 1
    return peaks


@native(abs(WHOLE[:40]) + 20)
def test_generators_nest(x):
    longest = 0
    for start in x:
        for position, value in enumerate(_both(int(start), int(start) + 1)):
            longest = max(longest, position + value)
    return longest, list(_collatz(int(x[0])))


@compiles_for(HALVES[:20])
def test_a_generator_is_used_up(x):
    doubled = (2 * value for value in x)
    return sum(doubled), sum(doubled)


@needs_python_for(np.resize(WHOLE, 3000))
def test_a_generator_sees_later_assignments(x):
    limit, count = 0, 0
    for value in (value for value in x if value > limit):
        limit, count = value - 3, count + 1
    return count


@native(WHOLE, np.where(WHOLE > 7, np.inf, HALVES))
def test_tuples_compare_as_values(x):
    counts = [0, 0, 0]
    for i in range(len(x) - 3):
        left, right = (x[i] > 0, x[i + 1]), (x[i + 2] > 0, x[i + 3])
        counts[0] += left < right
        counts[1] += left == right
        counts[2] += left >= (*right, 0)
    return counts


@native(WHOLE[:40])
def test_products_and_combinations(x):
    total = 0
    for i, value in itertools.product(range(len(x)), x):
        total += i * value
        x[i] = 0
    triples = [*itertools.combinations(range(4), 3)]
    return total, triples, sum(i * j - k for i, j, k in itertools.combinations(range(len(x)), 3))


@native(HALVES)
def test_iterators_chain(x):
    steps = map(abs, (b - a for a, b in itertools.pairwise(x)))
    totals = itertools.accumulate(filter(lambda step: step > 7, itertools.chain(steps, x + 4)))
    return list(totals), functools.reduce(lambda a, b: a / 2 + b, x, 0.0)


@native((HALVES, 4.0), (HALVES, 40.0))
def test_the_next_that_fits(x, limit):
    found = next((i for i, value in enumerate(x) if value > limit), None)
    return found, next(n for n in itertools.count(1) if n * n > limit)


@native(HALVES)
def test_a_loop_s_test_assigns(x):
    i = 0
    while (value := x[i]) < 4.5:
        i += 1
    else:
        i = -i
    return i, value


@native(BIG)
def test_a_comprehension_over_an_adapter_is_a_loop(x):
    pairs = [(i, a - b) for i, (a, b) in enumerate(zip(x, x[::-1], strict=True))]
    return pairs[-1], [i * i for i in range(int(x[-1]) + 20)]
