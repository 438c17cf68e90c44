"""Objects whose fields are assigned, in loops and branches too, and objects that are results."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

import looptc as lt
from tests.python.harness import SMALL, compiles, marks, needs_python


@dataclasses.dataclass
class Swarm:
    x: np.ndarray
    v: np.ndarray
    time: float = 0.0
    bounces: int = 0

    def step(self, dt):
        self.v = self.v - self.x * dt
        self.x += self.v * dt
        if self.x[0] < 0:
            self.x[0] *= -1
            self.bounces += 1
        self.time += dt


@dataclasses.dataclass(frozen=True, slots=True)
class Summary:
    lowest: float
    values: np.ndarray
    inner: object = None


class Counter:
    __slots__ = ("_count", "best")

    def __init__(self):
        self.count, self.best = 0, -1.0

    @property
    def count(self):
        return self._count

    @count.setter
    def count(self, value):
        self._count = value

    def sees(self, value):
        if value <= self.best:
            return False
        self.count += 1
        self.best = value
        return True

    def __repr__(self):
        return f"Counter({self.count!r}, {self.best!r})"


def swarm():
    return Swarm(SMALL.copy(), -SMALL)


def run(state, steps):
    for _ in range(steps):
        state.step(0.125)
    return state


@compiles
def test_an_argument_whose_fields_a_loop_assigns(decorate):
    state, compiled = swarm(), decorate(run)
    x, v = state.x, state.v
    seen = [(compiled(state, steps) is state, state.v is v, repr(state)) for steps in (0, 40, 3, 0, 25)]
    return seen, state.x is x, v


def test_such_a_loop_is_native_under_jit():
    compiled, state = lt.jit(run), swarm()
    for _ in range(6):
        compiled(state, 5000)
    assert set(marks(compiled, state, 5000).values()) == {"native"}
    assert len(compiled.variants) <= 3


@compiles
def test_an_object_that_is_made_changed_and_returned(decorate):
    compiled = decorate(lambda x, steps: run(Swarm(x, np.zeros(4)), steps))
    x = SMALL.copy()
    return [(repr(state := compiled(x, steps)), state.x is x) for steps in (30, 0)]


@compiles
def test_frozen_and_nested_results(decorate):
    @decorate
    def summary(x, given):
        y = x * 2
        return [Summary(y.min(), y[1:], Summary(0.5, y, given))], y

    (outer,), y = summary(SMALL, given := swarm())
    y[2] = 0
    return outer, outer.inner.inner is given, outer.inner.values is y


@compiles
def test_slots_properties_early_returns_and_short_circuits(decorate):
    @decorate
    def peaks(x, given):
        own, k = Counter(), 0
        for value in x:
            if given.count > 2 and own.sees(value) and value > 5:
                break
            k += 1 if value > 1 and given.sees(value) else 0
        while own.sees(x[k]):
            k += 1
        return own, k

    counter = Counter()
    return [(peaks(np.array([3.0, 1, 4, 1, 5, 2, k, 2, 6, 0]), counter), repr(counter)) for k in (9, 0, 4.5)]


@compiles
def test_swapped_buffers_dates_and_a_new_field(decorate):
    @decorate
    def diffuse(grid, steps):
        for _ in range(steps):
            grid.new[1:-1] = (grid.old[2:] + grid.old[:-2]) / 2
            grid.old, grid.new = grid.new, grid.old
            grid.day += np.timedelta64(1, "D")
        grid.peak = grid.old.max()

    first = np.arange(8.0) ** 2
    grid = SimpleNamespace(old=first, new=first.copy(), day=np.datetime64("2020-02-27"))
    return [(diffuse(grid, steps), repr(grid), grid.old is first) for steps in (3, 4, 1)]


@compiles
def test_one_object_under_two_names(decorate):
    @decorate
    def both(a, b, n):
        for _ in range(n):
            a.bounces += 1
            b.bounces *= 2
        return a.bounces

    a, b = swarm(), swarm()
    return both(a, b, 3), both(a, a, 3), both(b, a, 2), a, b


@compiles
def test_an_error_leaves_the_assignments_before_it(decorate):
    @decorate
    def walk(state, path):
        for k in path:
            state.bounces += 1
            state.time += state.x[k]

    with pytest.raises(IndexError):
        walk(state := swarm(), np.array([0, 1, 9, 2]))
    return state


@needs_python
def test_an_object_that_a_loop_reaches_first(decorate):
    @decorate
    def count(outer, x):
        for value in x:
            if value > 1:
                outer.inner.bounces += 1

    count(outer := SimpleNamespace(inner=swarm()), SMALL)
    return outer


@compiles
def test_an_object_that_is_returned_on_two_paths(decorate):
    @decorate
    def made(x):
        state = Swarm(x, x)
        if x[0] > 0:
            return state
        state.bounces = 1
        return state

    return made(SMALL), made(-SMALL)


@compiles
def test_a_new_object_on_each_trip(decorate):
    def step(last, value):
        if value < 0:
            return Summary(last.lowest, last.values * 2)
        return Summary(min(last.lowest, value), last.values + value)

    @decorate
    def fold(start, x):
        for value in x:
            start = step(start, value)
        return start

    return [fold(Summary(np.float64(k), SMALL), np.array([3.0, -1, 2, 8])) for k in (1, 5, 7)]


@pytest.mark.python
@pytest.mark.parametrize("use", ["assignment", "is", "==", "results"])
def test_a_chosen_object_is_still_that_object(use):
    def choose(x):
        first, second = Counter(), Counter()
        chosen = first if x[0] > 0 else second
        if use == "assignment":
            first.count = 5
            return chosen.count
        return (chosen is first) if use == "is" else (chosen == first) if use == "==" else (chosen, first)

    def seen(result):
        return result[0] is result[1] if use == "results" else result

    for x in (SMALL, -SMALL):
        assert seen(lt.jit(choose)(x)) == seen(choose(x))
    with pytest.raises(lt.TraceError, match="Counter"):
        lt.kernel(choose)(SMALL)


@needs_python
def test_an_object_that_is_changed_after_the_last_trip_chose_it(decorate):
    @decorate
    def total(n):
        chosen, changed, seen = Counter(), Counter(), 0
        for _ in range(n):
            changed.count += 1
            seen += chosen.count
            chosen = changed if seen % 2 == 0 else Counter()
        return seen

    return total(3000)


@needs_python
def test_a_field_that_only_some_paths_make(decorate):
    @decorate
    def mark(state, x):
        for value in x:
            if value > 9:
                state.large = value

    mark(state := SimpleNamespace(), SMALL)
    return state


@needs_python
def test_fields_that_are_read_through_the_dict_too(decorate):
    @decorate
    def count(state, n):
        for _ in range(n):
            state.bounces = state.__dict__["bounces"] + 1

    count(state := swarm(), 300)
    return state


@compiles
def test_assignments_past_the_class_and_in_a_recursion(decorate):
    def visit(state, n):
        state.bounces += 1
        return n if n < 2 else visit(state, n - 1) + visit(state, n - 2)

    @decorate
    def last_large(x, state):
        summary = Summary(x[0], x)
        for value in x:
            if value > 9:
                object.__setattr__(summary, "lowest", value)
        return summary, visit(state, int(x[3]) + 5)

    return last_large(SMALL, state := swarm()), last_large(SMALL * 3, state), state


@needs_python
def test_an_assignment_past_the_class_of_an_argument(decorate):
    decorate(lambda x: object.__setattr__(x, "lowest", 2.0))(summary := Summary(1.0, SMALL))
    return summary


@needs_python
def test_a_field_that_is_none_on_some_paths(decorate):
    @decorate
    def first_large(state, x):
        for value in x:
            if state.found is None and value > 2:
                state.found = value

    first_large(state := SimpleNamespace(found=None), SMALL)
    return state


@compiles
def test_an_assignment_ahead_of_several_returns(decorate):
    @decorate
    def check(state):
        state.v = state.x * 2
        if state.x[0] > 0:
            return 1
        return 2

    return check(state := swarm()), state


def test_a_frozen_argument_stays_as_it_is():
    def change(summary, n):
        for _ in range(n):
            summary.lowest = 0.0

    with pytest.raises(lt.TraceError, match=r"assignment to `summary\.lowest`"):
        lt.kernel(change)(Summary(1.0, SMALL), 3)
