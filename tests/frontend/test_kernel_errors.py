"""What `lt.kernel` refuses while tracing, and what its calls raise."""

import linecache
import traceback

import numpy as np
import pytest

import looptc as lt
from looptc import kernel
from looptc.frontend.tracing import trace
from looptc.graph.recorder import MAX_LOOP_DEPTH
from tests.frontend.harness import from_source

X = np.array([1.0, -2.0, 3.0, 4.0])


@pytest.mark.parametrize(
    ("body", "cause", "line"),
    [
        ("x += 1\ntry: pass\nexcept KeyError: pass", "`try` cannot", "try: pass"),
        ("if (y := x[0]): pass", "`:=`", "if (y"),
        ("yield x", "`yield`", "yield x"),
        ("found = []\nfor v in x:\n found.append(1)", "a change to a list", "found.append"),
        ("count = [0]\nfor v in x:\n count[0] += 1", "a change to a list", "count[0] += 1"),
        ("for v in x:\n print(v)", "`print`", "print(v)"),
        ("for i in range(2):\n x[i] = [x, x][i][0]", "changes as the function runs", "[x, x][i]"),
        ("s = 0\nfor v in x:\n s = s + x\nreturn s", "`s` is of rank 0 before the loop", "for v in x"),
        ("if x[0] > 0: return 1", "a Python int at one `return`, but None", "def f"),
        (
            "y = x + 1\nfor i in range(3):\n y[0] = i\n if y[1]: x, y = y, x",
            "may share memory with `x`",
            "y[0] = i",
        ),
        ("a = x + 1\nb = a if x[0] else -a\nb[0] = 1\nx[0] = a[0]", "may share memory", "x[0] = a[0]"),
    ],
)
def test_refusals_name_the_line(body, cause, line):
    with pytest.raises(lt.TraceError) as caught:
        kernel(from_source("x", body))(X.copy())
    first, second, *_ = str(caught.value).splitlines()
    assert cause in first
    assert line in second


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("for i in range(5):\n if x[0] < 0: x[i] = -1", IndexError, "index 4 is out of bounds"),
        ("if x[0] < 0: x[7] = 1", IndexError, "index 7 is out of bounds"),
        ("x[int(x[0] * 2) - 3] = 1", IndexError, "index -5 is out of bounds"),
        ("if x[0] < 0: x[:0][0] = 1", IndexError, "with size 0"),
        ("for v in x:\n if v == -1: raise KeyError('minus one')", KeyError, "minus one"),
        ("assert x[0] > 0, 'not positive'", AssertionError, "not positive"),
        ("if x[0] > 0: y = 1\nreturn y", UnboundLocalError, "`y` is read before"),
        ("return np.zeros(int(x[0]))", ValueError, "does not hold"),
        ("y = np.zeros(1, np.uint8)\ny[0] = int(x[0])\nreturn y", OverflowError, "out of bounds for uint8"),
        ("for i in range(0, 3, int(x[0]) + 1): x[i] = 1", ValueError, "must not be zero"),
    ],
)
def test_only_a_call_that_reaches_a_failure_raises(body, error, message):
    function = from_source("x", body)
    compiled = kernel(function)
    np.testing.assert_equal(compiled(X.copy()), function(X.copy()))
    with pytest.raises(error, match=message):
        compiled(-X)


def test_sizes_that_break_a_proof_get_checked_code():
    compiled = kernel(from_source("x, y", "for i in range(len(x)): y[i] = x[i]"), dynamic=True)
    compiled(X, np.zeros(5))
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3"):
        compiled(X, np.zeros(3))


def test_a_traceback_shows_the_users_line():
    with pytest.raises(NameError) as caught:
        kernel(from_source("x", "for v in x:\n if v > 0:\n  x[0] = misspelt"))(X.copy())
    assert traceback.extract_tb(caught.tb)[-1].line == "x[0] = misspelt"


def test_missing_source_is_refused():
    namespace = {}
    exec("def f(x): return x", namespace)
    with pytest.raises(lt.TraceError, match="needs the source of `f`"):
        kernel(namespace["f"])(X)


def test_source_that_was_edited_is_refused():
    function = from_source("x", "return x + 1")
    linecache.getlines(function.__code__.co_filename)[-1] = " return x - 1\n"
    with pytest.raises(lt.TraceError, match="has been edited"):
        kernel(function)(X)


def nest(depth, innermost):
    """Each level has a sum of its own, whose type only the innermost statement decides."""
    lines = []
    for level in range(depth):
        lines += [" " * level + f"s{level} = 0", " " * level + f"for i{level} in range(2):"]
    lines.append(" " * depth + f"s{depth} = {innermost}")
    lines += [" " * (level + 1) + f"s{level} += s{level + 1}" for level in reversed(range(depth))]
    return "\n".join([*lines, "return s0"])


def test_tracing_does_not_double_with_each_level():
    visits = []
    function = from_source(
        "x", nest(MAX_LOOP_DEPTH, "visit(x)"), visit=lt.jit(lambda x: visits.append(0) or x[0])
    )
    trace(function, (X,), {}, is_kernel=True)
    assert len(visits) <= 2 * MAX_LOOP_DEPTH


def test_deeper_loops_and_endless_recursion_are_limit_errors():
    with pytest.raises(lt.LimitError, match="loops are nested"):
        kernel(from_source("x", nest(MAX_LOOP_DEPTH + 1, "x[0]")))(X)
    with pytest.raises(lt.LimitError, match="recursion"):
        kernel(from_source("x", "if x[0] > 0: return f(x - 1)\nreturn x"))(X)
