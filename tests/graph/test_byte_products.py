"""Products of 8-bit arrays, taken four terms at a time."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from looptc import pipeline
from looptc.api.handles import record_of
from looptc.api.program import Program
from looptc.targets.cpu import host_cpu
from tests.codegen.cpu.harness import static_and_dynamic


def any_bytes(dtype, *shape):
    """The first rows hold the extremes."""
    info = np.iinfo(dtype)
    values = np.random.default_rng(sum(shape)).integers(info.min, info.max, shape, dtype, endpoint=True)
    values[0], values[1] = info.min, info.max
    return values


def widened(a, b):
    return a.astype(np.int32) @ b.astype(np.int32).T


def assert_right(function, *arguments, in_words=True, **options):
    compiled = lt.kernel(function, **options)
    assert_array_equal(compiled(*arguments), function(*arguments), strict=True)
    assert ("byte_dot" in str(compiled.lower(*arguments))) == in_words
    return compiled


@static_and_dynamic
@pytest.mark.parametrize(("left", "right"), list(product([np.int8, np.uint8], repeat=2)))
def test_each_pair_of_signs_and_a_ragged_last_word(left, right, dynamic):
    compiled = assert_right(widened, any_bytes(left, 19, 67), any_bytes(right, 70, 67), dynamic=dynamic)
    for terms in (3, 64) if dynamic else ():
        a, b = any_bytes(left, 9, terms), any_bytes(right, 21, terms)
        assert_array_equal(compiled(a, b), widened(a, b))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a[0].astype(int) @ b[0].astype(int).T,
        lambda a, b: a.astype(np.uint64) @ b.astype(np.uint64).mT,
        lambda a, b: np.einsum("bik,bjk->ji", a.astype(np.int16), b.astype(np.int16)),
        lambda a, b: (a[0, :, None].astype(np.int16) * b[0].astype(np.int16)).sum(axis=2),
    ],
)
def test_other_widths_and_axes(function):
    assert_right(function, any_bytes(np.int8, 3, 12, 41), any_bytes(np.int8, 3, 17, 41))


def test_what_would_wrap_otherwise_is_left_alone():
    a = any_bytes(np.uint8, 8, 40_000)
    assert_right(lambda a: a.astype(int) @ a.astype(int).T, a, in_words=False)
    assert_right(lambda a: (a[:, None].astype(np.int16) * a.astype(np.int16)).sum(axis=2), a, in_words=False)
    assert_right(widened, a, a.copy())


def test_without_the_dot_instruction():
    a, b = any_bytes(np.int8, 19, 67), any_bytes(np.uint8, 70, 67)
    older = replace(
        host_cpu(),
        features=host_cpu().features.replace("+avx512vnni", "-avx512vnni").replace("+avxvnni", "-avxvnni"),
    )
    compiled = Program(replace(record_of(lt.kernel(widened).lower(a, b)), cpu=older)).compile()
    assert "vpdpbusd" not in compiled.source("llvm")
    assert_array_equal(compiled(a, b), widened(a, b))


def test_a_tensor_expression_sums_in_the_type_that_it_asks_for():
    def in_elements(a, b):
        k = lt.reduce_axis(a.shape[1])
        term = lambda i, j: a[i, k].astype(np.int32) * b[j, k].astype(np.int32)  # noqa: E731
        return lt.compute((len(a), len(b)), lambda i, j: lt.sum(term(i, j), k, dtype=np.int32))

    a, b = any_bytes(np.int8, 19, 67), any_bytes(np.int8, 70, 67)
    compiled = lt.kernel(in_elements)
    assert_array_equal(compiled(a, b), widened(a, b), strict=True)
    assert "byte_dot" in str(compiled.lower(a, b))


def test_a_schedule_that_was_stored_for_the_plain_loops_still_applies():
    a, b = any_bytes(np.int8, 19, 64), any_bytes(np.int8, 70, 64)
    plain = Program(pipeline.with_plain_loops(record_of(lt.kernel(widened).lower(a, b))))
    stored = plain.auto_schedule().compile()
    opened = pickle.loads(pickle.dumps(stored))
    assert opened.source("llvm") == stored.source("llvm")
    assert_array_equal(opened(a, b), widened(a, b))
