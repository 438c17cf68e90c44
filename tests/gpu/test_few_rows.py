"""A large matrix is read once, in whole sectors, where it meets only one row or a few."""

import numpy as np
import pytest

import looptc as lt
from looptc.schedule.gpu import contractions
from tests.gpu.harness import moved_bytes


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(np.float32) for shape in shapes]


def attention(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / 8
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w: x @ w, [(3, 64), (64, 264)]),
        (lambda x, w: x @ w.T, [(2, 128), (260, 128)]),
        (attention, [(128, 1, 32), (128, 136, 32), (128, 136, 32)]),
    ],
    ids=["product", "transposed", "one_query"],
)
def test_the_matrices_are_read_once(target, function, shapes, monkeypatch):
    monkeypatch.setattr(contractions, "_LARGE_OPERAND", 0)
    arrays, compiled = normal(*shapes), lt.jit(function, target=target)
    np.testing.assert_allclose(compiled(*arrays), function(*(x.astype(float) for x in arrays)), atol=5e-5)
    assert target == "cuda" or moved_bytes(compiled.variants[0].counts) < 1.5 * sum(x.nbytes for x in arrays)


def test_products_along_both_sides_of_a_matrix_share_one_kernel():
    program = lt.jit(lambda a, x: (a @ x, x @ a), target="cuda-sim").lower(
        lt.tensor((16384, 16384), "float32"), lt.tensor((16384,), "float32")
    )
    # The second adds up the blocks' sums down the columns.
    assert program.compile().source("ptx").count(".entry") == 2
