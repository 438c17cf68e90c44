"""What cannot be compiled runs in Python, in its place, and the statements around it are still compiled."""

import contextlib
import heapq
import itertools
import random
import threading
import time
import traceback
import warnings

import numpy as np
import pytest

import looptc as lt
from tests.python.harness import BIG, compiles, marks, needs_python, same_as_python
from tests.python.harness import SMALL as X

pytestmark = pytest.mark.python
CALLS = 0


def smooth(x):
    for _ in range(50):
        x = (x + np.roll(x, 1)) / 2
    return x


@needs_python
def test_assignments_reach_the_real_objects(decorate):
    class Momentum:
        def __init__(self):
            self.m, self.t, self.__log = 0.0, 0, []

        @decorate
        def step(self, params, g):
            global CALLS
            CALLS += 1
            self.t += 1
            self.m = 0.9 * self.m + g * g / 2
            for key in params:
                params[key] = params[key] - self.m * self.m / self.t
            self.__log.append(self.m[0])
            return self.m

    global CALLS
    CALLS, model, params = 0, Momentum(), {"w": BIG}
    return [model.step(params, BIG) is model.m for _ in range(3)], vars(model), params, CALLS


@needs_python
def test_draws_and_prints_keep_their_order(decorate):
    @decorate
    def f(x, rng):
        hits = 0
        for trip in range(4):
            x = smooth(x + np.random.rand() + rng.random())
            hits += random.random() < 0.5
            print(trip, hits, x[7])
        return x

    rng = np.random.default_rng(0)
    return f(BIG, rng), f(BIG, rng), random.random()


@needs_python
def test_clocks_heaps_and_iterators(decorate):
    counter = itertools.count()

    @decorate
    def f(x):
        heap = []
        for value in x:
            heapq.heappush(heap, next(counter) - value)
        return heap, time.perf_counter_ns()

    first, second = f(np.ones(300)), f(np.ones(300))
    return first[0], second[0], first[1] < second[1]


@needs_python
def test_a_refusal_is_never_caught(decorate):
    namespace = {"np": np}
    exec("def middle(x):\n try: return np.median(x)\n except: return 0", namespace)

    @decorate
    def f(x):
        with contextlib.suppress(Exception):
            return x - np.median(x)
        return x

    return f(X), decorate(namespace["middle"])(X)


@compiles
def test_a_caught_error_leaves_pythons_state(decorate):
    @decorate
    def f(a, at):
        try:
            for i in range(len(at)):
                a[at[i]] += 1
        except IndexError:
            a[0] = -1
        return a, i

    return f(np.zeros(4), np.array([0, 1, 2])), f(np.zeros(4), np.array([3, 1, 9, 2]))


@compiles
def test_an_error_has_its_real_text(decorate):
    @decorate
    def f(x, out):
        for i in range(len(x)):
            out[i] += 1
            if x[i] > 2:
                raise ValueError(f"{x[i]:.2f} at {i}")

    out = np.zeros(4)
    with pytest.raises(ValueError) as caught:
        f(X, out)
    return str(caught.value), caught.value.__context__, out


@pytest.mark.parametrize("leaving", [0.0, 0.7, 1.5, 9.0])
def test_a_region_may_break_continue_and_return(leaving):
    def f(x, limit, log):
        for trip in range(4):
            log.append(trip)
            for i in range(len(x)):
                if x[i] > limit + trip / 4:
                    found = i
                    break
            else:
                return None
            if found < 10:
                continue
            if found > 15_000:
                return found, "late"
            if found > 9_000:
                break
            log.append(found)
        return found

    same_as_python(lambda decorate: [decorate(f)(BIG, leaving, log := []), log], lt.jit)
    if leaving == 0.7:
        assert marks(lt.jit(f), BIG, leaving, [])["found = i"] == "native"


@needs_python
def test_locals_that_are_unbound_or_shared_with_closures(decorate):
    @decorate
    def f(x, limit):
        def scaled():
            return x * 2

        print(end="")
        for _ in range(3):
            x = smooth(x) + scaled() / 4
        for i in range(len(x)):
            if x[i] > limit:
                last = i
        print(scaled()[0])
        return last

    return f(BIG, 1.0), f(BIG, 1e9)


@needs_python
def test_views_and_lists_keep_their_identity(decorate):
    @decorate
    def f(x, rows):
        y = smooth(x)
        half = y[::2]
        row = x[:3] if y[0] > 0 else y[:3]
        first = second = [1]
        same = rows
        print(end="")
        half[0], row[1] = -1, -2
        first.append(2)
        same.append(3)
        return y[:2], second

    x, rows = BIG.copy(), []
    return f(x, rows), x[:3], rows


def test_results_that_only_numpy_can_tell_to_be_views():
    def program(decorate):
        @decorate
        def f(x, square):
            best = y = x * 1
            for _ in range(3):
                y = np.roll(y, 1)
                if y[0] > 1:
                    best = y
            return y, best, np.einsum("ii->i", square)

        y, best, diagonal = f(BIG, square := np.eye(2))
        return y is best, np.shares_memory(diagonal, square)

    same_as_python(program, lt.jit)


@needs_python
def test_generators_masked_arrays_and_records(decorate):
    @decorate
    def steps(x):
        for _ in range(2):
            x = smooth(x)
            x = x + ((yield x[:2]) or 0)

    running, records = steps(BIG), np.ones(3, [("a", float)])
    total = decorate(lambda x: x.sum())
    return (
        next(running),
        running.send(5),
        total(np.ma.array(X, mask=[0, 1, 0, 0])),
        decorate(lambda r: r["a"] * 2)(records),
    )


@needs_python
def test_recursion_and_odd_arguments(decorate):
    @decorate
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    loop = []
    loop.append(loop)
    return (
        fibonacci(18),
        decorate(len)(loop),
        decorate(lambda x: sum(x))([0.5] * 3000),
        decorate(sorted)({2, 1}),
    )


def test_explain_marks_each_line_and_says_why():
    def logged(x, log):
        y = smooth(x)
        log.append("<b>")
        return y

    @lt.jit
    def f(x, log):
        y = np.exp(-x * x) * x  # native
        z = logged(y, log)
        return z - np.median(z * z + z)

    log = []
    explanation = f.explain(BIG, log)
    assert marks(f, BIG, log) == {
        "y = np.exp(-x * x) * x  # native": "native",
        "z = logged(y, log)": "Python",
        "return z - np.median(z * z + z)": "Python",
        "y = smooth(x)": "native",
        'log.append("<b>")': "Python",
        "return y": "Python",
    }
    assert "np.median cannot be compiled; `z * z + z` is native" in str(explanation)
    assert not explanation.is_native and log == []
    assert "<b>" not in explanation._repr_html_()
    assert marks(lt.jit(lambda a: np.linalg.det(a)), np.eye(2)).popitem()[1] == "library"
    assert lt.jit(smooth).explain(BIG).is_native


def test_a_line_that_keeps_a_loop_in_python_warns_once():
    @lt.jit
    def f(x):
        for value in x:
            time.sleep(value)

    with warnings.catch_warnings(record=True, action="always") as caught:
        for size in (1, 1, 100):
            f(np.zeros(size))
    assert [(x.category, x.lineno) for x in caught] == [
        (lt.PerformanceWarning, f.__wrapped__.__code__.co_firstlineno + 3)
    ]


def test_a_bad_call_raises_pythons_error_and_leaves_the_next_one_compiled():
    f = lt.jit(lambda x, y: x + y)
    with pytest.raises(ValueError, match="operands could not be broadcast") as caught:
        f(X, X[:3])
    assert caught.value.__context__ is None
    assert traceback.extract_tb(caught.tb)[-1].line == "f = lt.jit(lambda x, y: x + y)"
    assert f(X, X).tolist() == [2, 4, 6, 8] and len(f.variants) == 1


def test_a_function_that_keeps_compiling_is_left_to_python():
    f = lt.jit(lambda x, name: x + len(name))
    with pytest.warns(lt.PerformanceWarning, match="compiled 9 times"):
        assert [f(X, "a" * size)[0] for size in range(40)] == list(range(1, 41))
    assert len(f.variants) == 24


def test_threads_settle_one_plan():
    @lt.jit
    def f(x, results):
        y = smooth(x)
        results.append(y[5])
        results.append((y * y + y)[5])

    results = []
    threads = [threading.Thread(target=lambda: [f(BIG, results) for _ in range(5)]) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    expected = []
    f.__wrapped__(BIG, expected)
    assert sorted(results) == sorted(expected * 20)
