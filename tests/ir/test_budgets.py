"""What would take isl too long is compiled in a plainer way, with the same answer."""

import sys
from functools import partial

import numpy as np
import pytest

import looptc as lt
from looptc.ir.generation import generate
from looptc.ir.loops import Access
from looptc.ir.statements import Buffer, Check, Element
from looptc.schedule.analysis import affine, survey
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.index import Index
from tests.codegen.cpu.harness import integers, static_and_dynamic
from tests.frontend.harness import from_source
from tests.ir.hard_programs import solver, tangled_arguments, tangled_time_loop
from tests.ir.harness import agree, checked, loops_of

A = integers((19, 19), np.int64, low=0)


def test_wherever_a_budget_runs_out_there_is_the_right_answer_or_none():
    points = polyhedra.where([Index.of("i"), 9 - Index.of("i")], ["i"])
    ask = partial(polyhedra.extremes, points, Index.of("i") // 2, ["i"])
    ask()
    assert {budgets.within_budget(budget, ask) for budget in range(1, 1500)} == {None, (0, 4)}
    assert {budgets.within_budget(budget, lambda: str(points)) for budget in range(1, 300)} == {
        None,
        str(points),
    }


def test_nothing_is_remembered_from_past_the_end_of_a_budget():
    i, j, n = map(Index.of, "ijn")
    element = Element(Buffer("b", np.dtype(float), (n, n)), (i, j), guard=(j - 1,))
    domain = polyhedra.where([i, n - 1 - i, j, 8 - j], "ij")

    def points_after(budget):
        access = Access(element, ("i", "j"), domain, True, None)
        return budgets.within_budget(budget, lambda: access.points) is not None, str(access.points)

    _, whole = points_after(10**6)
    assert {points_after(budget) for budget in range(1, 300)} == {(False, whole), (True, whole)}


def test_an_inner_budget_does_not_revive_an_outer_one():
    points = polyhedra.where([Index.of("i"), 9 - Index.of("i")], ["i"])

    def task():
        text = points.to_str()
        budgets.within_budget(1, lambda: None)
        return (text,)

    assert {budgets.within_budget(budget, task) for budget in range(2, 300)} == {None, (points.to_str(),)}


def test_only_a_few_remainders_of_a_nest_reach_isl():
    def f(a, b):
        for i in range(len(a)):
            if i % 15 == 0:
                a[i] = 1
            elif i % 7 == 0:
                a[i] = 2
            elif i % 5 == 0 and i < len(b):
                a[i] = b[i]
            elif i % 11 == 1 or i % 13 == 2:
                a[i] += 3
            else:
                a[i] = 5

    loops = checked(f, np.arange(400), np.arange(30), dynamic=True)
    # As a select, the test of `i < len(b)` would no longer guard the read.
    assert [loop.kind for loop in loops_of(loops)].count("if") == 2


def test_a_chain_of_reshapes_and_transposes():
    """Its subscripts are too much for isl, and could overflow if their remainders were expanded."""

    def f(x):
        for rows in (6, 10, 15, 4, 9):
            x = (x.reshape(rows, -1).T + 1).reshape(30, -1)[::-1]
        return x, x.sum(axis=0)

    checked(f, np.arange(90_000).reshape(300, 300), decorator=lt.jit)


@static_and_dynamic
def test_plain_loops_run_just_the_iterations_of_the_domains(monkeypatch, dynamic):
    def f(a):
        for i in range(len(a)):
            for j in range(i, len(a)):
                if (i + j) % 3 == 1 and i > 0:
                    while a[i, j] > 3:
                        a[i, j] //= 2
                    a[j, a[i - 1, j] % len(a)] += 1
                elif j != i + 2:
                    a[i, j] += a[j, i]

    exact = str(lt.kernel(f, dynamic=dynamic).lower(A))
    monkeypatch.setattr(generate, "_BUDGET", 1)
    program = lt.kernel(f, dynamic=dynamic).lower(A)
    assert str(program) != exact
    agree(program.compile(), f, A)


def test_plain_loops_may_rely_on_the_ranges_of_the_loops_around_them(monkeypatch):
    def f(a):
        for t in range(len(a)):
            if a[t, 0] == 99:
                break
            for i in range(t):
                for j in range(i, t):
                    if (i + j) % 3 == 0:
                        a[i, j] += 2
                    if j % 5 == 0:
                        a[j, i] += 1

    monkeypatch.setattr(generate, "_BUDGET", 1)
    s = lt.kernel(f, dynamic=True).lower(A).schedule()
    for name in "ij":
        s.split(s.split(name, 11)[1], 3)
    agree(s.compile(), f, A)


@pytest.mark.parametrize(("test", "count"), [("i == {}", 70), ("i % ({} + 7) == 1", 24)])
def test_a_counters_range_outlasts_any_number_of_tests(test, count):
    skips = "".join(f"    if {test.format(k)}: continue\n" for k in range(count))
    f = from_source("a, out", f"for i in range(len(a)):\n{skips}    out += a[i : i + 1]")
    arguments = np.arange(1, 200), np.zeros(5, int)
    agree(lt.kernel(f, dynamic=True), f, *arguments)


def test_a_pass_that_runs_out_is_undone_and_says_so(monkeypatch):
    def f(a):
        return (a[1:] + a[:-1]).sum(axis=0) - a.max(axis=1)

    big = integers((400, 400), np.int64)
    assert "#" not in lt.jit(f).lower(big).auto_schedule().script()
    monkeypatch.setattr(survey, "_PASS_BUDGET", 1)
    schedule = lt.jit(f).lower(big).auto_schedule()
    assert "keeps its order: isl ran past its budget in `use_vectors`" in schedule.script()
    agree(schedule.compile(), f, big)


def test_a_gpu_rule_that_runs_out_is_passed_over(monkeypatch):
    def f(a):
        return (a + 1).sum(axis=1)

    monkeypatch.setattr(survey, "_PASS_BUDGET", 1)
    schedule = lt.jit(f, target="cuda-sim").lower(A[:3, :5].copy()).auto_schedule()
    assert "isl ran past its budget in `map_to_threads`" in schedule.script()
    agree(schedule.compile(), f, A[:3, :5].copy())


def test_a_search_for_tiles_that_runs_out_says_so(monkeypatch):
    def f(a):
        for i in range(1, len(a)):
            for j in range(1, len(a)):
                a[i, j] += a[i - 1, j] + a[i, j - 1]

    monkeypatch.setattr(affine, "_OPERATION_BUDGET", 1)
    script = lt.kernel(f).lower(lt.tensor((4000, 4000), "float64")).auto_schedule().script()
    assert "# Loop 'i' keeps its order: isl ran past its budget in the search for skewed tiles." in script


def test_work_with_no_plainer_way_ends_in_an_error(monkeypatch):
    monkeypatch.setattr(budgets, "_LIMIT", 1)
    with pytest.raises(lt.LimitError, match=r"isl could not .*\n  test_budgets.py"):
        lt.jit(lambda a: a + 1)(A)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the timers")
def test_a_deadline_ends_a_call_whose_operations_are_slow(monkeypatch):
    monkeypatch.setattr(affine, "_OPERATION_BUDGET", survey._PASS_BUDGET - 1)
    script = lt.kernel(tangled_time_loop).lower(*tangled_arguments()).auto_schedule().script()
    assert "isl ran past its budget in the search for skewed tiles" in script


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the timers")
def test_a_deadline_ends_its_own_work_and_no_other():
    def endless():
        while True:
            budgets.raise_if_spent()

    def outer(seconds):
        inner = budgets.within_budget(10**11, endless, seconds)
        budgets.raise_if_spent()
        return [inner]

    for seconds in (0, 0.001, 0.004, 0.02):
        assert budgets.within_budget(10**12, partial(outer, seconds), 60) == [None]
        assert budgets.within_budget(10**12, partial(outer, 1000), seconds) is None
        budgets.clear_budgets()


@static_and_dynamic
def test_a_solver_with_flags_and_early_returns(dynamic):
    compiled = lt.kernel(solver, dynamic=dynamic, strict_fp=True)
    for seed in range(4):
        agree(compiled, solver, integers((5, 8), float, -2, 3, seed), 4)


def test_a_question_sees_the_facts_that_bear_on_it():
    """Beside many other symbols, the counter's range still proves its subscripts."""
    body = "".join(f"b[a[{k}]] += 1\n" for k in range(30)) + "for i in range(1, len(b)): b[i] += b[i - 1]"
    loops = checked(from_source("a, b", body), np.arange(30), np.arange(40), dynamic=True)
    assert sum(isinstance(block.statement, Check) for block in loops.blocks) == 30
