"""The printed loops are Python, and run as Python they compute the function."""

import ast
import re

import numpy as np
import pytest

import looptc as lt
from tests.codegen.cpu.harness import assert_identical, integers
from tests.runtime.processes import run_script


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def lowered(function, *shapes):
    return lt.jit(function).lower(*(lt.tensor(shape, "float32") for shape in shapes))


def loops_in(printable):
    return [node for node in ast.walk(ast.parse(str(printable))) if isinstance(node, ast.For)]


def run_text(text, *arguments):
    """Declarations become allocations, full of NaN so that a missing store shows."""
    header, body = text.split("\n", 1)
    body = re.sub(
        r"^( +\w+): (\w+)\[(.*)\]$", r"\1 = np.full((\3,), np.nan, np.\2)", body, flags=re.MULTILINE
    )
    header = re.sub(r"def [^(]+", "def printed", re.sub(r": \w+(\[[^]]*\])?", "", header))
    namespace = {**vars(np), "np": np, "min": min, "max": max, "fma": lambda a, b, c: a * b + c}
    exec(f"{header}\n{body}", namespace)
    return namespace["printed"](*arguments)


MEANINGS = {
    "precedence": lambda x, y: (x - (y - x)) * -(x + y) / (y * (x / 4)) - (-x) * -2,
    "comparisons": lambda x, y: np.where(
        (x > y) == (y > 3), x, np.where(~(x > 2) & ((y < 5) | (x < y)), y, -y)
    ),
    "reductions": lambda x, y: (x - y.max(1, keepdims=True), (x * y).sum(0)),
    "reshapes": lambda x, y: x.T.reshape(-1)[::-1] + y.reshape(-1),
    "joins": lambda x, y: np.concatenate([np.pad(x, ((1, 1), (0, 0))), y[::2] * 2]),
    "stencil": lambda x, y: (lambda t: t[2:] - t[:-2])(np.sqrt(x * x) * y),
    "product": lambda x, y: x @ y.T,
}


@pytest.mark.parametrize("scheduled", [False, True], ids=["fused", "scheduled"])
@pytest.mark.parametrize("function", MEANINGS.values(), ids=MEANINGS)
def test_the_text_computes_the_function(function, scheduled):
    x, y = (integers((7, 37), low=1, seed=seed) for seed in range(2))
    program = lt.jit(function).lower(x, y)
    text = str(program.auto_schedule() if scheduled else program)
    assert_identical(run_text(text, x, y), function(x, y))


def test_the_header_has_the_users_names_and_dimensions():
    program = lowered(softmax, ("rows", 768))
    assert str(program).startswith("def softmax(x: float32[rows, 768]):\n")
    outer, *inner = (ast.unparse(loop.iter) for loop in loops_in(program))
    assert (outer, set(inner)) == ("range(rows)", {"range(768)"})


def test_each_nest_prints_its_own_loops():
    program = lowered(lambda x, y: (x + 1, y * 2), (5, 6), (7,))
    assert sorted(len(loops_in(nest)) for nest in program.nests) == [1, 2]


def test_marks_are_comments_on_the_scheduled_loops():
    program = lowered(lambda x: x + 1, (6, 8, 64))
    schedule = program.schedule()
    assert str(schedule) == str(program)
    outer, middle, inner = schedule.loops(schedule.blocks[0])
    schedule.parallel(outer)
    schedule.unroll(middle, jam=2)
    schedule.vectorize(inner, 16)
    notes = dict(re.findall(r"for (\w+) in .*  # (.*)", str(schedule)))
    assert notes == {outer: "parallel", middle: "2 at a time", inner: "vector of 16"}
    assert "#" not in str(program)


def test_a_checked_subscript_is_shown():
    program = lt.jit(lambda table, at: table[at]).lower(np.zeros(11), np.zeros(5, np.int64))
    assert re.search(r"check_subscript\(.*, 11\)", str(program))


def test_a_shared_value_is_printed_once():
    def diamonds(x):
        for _ in list(range(40)):
            x = np.sin(x) + np.cos(x)
        return x

    text = str(lowered(diamonds, (100,)))
    assert text.count("sin(") == text.count("cos(") == 40


def test_the_text_is_the_same_in_every_process():
    script = """
        import looptc as lt
        from benchmarks.workloads.arrays import attention, harris_corners
        print(lt.jit(harris_corners).lower(lt.tensor((300, 400), "float32")).auto_schedule())
        print(lt.jit(attention).lower(*[lt.tensor((2, 100, 64), "float32")] * 3).auto_schedule())
    """
    assert run_script(script, PYTHONHASHSEED="1") == run_script(script, PYTHONHASHSEED="2")
