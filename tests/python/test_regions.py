"""What cannot be compiled runs in Python, in its place, and the statements around it are still compiled."""

import collections.abc
import contextlib
import enum
import functools
import heapq
import itertools
import random
import sys
import threading
import time
import traceback
import typing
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
            print(trip, hits, x[7], rng.bytes(2))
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
    exec("def middle(x):\n try: return np.i0(x)\n except: return 0", namespace)

    @decorate
    def f(x):
        with contextlib.suppress(Exception):
            return x - np.i0(x)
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

        random.getstate()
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
        return z - np.i0(z * z + z)

    log = []
    explanation = f.explain(BIG, log)
    assert marks(f, BIG, log) == {
        "y = np.exp(-x * x) * x  # native": "native",
        "z = logged(y, log)": "Python",
        "return z - np.i0(z * z + z)": "Python",
        "y = smooth(x)": "native",
        'log.append("<b>")': "Python",
        "return y": "Python",
    }
    assert "np.i0 cannot be compiled; `z * z + z` is native" in str(explanation)
    assert not explanation.is_native and log == []
    assert "<b>" not in explanation._repr_html_()
    assert marks(lt.jit(lambda a: np.linalg.det(a)), np.eye(9)).popitem()[1] == "library"
    assert marks(lt.jit(lambda a: np.linalg.det(a)), np.eye(2)).popitem()[1] == "native"
    assert lt.jit(smooth).explain(BIG).is_native


def test_explain_marks_a_region_that_waits_for_its_turn_to_be_compiled(monkeypatch):
    @lt.jit
    def f(x, log):
        log.append(1)
        return np.exp(-x * x) * x

    with monkeypatch.context() as patch:
        patch.setattr("looptc.api.regions._ALLOWED_SECONDS", -600)
        assert marks(f, BIG, [])["return np.exp(-x * x) * x"] == "Python"
        assert "waits for a later call" in str(f.explain(BIG, []))
    f(BIG, [])
    assert marks(f, BIG, [])["return np.exp(-x * x) * x"] == "native"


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


@needs_python
def test_a_list_that_a_branch_chooses_is_the_real_one(decorate):
    def f(x, positive, negative):
        chosen = positive if x.sum() > 0 else negative
        chosen.append(x.max())

    lists = [], []
    decorate(f)(X, *lists)
    return lists


@needs_python
def test_a_dict_that_a_break_chooses_is_the_real_one(decorate):
    def f(x, rows):
        for row in rows:
            if row["id"] == "b":
                break
        row["total"] = x.sum()

    rows = [{"id": "a"}, {"id": "b"}, {"id": "c"}]
    decorate(f)(X, rows)
    return rows


@pytest.mark.parametrize("sign", [1, -1])
def test_containers_keep_their_identity_where_paths_meet(sign):
    log, first, second = [], [1.0], [2.0]

    def changed_under_another_name(x):
        now, best, before = [0.0], [1.0], [2.0]
        for value in x:
            before = best
            if value > 2:
                best = now
        now[0] = 7.0
        return best[0], before[0]

    def named_twice(x):
        if x[0] > 0:
            a = b = [x[1]]
        else:
            a, b = [x[2]], [x[3]]
        a[0] = 9.0
        return b[0]

    def left_by_a_region(x):
        kept, y = log, np.exp(BIG) * x[0] + 1
        if y.sum() < 0:
            return None
        kept.append(1)
        return log.pop()

    def in_two_orders(x):
        return list(({"a": 1.0, "b": 2.0} if x[0] > 0 else {"b": 2.0, "a": 1.0}).values())

    def told_apart(x):
        return (first if x[0] > 0 else second) is first

    def arrays_told_apart(x):
        a, b = x * 2, x * 3
        return (a if x[0] > 0 else b) is a

    for f in (
        changed_under_another_name,
        named_twice,
        left_by_a_region,
        in_two_orders,
        told_apart,
        arrays_told_apart,
    ):
        same_as_python(lambda decorate, f=f: decorate(f)(sign * X), lt.jit)
    chosen = lt.jit(lambda x: first if x[0] > 0 else second)(sign * X)
    assert chosen is (first if sign > 0 else second)


@compiles
def test_a_list_that_each_branch_makes_can_be_changed(decorate):
    def f(x):
        pair = [x[0], x[1]] if x[0] > 0 else [x[1], x[0]]
        pair[0] += 1
        return pair

    return decorate(f)(X), decorate(f)(-X)


def test_every_way_of_changing_an_object_is_repeated_in_a_loop():
    def through_an_item(x):
        table = {"a": []}
        for value in x:
            table["a"] += [value]
        return len(table["a"])

    def through_a_method_in_python(x):
        counts = collections.Counter()
        for value in x:
            if value > 1:
                counts.update(["large"])
        return counts["large"]

    def through_a_class_of_its_own(x):
        class Tally:
            n = 0

            def add(self):
                self.n += 1

        tally = Tally()
        for _ in x:
            tally.add()
        return tally.n

    def through_a_held_iterator(x):
        held, total = {"numbers": itertools.count()}, 0
        for _ in x:
            for number in held["numbers"]:
                total += number
                break
        return total

    for f in through_an_item, through_a_method_in_python, through_a_class_of_its_own, through_a_held_iterator:
        same_as_python(lambda decorate, f=f: decorate(f)(X), lt.jit)


@needs_python
def test_a_memoised_helper_runs_only_when_python_would_run_it(decorate):
    @functools.lru_cache(maxsize=1)
    def table(n):
        print("making", n)
        return np.random.rand(n)

    f = decorate(lambda x, n: x[:n] + table(n))
    return [f(X, n) for n in (2, 2, 3, 3, 2)]


@pytest.mark.parametrize("kind", ["property", "operator", "enum", "ufunc"])
def test_code_that_python_calls_unasked_reads_present_values(kind):
    def program(decorate):
        gain = 1.0

        class Body(typing.NamedTuple):
            mass: float

            @property
            def weight(self):
                return self.mass * gain

            def __mul__(self, other):
                return other * gain

        class Mode(enum.Enum):
            ON = 1

            @property
            def factor(self):
                return gain

        scaled, body = np.frompyfunc(lambda v: v * gain, 1, 1), Body(2.0)
        reads = {
            "property": lambda x, own: x * own.weight,
            "operator": lambda x, own: x * (body * 3.0),
            "enum": lambda x, own: x * Mode.ON.factor,
            "ufunc": lambda x, own: x * scaled(2.0),
        }
        f = decorate(reads[kind])
        before, gain = f(X, body), 5.0
        return before, f(X, body)

    same_as_python(program, lt.jit)


@needs_python
def test_a_callee_that_reads_the_frame_finds_every_local(decorate):
    def query(name):
        return sys._getframe(1).f_locals[name]

    def f(x, cut=0.0):
        y = x * x + 1
        cut = float(y.max())  # noqa: F841
        return query("cut"), y.shape

    return decorate(f)(BIG)


@compiles
def test_a_scalar_has_no_attributes_of_an_array(decorate):
    def f(w):
        kinds = collections.abc.Iterable, collections.abc.Sized, collections.abc.Hashable
        names = "__len__", "__index__", "__array__", "shape", "storage", "dim"
        return [isinstance(w, x) for x in kinds], [hasattr(w, x) for x in names], getattr(w, "ndim", None)

    return [decorate(f)(w) for w in (2, 2.5, X[0], X)]


def test_corners_of_objects():
    counts, numbers = collections.Counter(a=3), set(range(100))
    numbers -= set(range(100)) - {3, 64, 33}
    totals, shared = collections.defaultdict(float, a=1.0), [1.0]

    class Blank:
        pass

    def one_selected(x, out):
        out[:] = x[x > 3.5]
        return out

    def bool_or_float(x):
        found = 0.5
        for value in x:
            found = bool(value > 0)
        return found

    def with_attribute(decorate):
        f = decorate(lambda x: x * getattr(f, "scale", 1.0))
        f.scale = 3.0
        return f(X)

    for program in (
        lambda decorate: decorate(one_selected)(X, np.zeros(4)),
        lambda decorate: decorate(bool_or_float)(X),
        lambda decorate: decorate(lambda: (totals.copy(), counts | collections.Counter(a=1)))(),
        lambda decorate: decorate(lambda: collections.defaultdict(Blank))().default_factory is Blank,
        lambda decorate: decorate(lambda x: x[list(numbers)])(BIG),
        lambda decorate: decorate(lambda a, b: a is b)(shared, shared),
        with_attribute,
    ):
        same_as_python(program, lt.jit)


def test_a_memoised_helper_and_an_inner_class_compile_whole():
    made = []

    @functools.lru_cache(maxsize=4)
    def table(n):
        made.append(n)
        return np.arange(n)

    @lt.jit
    def f(x, n):
        class Doubled:
            def __init__(self, x):
                self.x = x

            def __neg__(self):
                return -2 * self.x

        return -Doubled(x[:n]) + table(n)

    assert f(X, 2).tolist() == [-2, -3]
    assert set(marks(f, X, 2).values()) == {"native"}
    for n in range(10, 15):
        table(n)
    assert f(X, 3).tolist() == [-2, -3, -4]
    assert made == [2, *range(10, 15), 3]


def test_methods_and_pairs_of_functions_recurse_as_deep_as_in_python():
    class Chain:
        @lt.jit
        def length(self, n):
            time.time()
            return 0 if n == 0 else 1 + self.length(n - 1)

    @lt.jit
    def is_even(n):
        time.time()
        return n == 0 or is_odd(n - 1)

    @lt.jit
    def is_odd(n):
        time.time()
        return n != 0 and is_even(n - 1)

    depth = sys.getrecursionlimit() * 2 // 3
    for _ in range(2):
        assert Chain().length(depth) == depth
        assert is_even(depth) == (depth % 2 == 0)


def test_a_loop_over_a_dict_compiles_and_gives_the_dict_itself_after_no_trip():
    def written(state):
        while state["w"].sum() < 100:
            state = {"w": state["w"] * 2, "kept": state["kept"]}
        return state

    def functional(state):
        return lt.while_loop(lambda s: s["w"].sum() < 100, lambda s: {**s, "w": s["w"] * 2}, state)

    for f in map(lt.jit, (written, functional)):
        small, large = ({"w": scale * X, "kept": X} for scale in (1, 100))
        assert f(small)["w"].tolist() == (16 * X).tolist() and small["w"].tolist() == X.tolist()
        assert set(marks(f, small).values()) == {"native"}
        assert f(large) is large


@pytest.mark.python
@pytest.mark.parametrize("order", "CF")
def test_a_reshaped_result_is_a_view_only_where_numpy_makes_one(order):
    def f(x):
        y = x * 2
        return y, y.reshape(-1)

    x = np.ones((300, 400), order=order)
    assert [np.shares_memory(*decorate(f)(x)) for decorate in (lt.jit, lt.kernel)] == [order == "C"] * 2


@needs_python
def test_a_region_is_left_before_a_number_of_two_types_is_made(decorate):
    @decorate
    def f(x, p):
        random.getstate()
        y, u = smooth(x), p[0]
        if y[0] > 0:
            return None
        if y[1] > 0:
            u = np.int16(u)
        random.getstate()
        return u, y[2]

    return [f(x, np.ones(2, np.uint8)) for x in (BIG, -BIG)]
