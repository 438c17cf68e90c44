"""`lt.kernel` against CPython."""

import math

import numpy as np
import pytest

from benchmarks.workloads.loops import WORKLOADS
from looptc import jit, kernel
from looptc.frontend.tracing import trace
from looptc.graph import nodes, statements
from tests.frontend.harness import check_compiled, sample, steps_of

X = sample(11, dtype=np.float64)
A = sample(6, 7, dtype=np.float64)
SQUARE = sample(6, 6, dtype=np.float64) + 6 * np.eye(6)
COUNTS = np.array([3, 0, 7, -2, 5, 5, 1, 9, -4, 2, 6])
WEIGHTS = (0.25, 0.5, 0.25)
CASES = []


def case(*args):
    def register(function):
        CASES.append(pytest.param(function, args, id=function.__name__))
        return function

    return register


@case(X)
def stepped_and_descending(x):
    for i in range(1, len(x), 3):
        x[i] += x[i - 1]
    for i in range(len(x) - 2, -1, -2):
        x[i] -= x[i + 1]
    for i in reversed(range(1, len(x))):
        x[i] = x[i - 1] * i


@case(A, X)
def iteration_over_arrays(a, x):
    total = 0
    for i, (row, weight) in enumerate(zip(a, reversed(x), strict=False), 1):
        row *= weight
        for value in row:
            total += value * i
    return total


@case(X)
def negative_subscripts(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[-i - 1] = x[i - 1] + x[(i + 1) % len(x)] + x[-1]
    return y


@case(SQUARE, X[:6].copy())
def forward_substitution(lower, b):
    x = np.zeros(len(b))
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


@case(SQUARE)
def elimination_with_pivoting(a):
    n = len(a)
    for k in range(n - 1):
        pivot = k + np.argmin(np.abs(a[k:, k] - 1))
        if pivot != k:
            row = a[k].copy()
            a[k] = a[pivot]
            a[pivot] = row
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@case(X, X * 2, 4)
def slices_in_a_time_loop(a, b, count):
    for _ in range(count):
        b[1:-1] = a[2:] - a[:-2]
        a[1:] = a[:-1] + 0.5 * b[1:]


@case(X)
def swapped_buffers(x):
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(5):
        new[1:-1] = 0.5 * (old[2:] + old[:-2])
        old, new = new, old
    return old


@case(X)
def windows_that_leave_the_array(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[i] = x[max(i - 2, 0) : i + 3].mean() + x[i - 2 : i + 1].sum() + x[i::-2].sum()
    return y


@case(COUNTS)
def histogram(values):
    bins = np.zeros(10, np.int32)
    for value in values:
        bins[value] += 1
    return bins


@case(np.array([0, 2, 2, 5], np.int32), np.array([1, 4, 0, 2, 10]), X[:5].copy(), X)
def sparse_product(starts, columns, values, x):
    y, z = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += values[k] * x[columns[k]]
        z[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y, z


@case(X)
def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key


@case(X)
def bubble_sort(x):
    while True:
        swapped = False
        for i in range(len(x) - 1):
            if x[i] > x[i + 1]:
                x[i], x[i + 1] = x[i + 1], x[i]
                swapped = True
        if not swapped:
            return x


@case(np.sort(X), float(X[3]))
def binary_search(x, wanted):
    low, high = 0, len(x) - 1
    while low <= high:
        middle = (low + high) // 2
        if x[middle] == wanted:
            return middle
        if x[middle] < wanted:
            low = middle + 1
        else:
            high = middle - 1
    return -1


@case(A)
def jumps_in_nested_loops(a):
    total, last = 0.0, (0, 0)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] < 0:
                if j % 2:
                    continue
                total -= 1
            elif a[i, j] > 1:
                break
            total += a[i, j]
            last = i, j
            if total > 40:
                return total, last
    return total, last


@case(X)
def selection(x):
    out, count = np.zeros(len(x)), 0
    for value in x:
        if 0 < value < 1.5 or not value > -1:
            out[count] = value if value > 0 else -value
            count += 1
    return out[:count], x[count:]


@case(60)
def sieve(n):
    is_prime = np.ones(n, bool)
    for i in range(2, n):
        if is_prime[i]:
            for multiple in range(i * i, n, i):
                is_prime[multiple] = False
    return is_prime


@case(27)
def collatz(n):
    count = 0
    while n != 1:
        n = 3 * n + 1 if n & 1 else n >> 1
        count += 1
    return count


def clamp(value, low=-0.5, *, high=0.5):
    if value < low:
        return low
    if value > high:
        return high
    return value


@jit
def norm(x):
    return np.sqrt((x * x).sum())


@case(A)
def helpers(a):
    def shifted(i):
        return clamp(a[i, 0]) + offset

    for i in range(len(a)):
        offset = norm(a[i])
        a[i, 1] = shifted(i)


@case(X)
def python_functions(x):
    y = np.zeros((len(x), 4))
    for i in range(len(x)):
        y[i, 0] = math.sqrt(abs(x[i])) + math.atan2(x[i], i) + math.log(i + 1, 2) + np.exp(x[i])
        y[i, 1] = int(x[i] * 3) + round(x[i] * 5) + math.floor(x[i]) + float(i) / 2
        y[i, 2] = min(x[i], 0.5, i) + max(i, 3) + (-1) ** i + ((i > 3) + (i > 5))
        y[i, 3] = (x[i] > 0 and i) or sum(x[:i]) + (i in (1, 4))
    return y


@case(np.array([1.0, np.nan, 3.0, np.nan]))
def min_and_max_keep_a_first_nan(x):
    y = np.zeros((2, 3))
    for i in range(3):
        y[0, i], y[1, i] = min(x[i], x[i + 1]), max(x[i], x[i + 1])
    return y


@case(sample(9), sample(9, dtype=np.uint8))
def weak_starts(x, small):
    single, narrow, whole, real = 0, 0, 0, 0
    for i in range(len(x)):
        single += x[i]
        if x[i] > 0:
            narrow += small[i]
        whole += i
        real += i / 2
    return single, narrow, whole, real


@case(A)
def neighbours_from_a_tuple(a):
    out = np.zeros_like(a)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for di, dj in ((0, 1), (1, 0), (-1, -1)):
                if not (0 <= i + di < a.shape[0] and 0 <= j + dj < a.shape[1]):
                    continue
                if a[i + di, j + dj] > 1:
                    break
                out[i, j] += a[i + di, j + dj]
    return out


@case(X)
def weights_from_a_tuple(x):
    y = np.zeros(len(x) - 2)
    for i in range(len(y)):
        for k in range(3):
            y[i] += WEIGHTS[k] * x[i + k]
    return y


@case(X)
def names_that_start_in_a_loop(x):
    for i in range(len(x)):
        if i > 0:
            x[i] -= previous  # noqa: F821
        previous = x[i]
        if previous > 2:
            break
    return i, previous


@case(A)
def arrays_local_to_a_trip(a):
    best = np.zeros(a.shape[1])
    for i in range(len(a)):
        row = np.zeros(i + 1)
        for j in range(i + 1):
            row[j] = a[i, j] ** 2
        if row.sum() > best.sum():
            best = a[i] * 2
    return best


@case(np.arange(12.0), 3, 4)
def flat_subscripts(x, n, m):
    for i in range(n):
        for j in range(m):
            x[i * m + j] += i - j


@pytest.mark.parametrize(("function", "args"), CASES)
def test_agrees_with_python(function, args):
    check_compiled(kernel, function, *args)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_agree_with_python(name):
    function, inputs = WORKLOADS[name]
    for size, dynamic in [(1, False), (7, False), (41, True)]:
        check_compiled(kernel, function, *inputs(np.random.default_rng(size), size), modes=[dynamic])


def traced_steps(function, *args):
    return trace(function, args, {}, dynamic=True).graph.statements


@pytest.mark.parametrize(
    ("function", "args"),
    [
        *((function, inputs(np.random.default_rng(0), 7)) for function, inputs in WORKLOADS.values()),
        (forward_substitution, (SQUARE, X[:6].copy())),
        (stepped_and_descending, (X,)),
        (neighbours_from_a_tuple, (A,)),
        (flat_subscripts, (np.arange(12.0), 3, 4)),
    ],
)
def test_subscripts_are_proved_at_symbolic_sizes(function, args):
    assert not steps_of(traced_steps(function, *args), statements.Verify | statements.Fail | statements.Let)


def test_an_element_update_is_one_assignment_of_a_sum():
    (assign,) = steps_of(traced_steps(WORKLOADS["gemm"][0], A, A.T, SQUARE), statements.Assign)
    assert assign.values[0].operation == nodes.Elementwise("add")
    assert assign.values[0].inputs[0] is assign.targets[0]


def test_only_a_carried_scalar_is_a_variable_and_a_nest_shares_it():
    def positive_squares(a):
        total = 0.0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                square = a[i, j] ** 2
                if a[i, j] > 0:
                    total += square
        return total

    start, update = steps_of(traced_steps(positive_squares, A), statements.Assign)
    assert start.targets[0].operation.variable is update.targets[0].operation.variable


def test_writes_reach_any_layout_and_byte_order():
    compiled = kernel(slices_in_a_time_loop)
    expected = X.copy(), X * 2
    slices_in_a_time_loop(*expected, 3)
    actual = X.astype(">f8"), np.repeat(X * 2, 2)[::2]
    compiled(*actual, 3)
    np.testing.assert_allclose(actual, expected)


def test_a_kernel_keeps_its_loops_inside_jit():
    inner = kernel(insertion_sort)

    def doubled_and_sorted(x):
        y = x * 2
        inner(y)
        return y + 1

    np.testing.assert_array_equal(jit(doubled_and_sorted)(X), np.sort(X * 2) + 1)
