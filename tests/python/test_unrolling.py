"""A loop stays a loop, unless its body needs Python's counter or its trips fuse."""

import contextlib
import warnings

import numpy as np
import pytest

import looptc as lt
from looptc.frontend.tracing import trace
from looptc.graph.statements import ForRange, Repeat
from tests.frontend.harness import check_compiled, from_source, sample, steps_of

X = sample(6, 8, dtype=np.float64)
LARGE = sample(6, 400, dtype=np.float64)


@pytest.mark.parametrize(
    ("body", "loops"),
    [
        ("for _ in range(5): x = x * x / 9 + 0.1", 0),
        ("for i in range(3):\n for j in range(3): x = x + y[i, j] * y", 0),
        ("for _ in range(5000): x = x * x / 9 + 0.1", 1),
        ("for _ in range(n): x = x * x / 9 + 0.1", 1),
        ("for _ in range(5): x = x + np.roll(x, 1)", 0),
        ("for _ in range(5): x = x - x.mean() / 2", 1),
        ("x = x[0]\nfor _ in range(5): x = x * x / 9 + 0.1", 1),
        ("for i in range(3): x[i] += 1", 1),
        ("for axis in range(2): x = x - x.mean(axis, keepdims=True)", 0),
        ("rows = []\nfor i in range(3): rows.append(x[i] * i)\nx = np.array(rows)", 0),
        ("rows = []\nfor i in range(n): rows.append(x[i] * i)\nx = np.array(rows)", 1),
        ("for k in range(2):\n for i in range(6): x[i] += (y, x)[k][0, 0]", 2),
        ("for i in range(900):\n pair = [i]\n pair.append(2)\n x[0] += pair[0] * pair[1]", 1),
        ("total = 0\nfor i in range(900): total = total + x[i % 6]\nx = total", 1),
        ("last = None\nfor i in range(900):\n if last is not None: x[0] += last\n last = y[i % 6]", 1),
        ("x = sum([x * y[k % 6, 0] for k in range(25)])", 0),
        ("x = x + np.array([y[k % 6, 0] for k in range(400)])", 1),
        ("while x.ndim: x = x.sum(0)", 0),
        ("k = 1\nwhile k < 3: k += 1\nx = x.reshape((-1,) + (2,) * k)", 0),
    ],
)
def test_which_loops_stay(body, loops):
    function = from_source("x, y, n", f"{body}\nreturn x")
    assert len(steps_of(trace(function, (LARGE, LARGE, 3), {}).graph.statements, ForRange | Repeat)) == loops
    check_compiled(lt.kernel, function, LARGE, LARGE + 1, 3, modes=[False])


@pytest.mark.parametrize(
    "body",
    [
        "with np.errstate(all='ignore'), warnings.catch_warnings(), contextlib.nullcontext():\n"
        " warnings.simplefilter('ignore')\n for i in range(6):\n  if x[i, 0] > 0: return x / 0",
        "try: x = x * {}['gain']\nexcept KeyError as error: x = -x\nfinally: x = x + 1",
        "match x.shape:\n case (n, 8) if n > 2:\n  for i in range(n): x[i] += i\n case _: x = None",
        "y = x + 1\nif (top := y.max()) > 1: x = y / top\ndel y",
        "count = 0\ndef bump():\n nonlocal count\n count += 1\nfor _ in range(3): bump()\nx = x * count",
        "def rows():\n yield from x\nx = sum(rows())",
        "class Box:\n value = 2\nx = x * Box.value",
        "x = x[: np.argmax(x[:, 0])].sum() + x[x > 0][1:].sum()",
    ],
)
def test_syntax_that_compiles(body):
    function = from_source("x", f"{body}\nreturn x", warnings=warnings, contextlib=contextlib)
    check_compiled(lt.kernel, function, X, modes=[False])


@pytest.mark.python
def test_a_long_loop_is_not_unrolled_where_python_can_run_it():
    function = lt.jit(
        from_source("x", "return [(x[i, j], str(k)) for i in range(6) for j in range(8) for k in range(999)]")
    )
    assert function(X) == function.__wrapped__(X) and function.variants == []


def test_a_long_run_of_updates_is_merged_into_loops_of_a_bounded_size():
    def f(total, x):
        for _ in tuple(range(70)):
            total += x
        if x[0] > 0:
            return 1
        return 2

    total = np.zeros(6)
    compiled = lt.jit(f).lower(total, np.ones(6)).compile()
    assert compiled(total, np.ones(6)) == 1 and total.tolist() == [70] * 6
    schedule = lt.jit(f).lower(total, np.ones(6)).auto_schedule()
    assert str(schedule).count("for ") == 3


def test_many_steps_that_each_pad_their_array_stay_a_loop():
    def relaxed(u):
        for _ in range(100):
            p = np.pad(u, 1)
            u = 0.5 * (p[:-2, 1:-1] + p[1:-1, 2:])
        return u

    u, compiled = np.random.default_rng(0).random((128, 128)), lt.jit(relaxed)
    assert "in range(100)" in str(compiled.lower(u))
    np.testing.assert_array_equal(compiled(u), relaxed(u))
