"""Compares traced functions with plain NumPy. Every behaviour test goes through `run`."""

import linecache
import os
import textwrap
import warnings
import zlib
from functools import partial

import numpy as np
import pytest

import looptc as lt
from looptc.frontend.tracing import trace
from looptc.support.pytrees import flatten, flatten_tree
from tests.reference import evaluate

# Compiling takes several times as long as interpreting. Set this to 1 to compile every case.
NATIVE_EVERY = int(os.environ.get("LOOPTC_TEST_NATIVE_EVERY", "10"))


def interpret(function, *args, dynamic=False, **kwargs):
    """The result of the function's graph, with every node checked against the graph's contract."""
    traced = trace(function, args, kwargs, dynamic=dynamic)
    return evaluate(traced, flatten(args, kwargs)[0])


def run(function, *args, dynamic=False, **kwargs):
    """The result of the function as looptc computes it: in native code for a fixed sample of the tests."""
    if zlib.crc32(os.environ.get("PYTEST_CURRENT_TEST", "").encode()) % NATIVE_EVERY == 0:
        return lt.jit(function, dynamic=dynamic)(*args, **kwargs)
    return interpret(function, *args, dynamic=dynamic, **kwargs)


def check(function, *args, modes=(False, True), **kwargs):
    """Asserts that results, aliasing and the arguments' final values are NumPy's, static and symbolic."""
    _compare(function, [partial(run, function, dynamic=dynamic) for dynamic in modes], args, kwargs)


def check_compiled(decorator, function, *args, modes=(False, True)):
    """Like `check`, but always in native code, under `lt.jit` or `lt.kernel`."""
    _compare(function, [decorator(function, dynamic=dynamic) for dynamic in modes], args, {})


def from_source(parameters, body, **names):
    """The function `f`, with its source where a notebook would put it."""
    source = f"def f({parameters}):\n{textwrap.indent(body, ' ')}\n"
    file = f"<cell {len(linecache.cache)} {hash(source)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"np": np, **names}
    exec(compile(source, file, "exec"), namespace)
    return namespace["f"]


def steps_of(body, kind):
    """The steps of one kind, at any depth."""
    found = []
    for step in body:
        found += [step] * isinstance(step, kind)
        found += steps_of((*getattr(step, "body", ()), *getattr(step, "otherwise", ())), kind)
    return found


def _compare(function, versions, args, kwargs):
    leaves, structure = flatten(args, kwargs)
    expected_leaves = [clone(leaf) for leaf in leaves]
    plain_args, plain_kwargs = structure.unflatten(expected_leaves)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        expected = function(*plain_args, **plain_kwargs)
    for version in versions:
        actual_leaves = [clone(leaf) for leaf in leaves]
        own_args, own_kwargs = structure.unflatten(actual_leaves)
        actual = version(*own_args, **own_kwargs)
        assert_same(actual, expected)
        assert_same(actual_leaves, expected_leaves)
        assert _aliases(actual, actual_leaves) == _aliases(expected, expected_leaves)


def cases(*functions):
    """Parametrises a test over functions, each named for its line."""
    ids = [f"line{function.__code__.co_firstlineno}" for function in functions]
    return pytest.mark.parametrize("function", functions, ids=ids)


def assert_same(actual, expected):
    (actual, actual_structure), (expected, expected_structure) = flatten_tree(actual), flatten_tree(expected)
    assert actual_structure == expected_structure
    for have, want in zip(actual, expected, strict=True):
        if not isinstance(want, np.ndarray | np.generic):
            assert type(have) is type(want)
            assert have == want or (
                type(want) in (float, complex) and np.isclose(have, want, 1e-14, 0, equal_nan=True)
            )
            continue
        assert isinstance(have, np.ndarray | np.generic)
        assert (have.shape, have.dtype) == (want.shape, want.dtype)
        if want.dtype.kind in "fc":
            tolerance = 100 * np.finfo(want.dtype).eps
            scale = min(np.abs(want[np.isfinite(want)]).max(initial=0), 100)
            np.testing.assert_allclose(have, want, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(have, want)


def _aliases(result, leaves):
    arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    return [[np.shares_memory(x, leaf) for leaf in arrays] for x in flatten_tree(result)[0] if np.ndim(x)]


def clone(leaf):
    """A copy with the same strides."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    if leaf.flags.c_contiguous:
        return leaf.copy()
    reach = sum(abs(stride) * extent for stride, extent in zip(leaf.strides, leaf.shape, strict=True))
    copy = np.ndarray(leaf.shape, leaf.dtype, bytearray(2 * reach + leaf.itemsize), reach, leaf.strides)
    copy[...] = leaf
    return copy


def sample(*shape, dtype=np.float32):
    """Repeatable data, of both signs where the type has them."""
    rng, dtype = np.random.default_rng([len(shape), *shape]), np.dtype(dtype)
    if dtype.kind == "c":
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(
        rng.integers(-9 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 10, shape), dtype
    )
