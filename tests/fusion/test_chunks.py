"""On a CPU too, reductions that need each other take one pass over an array that no cache holds."""

import numpy as np
import pytest

import looptc as lt
from looptc import pipeline
from looptc.api.handles import record_of
from looptc.api.program import Program


def log_total(x, axis):
    top = x.max(axis, keepdims=True)
    return np.log(np.exp(x - top).sum(axis, keepdims=True)) + top


def is_chunked(program):
    return str(program) != str(Program(pipeline.with_plain_loops(record_of(program))))


@pytest.mark.parametrize("function", [np.var, np.argmax, log_total])
@pytest.mark.parametrize(("shape", "axis"), [((4_200_011,), None), ((70_001, 61), 0)])
def test_a_large_array_takes_one_pass(function, shape, axis):
    x = np.random.default_rng(0).standard_normal(shape, np.float32) + np.float32(1000)
    program = lt.jit(lambda x: function(x, axis)).lower(x)
    assert is_chunked(program)
    np.testing.assert_allclose(program.compile()(x), function(x.astype(float), axis), rtol=1e-6)


@pytest.mark.parametrize(("shape", "axis"), [((4096, 4096), 1), ((100, 100_000), 0), ((4_000_000, 3), 0)])
def test_rows_in_cache_short_columns_and_narrow_ones_keep_their_loops(shape, axis):
    assert not is_chunked(lt.jit(lambda x: x.var(axis)).lower(lt.tensor(shape, "float32")))


def test_a_shift_that_may_be_minus_infinity_beside_finite_values_is_left_as_written():
    def shifted(x):
        return np.exp(x - np.log(x.max(0))).sum(0)

    x = np.zeros((70_001, 61), np.float32)
    x[5, 0] = -np.inf
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(lt.jit(shifted)(x), shifted(x))
