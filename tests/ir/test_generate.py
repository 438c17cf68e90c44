"""Generated loops run what the tree says, whatever isl makes of them and however deep the control flow is."""

import numpy as np
import pytest

import looptc as lt
from looptc.ir.generation import generate
from looptc.ir.loops import blocks_in
from tests.codegen.cpu.harness import integers, static_and_dynamic
from tests.frontend.harness import from_source
from tests.ir.harness import agree, checked, loops_of

BRANCHES = "for i in range(len(a)):\n if a[i] == 0: b[i] = 1\n" + "".join(
    f" elif a[i] == {k}:\n  if i % 3 == {k % 3} or i > 30: b[i] = b[i] * {k} // (i + 1)\n"
    for k in range(1, 9)
)
SUBSCRIPTS = "for i in range(2, len(a)):\n j = a[i]\n" + "".join(
    f" j = b[j] % 9\n for k in range(j, i - {k}): b[k] += 1\n" for k in range(4)
)


def add_or_subtract(a, b):
    for i in range(len(a)):
        if i % 2 == 0:
            a[i] += b[0, 0]
        else:
            a[i] -= b[0, 0]


def serpentine(a, b):
    """The deeper nest comes first, so that an iterator's stale meaning would be there to use."""
    for _ in range(2):
        b += a
        for i in range(1, len(a)):
            if i % 2:
                for j in range(1, len(a)):
                    a[i, j] += a[i, j - 1]
            else:
                for j in range(len(a) - 2, -1, -1):
                    a[i, j] += a[i, j + 1]


def three_colours(a, b):
    for i in range(1, len(a)):
        row = a[i - 1] * 2
        if i % 3 == 0:
            a[i] += row
        if i % 3 == 1:
            for j in range(i):
                if row[j] > 8:
                    break
                a[i, j] = row[i - j]
        if i % 3 == 2:
            b[1, i] = a[i] + row[::-1]


@static_and_dynamic
@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("function", [add_or_subtract, serpentine, three_colours])
def test_loops_under_tests_of_a_remainder(function, target, dynamic):
    n = 38 if target == "cpu" else 7
    arguments = integers((n, n), np.int64), integers((3, n, n), np.int64, seed=1)
    agree(lt.kernel(function, dynamic=dynamic, target=target), function, *arguments)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_loop_may_have_the_name_of_an_iterator_of_isl(target):
    def f(a):
        for c0 in range(len(a)):
            if a[c0, 0] > 0:
                for c1 in range(c0):
                    for c2 in range(c1, c0):
                        a[c0, c2] += c1

    agree(lt.kernel(f, target=target), f, integers((9, 9), np.int64))


def test_a_test_of_data_is_made_only_in_iterations_that_exist():
    def f(p, r):
        for i in range(len(p)):
            if r[i, i] >= 0:
                for _ in range(max(i - 2, 0), i):
                    p[:] += np.cumsum(r[:, i])
                p[i] += p[: 1 - i : 2].sum()

    agree(lt.kernel(f, dynamic=True, target="cuda-sim"), f, integers(5, np.int64), integers((5, 5), np.int64))


@static_and_dynamic
@pytest.mark.parametrize("body", [BRANCHES, SUBSCRIPTS], ids=["branches", "subscripts"])
def test_inner_levels_see_the_outer_loops(body, dynamic):
    function = from_source("a, b", body)
    agree(lt.kernel(function, dynamic=dynamic), function, integers(77, np.int64, low=0), np.arange(77))


def test_isl_sees_no_control_flow(monkeypatch):
    def f(a):
        for i in range(len(a)):
            while a[i, 0] > 0:
                a[i, 0] -= 1
                for j in range(i):
                    if a[i, j] == 3:
                        break
                    for k in range(a[0, j] % 4, j):
                        for m in range(k):
                            a[i, m + 1] ^= k

    nests, build = [], generate.isl_loops
    monkeypatch.setattr(generate, "isl_loops", lambda nest, *rest: nests.append(nest) or build(nest, *rest))
    pinned = {
        loop.kind: loop.name for loop in loops_of(checked(f, integers((9, 9), np.int64))) if loop.is_pinned
    }
    seen = {axis for nest in nests for block in blocks_in(nest) for axis in block.axes}
    assert pinned.keys() == {"for", "while", "let", "if"}
    assert "k" in seen and seen.isdisjoint(["i", *pinned.values()])


def test_a_subscript_from_data_encloses_only_its_users():
    body = "for i in range(9):\n" + "".join(f" b[a[i] + {k}] += a[b[i + {k}] % 9]\n" for k in range(40))
    loops = checked(from_source("a, b", body), np.arange(9), np.arange(50))
    assert [loop.kind for loop in loops_of(loops)].count("let") == 80
    assert max(len(block.axes) for block in loops.blocks) == 3


def test_a_subscript_from_data_lasts_until_its_last_use():
    def f(a, b):
        first, second = a[0], a[1]
        early, part = b[first] * 2, b[second:]
        a[:2] = 1, 2
        total = b.sum()
        for i in range(3):
            part[i] += early
        return early + b[second], total, part.sum()

    checked(f, np.array([5, 3]), np.arange(9))


def test_a_compound_test_without_effects_is_one_expression():
    test = "(not a[i] or {0} <= a[i] <= {0} + 4) and k[i] in (1, {0}, 7)"
    body = "for i in range(len(a)):\n" + "".join(f" if {test.format(n)}: b[i] += {n}\n" for n in range(60))
    arguments = integers(99, np.int64, 0, 60), integers(99, np.int64, 0, 20, seed=1), np.zeros(99, int)
    assert len(checked(from_source("a, k, b", body), *arguments).blocks) < 3 * 60


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("jump", ["continue", "break", "return b[i]"])
def test_a_long_run_of_jumps_does_not_nest(jump, target):
    rules = "".join(
        f" if a[i] == {k} and (i + {k}) % 7:\n  b[i] += b[i - 1] * {k}\n  {jump}\n b[i - 1] -= b[i] % 3\n"
        for k in range(40)
    )
    function = from_source("a, b", f"for i in range(1, len(a)):\n{rules} a[i] = b[i]\nreturn b[0]")
    a = np.array([0, 50, 60, 45, 33, 12, 39, 0, 13, 70, 25])
    program = lt.kernel(function, target=target).lower(a, a)
    assert max(len(block.axes) for block in program._loops.blocks) < 18
    # No copy of `b` is kept for the statements that follow a write on the other side.
    assert "int64[11]" not in str(program).partition("\n")[2]
    compiled = program.compile()
    for shift in range(4):
        agree(compiled, function, np.roll(a, 3 * shift), np.arange(11))
