"""bfloat16, beside `ml_dtypes`."""

import pickle

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import looptc as lt

EVERY = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)
X = (np.random.default_rng(0).standard_normal((6, 5)) * 3).astype(bfloat16)


def same_bits(found, expected):
    assert np.asarray(found).dtype == np.asarray(expected).dtype
    with np.errstate(invalid="ignore"):
        assert_array_equal(*(np.asarray(x).astype(np.float64) for x in (found, expected)))


def test_conversions_round_to_even(target):
    with np.errstate(all="ignore"):
        same_bits(
            lt.kernel(lambda x: x.astype(np.float32), target=target)(EVERY[::7]),
            EVERY[::7].astype(np.float32),
        )
        ends = np.array([0, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
        singles = ((EVERY[::11].view(np.uint16).astype(np.uint32) << 16)[:, None] | ends).view(np.float32)
        same_bits(lt.kernel(lambda x: x.astype(bfloat16), target=target)(singles), singles.astype(bfloat16))


def test_ufuncs_and_moves_follow_ml_dtypes():
    def function(x, scalar):
        out = np.zeros((6, 5), bfloat16)
        for i in range(1, len(x)):
            if x[i, 0] > scalar:
                out[i] = out[i - 1] * x[i, 1] + 1
        return (
            *(
                x * x + x / 3,
                x + x.astype(np.int8),
                x * np.float32(0.1),
                x**2,
                np.maximum(x, scalar),
                x < -x.T[0, 0],
            ),
            *(
                np.where(x > 0, x, 0)[::-1],
                np.concatenate([x, x[[3, 1]]]),
                x.max(),
                x.argmin(0),
                out,
                x.view(np.int16),
            ),
            *(int(x[1, 1]), x[2, 2].item(), float(scalar)),
        )

    for found, expected in zip(
        lt.kernel(function)(X, bfloat16(0.5)), function(X, bfloat16(0.5)), strict=True
    ):
        same_bits(found, expected)


def test_sums_and_products_accumulate_in_float32(target):
    ones = np.ones((4, 1024), bfloat16)
    function = lt.kernel(
        lambda x: (x.sum(1), x.mean(1), np.dot(x, x.T), x @ x.T, np.cumsum(x, 1)[:, -1]), target=target
    )
    results = function(ones)
    assert [x.dtype.name for x in results] == ["bfloat16"] * 3 + ["float32", "bfloat16"]
    assert [float(x.flat[0]) for x in results] == [1024, 1, 1024, 1024, 1024]


def test_a_gradient_passes_through_it():
    gradient = lt.grad(lambda x: (x.astype(bfloat16) ** 2).sum().astype(np.float32))(np.array([1.5, -2.0]))
    assert_allclose(gradient, [3, -4])


def running_total(x):
    total = 0.0
    for value in x.ravel():
        total += value
    return total


@pytest.mark.python
@pytest.mark.filterwarnings("ignore::looptc.PerformanceWarning")
@pytest.mark.parametrize(
    "function", [np.linalg.norm, np.sort, lambda x: np.arange(5, dtype=bfloat16) + x, running_total]
)
def test_all_else_runs_in_python(function):
    same_bits(lt.jit(function)(X), function(X))


def doubled(x):
    return x + x


def test_it_is_told_apart_from_other_types_of_its_size_and_can_be_pickled():
    compiled = lt.kernel(doubled)
    for x in (X, X.view(np.uint16), X.astype(np.float16), X):
        same_bits(compiled(x), x + x)
    with pytest.raises(lt.TraceError, match="cannot be compiled"):
        compiled(X.view("V2"))
    same_bits(pickle.loads(pickle.dumps(compiled.lower(X).compile()))(X), X + X)
