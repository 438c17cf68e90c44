"""Programs near a limit compile, and those past one are refused. Neither may crash or run away."""

import numpy as np
import pytest

import looptc as lt
from looptc.frontend.tracer import recursion
from looptc.fusion import choose
from looptc.fusion.policy import CPU_POLICY
from looptc.graph import recorder
from looptc.graph.builder import MAX_RANK
from looptc.graph.recorder import MAX_LOOP_DEPTH, MAX_NESTING
from tests.codegen.cpu.harness import assert_identical, check, integers
from tests.runtime.processes import run_script


def repeat(step, times):
    def repeated(x):
        for _ in tuple(range(times)):
            x = step(x)
        return x

    return repeated


def nested_loops(depth):
    def inside(x, left):
        return lt.fori_loop(0, 2, lambda _, x: inside(x, left - 1), x) if left else x + 1

    return lambda x: inside(x, depth)


def written_loops(x, n, counters, left):
    if left:
        for i in range(n):
            written_loops(x, n, (*counters, i), left - 1)
    else:
        x[sum(counters)] += x[counters[0]] % 3 + 1


def compile_the_deepest():
    assert lt.jit(nested_loops(MAX_LOOP_DEPTH))(np.zeros(3)).tolist() == [2**MAX_LOOP_DEPTH] * 3
    actual, expected = np.zeros((2, 20), int)
    lt.kernel(lambda x, n: written_loops(x, n, (), MAX_LOOP_DEPTH))(actual, 2)
    written_loops(expected, 2, (), MAX_LOOP_DEPTH)
    assert_identical(actual, expected)
    x = integers((2,) * 10 + (1,) * (MAX_RANK - 10))
    check(lambda x: (x.T + 1).max(-1), [x], dynamic=False)
    check(repeat(lambda x: x.reshape(4, 25).T.reshape(100), 40), [np.arange(100)], dynamic=False)
    check(repeat(lambda x: np.pad(x, 1), 30), [np.arange(9)], dynamic=False)


def test_the_deepest_programs_compile_under_a_cap_on_memory_and_time():
    script = """
        import resource
        from tests.test_limits import compile_the_deepest
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        compile_the_deepest()
    """
    run_script(script, OPENBLAS_NUM_THREADS="1")


def test_a_long_chain_is_cut_into_loops_of_bounded_size():
    def swing(x):
        speed = x
        for _ in tuple(range(200)):
            speed = speed - np.sin(x)
            x = x + speed
        return x

    for function in (repeat(np.sin, 200), swing):
        nests = lt.jit(function).lower(np.ones(100)).nests
        sines = [str(nest).count("sin(") for nest in nests]
        assert sum(sines) == 200
        assert max(sines) <= 2 * CPU_POLICY.most_instructions // 20
    check(repeat(lambda x: x // 3 + x * 5, 60), [np.arange(9, dtype=np.int32)], dynamic=False)


def test_too_many_intermediate_arrays(monkeypatch):
    monkeypatch.setattr(choose, "MOST_STAGES", 50)
    with pytest.raises(
        lt.LimitError, match=r"(?s)50 intermediate arrays.*test_limits\.py.*Loop over a `range`"
    ):
        lt.jit(repeat(lambda x: x - x.mean(), 60))(np.ones(9))


def test_loops_and_branches_nested_too_deeply():
    def branches(x, left):
        return lt.cond(x[left] > 0, lambda x: branches(x, left - 1), lambda x: x, x) if left else x

    with pytest.raises(lt.LimitError, match="loops are nested"):
        lt.jit(nested_loops(MAX_LOOP_DEPTH + 1))(np.zeros(3))
    with pytest.raises(lt.LimitError, match="branches and calls are nested"):
        lt.jit(lambda x: branches(x, MAX_NESTING + 1))(np.zeros(99))


def test_a_recursion_without_end_is_refused_and_leaves_the_compiler_working():
    @lt.jit
    def endless(x):
        return endless(x[::-1])

    with pytest.raises(lt.LimitError, match=r"(?s)stack frames.*test_limits\.py.*as a loop"):
        endless(np.ones(3))
    check(lambda x: x + 1, [np.ones(3)], dynamic=False)


def euclid(x):
    def gcd(a, b):
        return a if b == 0 else gcd(b, a % b)

    return gcd(x[0], x[1])


def quicksort(x, low=0, high=None):
    high = len(x) - 1 if high is None else high
    if low < high:
        end = low
        for j in range(low, high + 1):
            if x[j] <= x[high]:
                x[end], x[j] = x[j], x[end]
                end += 1
        quicksort(x, low, end - 2)
        quicksort(x, end, high)


def bisect(x, low=0, high=10**6):
    if low >= high:
        return low
    middle = (low + high) // 2
    if x[middle] < 3:
        return bisect(x, middle + 1, high)
    return bisect(x, low, middle)


@pytest.mark.parametrize("function", [euclid, quicksort, bisect])
def test_a_recursion_that_follows_the_data_is_a_loop(function):
    compiled = (
        lt.kernel(function).lower(lt.tensor((10**6 if function is bisect else 500,), "int64")).compile()
    )
    ours = np.arange(10**6) - 99 if function is bisect else np.random.default_rng(0).integers(1, 99, 500) * 6
    theirs = ours.copy()
    np.testing.assert_equal((compiled(ours), ours), (function(theirs), theirs))


def test_one_that_cannot_be_a_loop_is_refused_at_its_call():
    def gcd(*pair):
        return pair[0] if pair[1] == 0 else gcd(pair[1], pair[0] % pair[1])

    with pytest.raises(lt.LimitError, match="`gcd` calls itself too often") as caught:
        lt.kernel(gcd).lower(np.int64(4), np.int64(6))
    _, line, advice = str(caught.value).splitlines()
    assert line.startswith("  test_limits.py:") and line.endswith("pair[0] % pair[1])")
    assert "as a loop" in advice


def test_a_short_recursion_under_branches_compiles():
    assert lt.kernel(lambda x: bisect(x, 0, 20))(np.arange(20) - 5) == 8


def test_a_decorator_on_two_functions_is_no_recursion(monkeypatch):
    def logged(function):
        return lambda x: function(x)

    layer = logged(lambda x: lt.cond(x[0] > 0, lambda: x - 1, lambda: x + 2))
    monkeypatch.setattr(recursion, "_MOST_BRANCHES", 2)
    assert lt.jit(logged(lambda x: layer(layer(layer(x)))))(np.ones(1)).tolist() == [1]


def test_a_recursion_that_makes_no_operations_is_bounded_too(monkeypatch):
    def fibonacci(n, *unused):
        if n < 2:
            return n
        return fibonacci(n - 1) + fibonacci(n - 2)

    monkeypatch.setattr(recorder, "MAX_TRACED_NODES", 500)
    with pytest.raises(lt.LimitError, match="`fibonacci` calls itself too often"):
        lt.kernel(lambda x: x + fibonacci(60)).lower(np.ones(3))
