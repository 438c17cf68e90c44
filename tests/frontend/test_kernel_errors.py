"""What `lt.kernel` refuses while tracing, and what its calls raise."""

import ast
import linecache
import traceback

import numpy as np
import pytest

import looptc as lt
from looptc import kernel
from looptc.frontend.python.source import find_definition
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracing import trace
from looptc.graph.recorder import MAX_LOOP_DEPTH
from tests.frontend.harness import from_source

X = np.array([1.0, -2.0, 3.0, 4.0])


@pytest.mark.parametrize(
    ("body", "cause", "line"),
    [
        ("if x[0] and (y := x[1]): pass", "`:=`", "(y :="),
        ("yield x", "a generator", "def f"),
        ("found = []\nfor v in x:\n if v: found.append(len)", "an item that is a", "found.append"),
        ("for v in x:\n print(open)", "`print`", "print(open)"),
        ("for i in range(9999):\n x[0] = (x, x)[i % 2][0]", "changes as the function runs", "(x, x)[i"),
        ("s = 0\nfor v in x:\n if v: s = s + x\nreturn s", "`s` is of rank 1 on one path", "if v"),
        ("if x[0] > 0: return 1\nreturn 'a'", "a Python int at one `return`, but 'a'", "return 'a'"),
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
        ("if x[0] > 0: y = 1\nreturn y", UnboundLocalError, "local variable 'y'"),
        ("return np.zeros(int(x[0]))", ValueError, "negative dimensions"),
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


def test_a_function_without_source_is_traced_as_it_is():
    namespace = {}
    exec("def f(x):\n for _ in range(3): x = x + 1\n return x", namespace)
    assert (kernel(namespace["f"])(X) == X + 1 + 1 + 1).all()


def edited(function, old, new):
    lines = linecache.getlines(function.__code__.co_filename)
    assert old in "".join(lines)
    lines[:] = "".join(lines).replace(old, new).splitlines(keepends=True)
    return function


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        ("return x + 1", "+", "-"),
        ("return x + 1", "1", "20"),
        ("return x + 1", "1", "1.0"),
        ("return -x", "-", "+"),
        ("return x - y", "x, y", "y, x"),
        ("return x if y is None else y", "is", "is not"),
        ("return x if 1 in (1, 2) and y[0] else y", "and", "or"),
        ("return x[1:]", "1:", ":1"),
        ("return x, y", "return x, y", "return [x, y]"),
        ("if y[0] > 0:\n x += 1\nreturn x", "if", "if not"),
        ("for v in y:\n if v > 0:\n  break\n x += v", "break", "continue"),
        ("for v in y:\n x += v\n x *= 2", "  x *= 2", " x *= 2"),
        ("x += 1\ntry:\n x *= 2\nexcept KeyError:\n pass", "x += 1\n try:", "try:\n  x += 1"),
        ("return (lambda z: -z)(x)", "-", "+"),
    ],
)
def test_any_edit_of_the_source_is_noticed(body, old, new):
    function = from_source("x, y", body)
    assert find_definition(function.__code__, function.__globals__)
    assert find_definition(edited(function, old, new).__code__, function.__globals__) is None


def test_an_edit_of_a_comment_or_a_docstring_does_no_harm():
    function = from_source("x", '"""Old."""\n# Old.\nreturn x + 1')
    assert (kernel(edited(function, "Old.", "New.\n # Longer."))(X) == X + 1).all()


def test_a_lambda_that_has_changed_places_is_still_itself():
    maker = from_source("", "return lambda x: x + 1, lambda x: x * 2")
    edited(maker, "x + 1, lambda x: x * 2", "x * 2, lambda x: x + 1")
    assert (kernel(maker()[0])(X) == X + 1).all()


def test_an_edit_is_noticed_in_code_that_pytest_has_rewritten(monkeypatch):
    def checked(x):
        assert len(x) > 0
        return x + 12345

    assert (kernel(checked)(X) == X + 12345).all()
    lines = [line.replace("+ 12345", "+ 54321") for line in linecache.getlines(__file__)]
    monkeypatch.setitem(linecache.cache, __file__, (0, None, lines, __file__))
    assert find_definition(checked.__code__, checked.__globals__) is None


@pytest.mark.parametrize("is_one_unit", [False, True])
def test_source_is_found_whether_or_not_it_was_compiled_with_its_imports(is_one_unit):
    text = "import math\ndef f(x):\n return x.sum() + math.sqrt(4)\n"
    file, statements, namespace = f"<cell {is_one_unit}>", ast.parse(text).body, {}
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    for unit in [statements] if is_one_unit else [[statement] for statement in statements]:
        exec(compile(ast.Module(unit, []), file, "exec"), namespace)
    assert kernel(namespace["f"])(X) == X.sum() + 2


def test_a_closure_is_found_in_a_page_of_prose(tmp_path):
    code = "\n\nimport math\ndef make(k):\n def f(x):\n  return x * math.sqrt(k)\n return f\n"
    (page := tmp_path / "page.md").write_text(f"Some prose.\n```python{code[1:]}```\n")
    exec(compile(code, str(page), "exec"), namespace := {})
    assert (kernel(namespace["make"](4))(X) == X * 2).all()


def nest(depth, innermost):
    """Each level has a sum of its own, whose type only the innermost statement decides."""
    lines = []
    for level in range(depth):
        lines += [" " * level + f"s{level} = 0", " " * level + f"for i{level} in range(2):"]
    lines.append(" " * depth + f"s{depth} = {innermost}")
    lines += [" " * (level + 1) + f"s{level} += s{level + 1}" for level in reversed(range(depth))]
    return "\n".join([*lines, "return s0"])


def test_tracing_does_not_double_with_each_level(monkeypatch):
    visits, call = [], Tracer.__getitem__
    monkeypatch.setattr(Tracer, "__getitem__", lambda *args: visits.append(0) or call(*args))
    trace(from_source("x", nest(MAX_LOOP_DEPTH, "x[0]")), (X,), {})
    assert 0 < len(visits) <= 2 * MAX_LOOP_DEPTH


def test_deeper_loops_and_endless_recursion_are_limit_errors():
    with pytest.raises(lt.LimitError, match="loops are nested"):
        kernel(from_source("x", nest(MAX_LOOP_DEPTH + 1, "x[0]")))(X)
    with pytest.raises(lt.LimitError, match="recursion"):
        kernel(from_source("x", "if x[0] > 0: return f(x[::-1])\nreturn x"))(X)
