import numpy as np
import pytest

import looptc as lt
from looptc.frontend.tracing import trace
from looptc.graph import nodes

TYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")]


def operations(function, *shapes, dtype="float32"):
    graph = trace(function, tuple(lt.tensor(shape, dtype) for shape in shapes), {}).graph
    return [node.operation for node in graph.nodes()]


def reshapes(function, *shapes):
    return operations(function, *shapes).count(nodes.ReshapeView())


def like(x, y):
    return -x.reshape(y.shape)


def test_a_chain_of_reshapes_becomes_one_or_none():
    assert reshapes(lambda x: -x.reshape(-1).reshape(-1, 2).reshape(-1, 3), ("n", 6)) == 1
    assert reshapes(lambda x: -x.ravel().reshape(x.shape), ("n", "m")) == 0


def test_one_differing_dimension_is_forced_to_agree():
    assert reshapes(like, ("n", 4), ("m", 4)) == 0

    def function(x, y):
        x[:, 0]  # There is a column, so `k` is not 0.
        return like(x, y)

    assert reshapes(function, ("n", "k"), ("m", "k")) == 0
    compiled = lt.jit(function).lower(lt.tensor(("n", "k"), int), lt.tensor(("m", "k"), int)).compile()
    x = np.arange(6).reshape(2, 3)
    np.testing.assert_array_equal(compiled(x, x), -x)
    with pytest.raises(lt.ShapeError, match=r"\(2, 3\).*\(1, 3\)"):
        compiled(x, x[:1])


def test_a_reshape_stays_if_another_extent_can_be_zero():
    assert reshapes(like, ("n", "k"), ("m", "k")) == 1
    compiled = lt.jit(like).lower(lt.tensor(("n", "k"), float), lt.tensor(("m", "k"), float)).compile()
    assert compiled(np.ones((2, 0)), np.ones((5, 0))).shape == (5, 0)


def test_two_differing_dimensions_keep_one_reshape():
    def function(x, y):
        x[0, 0], y[0, 0]
        return like(x.ravel(), y)

    assert reshapes(function, ("a", "b"), ("c", "d")) == 1
    compiled = lt.jit(function).lower(lt.tensor(("a", "b"), int), lt.tensor(("c", "d"), int)).compile()
    x = np.arange(6).reshape(2, 3)
    np.testing.assert_array_equal(compiled(x, x.reshape(3, 2)), -x.reshape(3, 2))


def test_a_folded_chain_leaves_its_counts_behind():
    def function(x):
        return -x.reshape(-1, 3).reshape(x.shape)

    assert reshapes(function, "n") == 0
    compiled = lt.jit(function).lower(lt.tensor("n", float)).compile()
    np.testing.assert_array_equal(compiled(np.ones(6)), -np.ones(6))
    with pytest.raises(lt.ShapeError, match=r"\(7,\)"):
        compiled(np.ones(7))


@pytest.mark.parametrize("between", [lambda x: x, np.copy])
def test_a_chain_of_bit_casts_becomes_one_or_none(between):
    def chain(x):
        return between(between(x.view(np.uint8)).view(np.int16))

    direct = operations(lambda x: ~x.view(np.int32), "n")
    assert operations(lambda x: ~chain(x).view(np.int32), "n") == direct
    assert operations(lambda x: -chain(x).view(np.float32), "n") == operations(lambda x: -x, "n")


def check(function, x, dynamic=False):
    mine = x.copy()
    with np.errstate(all="ignore"):
        pairs = zip([*lt.jit(function, dynamic=dynamic)(mine), mine], [*function(x), x], strict=True)
    for actual, expected in pairs:
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("source", ["?", "i1", "u2", "f4", "i8", "f8"])
def test_views_between_types(source):
    data = np.random.default_rng(0).integers(0, 2 if source == "?" else 256, (3, 168), np.uint8)
    check(lambda x: [x.view(dtype).copy() for dtype in TYPES], data.view(source), dynamic=source == "u2")


def test_views_of_slices_scalars_and_constants():
    def function(x):
        return [
            x[::2, 1:5].view(np.int64) + 0,
            x[1].view(np.uint8) + 0,
            x.T.view(np.int32) + 0,
            x.sum().view(np.int32),
            np.arange(4.0).view(np.int32) + 0,
            x.view(bool).view(np.uint16) + 0,
            x.view(np.uint8)[1:],
        ]

    check(function, np.arange(18, dtype=np.float32).reshape(3, 6))


@pytest.mark.parametrize("dynamic", [False, True])
def test_writes_through_and_under_a_view(dynamic):
    def function(x):
        y = x * 3
        bits, halves = y.view(np.uint32), x.view(np.int16)
        bits[1:] ^= 1 << 31
        y[0] = 7
        halves[:, 1::4] = 16256
        return y, bits + 0, x + 0

    check(function, np.arange(18, dtype=np.float32).reshape(3, 6), dynamic)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.view(np.int64), lt.ShapeError, "multiple of 8"),
        (lambda x: x.T.view(np.uint8), lt.ShapeError, "contiguous"),
        (lambda x: x[:, 0].view(np.uint8), lt.ShapeError, "contiguous"),
        (lambda x: x[0, 0].view(np.uint8), lt.ShapeError, "no axis"),
        (lambda x: x.view("S2"), lt.TraceError, "S2"),
        (lambda x: x.view(bool).fill(True), lt.TraceError, "write through"),
        (lambda x: x.view(bool)[1:].view(np.uint8), lt.TraceError, "bool view"),
    ],
)
def test_refused_views(function, error, message):
    with pytest.raises(error, match=message):
        lt.jit(function)(np.ones((2, 3), np.float32))
