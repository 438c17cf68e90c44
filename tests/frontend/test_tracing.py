"""The parts of a `Trace` that the rest of the compiler relies on."""

import collections
import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import looptc as lt
from looptc.frontend.compute.tensors import tensor
from looptc.frontend.tracing import trace
from looptc.graph import nodes
from looptc.support.pytrees import flatten
from tests.frontend.harness import cases, check, run, sample

X = sample(3, 4)
Pair = collections.namedtuple("Pair", "first second")


def test_flatten():
    assert flatten((1, None, "a"), {})[0] == [1, None, "a"]
    leaves, structure = flatten(({"b": 1, "a": [2, 3]},), {"z": 4, "y": 5})
    assert leaves == [1, 2, 3, 4, 5]
    assert structure in {flatten(({"b": 0, "a": [0, 0]},), {"z": 0, "y": 0})[1]}
    assert structure != flatten(({"a": [2, 3], "b": 1},), {"z": 4, "y": 5})[1]


def test_tensor_checks_its_description():
    assert tensor(("n", np.int8(3)), "float32").shape == ("n", 3)
    for shape, dtype, error in [
        (-1, "f4", lt.ShapeError),
        (1.5, "f4", lt.TraceError),
        (1, "m8[s]", lt.TraceError),
    ]:
        with pytest.raises(error):
            tensor(shape, dtype)


def test_nested_arguments_and_results():
    def function(params, *rest, scale):
        return {"z": [params["w"] * scale, None], "a": Pair(rest[0].first + 1, list(params)), "n": ()}

    check(function, {"w": X, "b": None}, Pair(np.float32(2), "text"), scale=2.0)


def test_inputs_and_names():
    traced = trace(lambda x, n, p, *, s: x + 1, (X, 3, {"w": [np.int8(1)]}), {"s": 0.5})
    assert [argument.name for argument in traced.arguments] == ["x", "n", "p['w'][0]", "s"]
    assert [node.operation.position for node in traced.graph.inputs] == [0, 2, 3]
    assert traced.arguments[2].is_scalar


def test_symbolic_shapes_and_strides():
    traced = trace(np.add, (X.T, sample(1, 3)), {}, dynamic=True)
    first, second = traced.arguments
    assert first.strides[0] == 4 and traced.graph.shapes.examples[str(first.strides[1])] == 16
    assert second.strides is None and second.shape[0] == 1
    assert first.shape[1] != second.shape[1] and traced.graph.shapes.equal(first.shape[1], second.shape[1])


@pytest.mark.parametrize(
    ("function", "is_fast", "returns_tuple"),
    [
        (lambda x: x.copy(), True, False),
        (lambda x: x.sum(), True, False),
        (lambda x: (x + 1, x + 1), True, True),
        (lambda x: (x + 1,), True, True),
        (lambda x: [x + 1], False, False),
        (lambda x: Pair(x + 1, x + 2), False, False),
        (lambda x: (x + 1,) * 2, False, False),
        (lambda x: x.T, False, False),
        (lambda x: np.negative(x, out=x) + 1, False, False),
        (lambda x: (), False, False),
    ],
)
def test_finish_is_none_when_it_can_be(function, is_fast, returns_tuple):
    traced = trace(function, (X,), {})
    assert (traced.finish is None, traced.returns_tuple) == (is_fast, returns_tuple)
    check(function, X)


def test_identity_of_results():
    same, first, second, equal = run(lambda x: (x, *(x + 1,) * 2, x + 1), X)
    assert same is X and first is second and not np.shares_memory(first, equal)


def test_only_written_arguments_are_marked():
    x = X.copy()
    traced = trace(lambda x, y: np.add(x, y, out=x), (x, X), {})
    assert [argument.written for argument in traced.arguments] == [True, False]
    np.testing.assert_array_equal(x, X)


def test_a_trace_does_not_keep_its_examples():
    x = X.copy()
    traced, example = trace(lambda x: (x.T, x + 1), (x,), {}), weakref.ref(x)
    del x
    gc.collect()
    assert traced.finish is not None and example() is None


@cases(
    lambda x: x + np.zeros((3, 4)) + np.arange(4) + np.linspace(0, 1, 4) + np.eye(3, 4),
    lambda x: np.where(np.tril(np.ones((3, 4), bool)), x, np.full_like(X, 2)),
)
def test_what_the_index_gives_is_not_stored(function):
    assert not any(isinstance(n.operation, nodes.Constant) for n in trace(function, (X,), {}).graph.nodes())


def test_deep_graphs():
    def function(x):
        for _ in list(range(60)):
            x = np.minimum(x + 1, x * 2)
        for _ in tuple(range(2500)):
            x = (x + 1).T
        return x[(x[0] > 0) * 1]

    assert len(trace(function, (X,), {}).graph.nodes()) > 5000


def test_tracing_does_not_import_sympy():
    script = (
        "import sys, numpy as np; from looptc.frontend.tracing import trace;"
        "trace(lambda x, s: (x[1:].reshape(-1) * (1 - s)).var(), (np.ones((3, 4)), 0.5), {}, "
        "dynamic=True);"
        "assert 'sympy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
