"""`lt.while_loop`, `lt.fori_loop` and `lt.cond`, compiled and as plain Python."""

import numpy as np
import pytest

import looptc as lt
from looptc import cond, fori_loop, while_loop
from looptc.frontend.tracing import trace
from looptc.graph import statements
from looptc.runtime.results import Fixed
from tests.frontend.harness import cases, check_compiled, sample, steps_of

X = sample(9, dtype=np.float64)
TABLE = np.arange(12.0)


def updated(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def in_place(i, x):
    x[i] += x[i - 1]
    return x


def newton(x):
    start = {"trips": 0, "root": abs(x) + 1}
    return while_loop(
        lambda s: abs(s["root"] ** 2 - abs(x)).max() > 1e-9,
        lambda s: {"trips": s["trips"] + 1, "root": (s["root"] + abs(x) / s["root"]) / 2},
        start,
    )


@cases(
    newton,
    lambda x: fori_loop(0, len(x), lambda i, s: s + x[i] * TABLE[i], 0),
    lambda x: fori_loop(0, len(x), lambda i, s: s + x[:i].sum(), 0.0),
    lambda x: fori_loop(1, len(x), lambda i, y: updated(y, i, y[i - 1] + y[i]), x),
    lambda x: fori_loop(0, len(x), in_place, x),
    lambda x: fori_loop(0, 5, lambda i, s: (s[1], [s[0][0] + s[1][0]]), ([x], [x * 2])),
    lambda x: fori_loop(0, (x > 0).sum(), lambda i, y: np.roll(y, i) + i, x),
    lambda x: fori_loop(0, 3, lambda i, s: fori_loop(i, 4, lambda j, t: t * 0.5 + j * x, s), x),
    lambda x: fori_loop(0, len(x), lambda i, n: cond(x[i] > 0, lambda: n + 1, lambda: n), 0),
    lambda x: fori_loop(0, 6, lambda i, y: cond(i % 2 == 0, np.sin, lambda v: updated(v, i, 0), y), x),
    lambda x: cond(x[0] > 0, lambda v: (v + 1, 1), lambda v: (v[::-1] * 2, 2), x),
    lambda x: cond(x[0] < 0, lambda v: v[:3] * 2, lambda v: v * 3, x),
    lambda x: while_loop(lambda y: len(y) > 1, lambda y: y[1:] - y[:-1], x),
    lambda x: while_loop(lambda y: abs(y).sum() < 99, lambda y: np.concatenate([y, y * 2]), x),
    lambda x: fori_loop(0, 3, lambda i, s: (np.append(s[0], i), np.append(s[0] + s[1], 1)), (x, x)),
    lambda x: fori_loop(0, (x > 0).sum(), lambda i, y: y[1:] * 2, x).max(),
)
def test_agrees_with_python(function):
    check_compiled(lt.jit, function, X)


def test_one_variant_serves_every_bound_and_threshold():
    def function(x, trips, limit):
        return cond(limit > 0.5, lambda: fori_loop(0, trips, lambda i, y: y * limit, x), lambda: -x)

    compiled = lt.jit(function)
    for trips, limit in [(3, 2.0), (0, 0.75), (-2, 1.0), (7, 0.25)]:
        np.testing.assert_allclose(compiled(X, trips, limit), function(X, trips, limit))
    # With no trips, the result is the argument itself.
    assert compiled(X, 0, 1.0) is X and len(compiled.variants) == 2


def test_a_weak_start_takes_the_type_of_what_is_added():
    total = lt.jit(lambda x: fori_loop(0, len(x), lambda i, s: s + x[i], 0))
    assert type(total(sample(5))) is np.float32


def test_only_the_updated_slice_of_the_state_is_assigned():
    graph = trace(
        lambda x: fori_loop(0, 9, lambda i, s: (updated(s[0], i, 1), s[1]), (x, x * 2)), (X,), {}
    ).graph
    (loop,) = steps_of(graph.statements, statements.ForRange)
    (assign,) = steps_of(loop.body, statements.Assign)
    assert [target.shape for target in assign.targets] == [(1,)]


def test_an_extent_that_the_body_keeps_is_the_initial_one():
    def function(x):
        return fori_loop(0, 4, lambda i, y: np.concatenate([y[1:], y[:1]]), x)

    graph = trace(function, (X,), {}, dynamic=True).graph
    assert graph.shapes.equal(graph.outputs[0].shape[0], graph.inputs[0].shape[0])


@pytest.mark.parametrize(("body", "is_kept"), [(lambda y: np.append(y, 1), True), (lambda y: y[1:], False)])
def test_greater_than_one_survives_only_if_the_body_preserves_it(body, is_kept):
    def function(x):
        return len(while_loop(lambda y: y.sum() < 5, body, x)) > 1

    assert (trace(function, (X,), {}).finish.recipes == (Fixed(True),)) == is_kept


def test_extents_that_stop_fitting_are_an_error_of_the_call():
    function = lt.jit(lambda x, n: fori_loop(0, n, lambda i, y: np.append(y, 1.0), x) + x)
    np.testing.assert_array_equal(function(X, 0), X + X)
    with pytest.raises(lt.ShapeError, match="do not fit"):
        function(X, 2)


def test_a_counter_out_of_range_is_an_index_error():
    function = lt.jit(lambda x, n: fori_loop(0, n, lambda i, s: s + x[i], 0.0))
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        function(X, np.int64(10))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda i, s: (*s, 1), r"`state` is a tuple of 2 values .* a tuple of 3 values(?s:.*)`state\[2\]`"),
        (lambda i, s: s[0], r"`state` is a tuple of 2 values .* but a single value"),
        (lambda i, s: (s[0], {"y": s[1]["y"][None]}), r"`state\[1\]\['y'\]` is of rank 1 .* of rank 2"),
        (lambda i, s: (s[0].astype(np.float32), s[1]), r"`state\[0\]` is float64 .* but float32"),
        (lambda i, s: (None, s[1]), r"`state\[0\]` is float64 .* but None"),
    ],
)
def test_a_wrong_body_names_the_position(body, message):
    with pytest.raises(lt.TraceError, match=message):
        lt.jit(lambda x: fori_loop(0, 3, body, (x, {"y": x})))(X)


def test_sides_of_different_types_name_the_position():
    with pytest.raises(lt.TraceError, match=r"`result\[1\]` is float64 from `if_true`, but bool"):
        lt.jit(lambda x: cond(x[0] > 0, lambda: (x, x), lambda: (x, x > 0)))(X)


def test_a_condition_must_be_one_bool():
    with pytest.raises(lt.ShapeError, match="ambiguous"):
        lt.jit(lambda x: while_loop(lambda y: y > 0, lambda y: y - 1, x))(X)


def test_a_value_cannot_leak_from_a_body():
    def function(x):
        kept = []
        fori_loop(0, 3, lambda i, s: kept.append(x[i]) or s, 0)
        return kept[-1] + 1

    with pytest.raises(lt.TraceError, match="a change to a list in a compiled loop"):
        lt.jit(function)(X)
