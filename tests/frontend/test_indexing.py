import itertools

import numpy as np
import pytest

from looptc.frontend.compute.tensors import tensor
from looptc.frontend.tracing import trace
from tests.frontend.harness import cases, check, run, sample
from tests.reference import evaluate

TABLE = sample(5, 2)
BOUNDS = [None, -9, -2, 0, 1, 3, 10**30]
SLICES = [slice(*parts) for parts in itertools.product(BOUNDS, BOUNDS, [1, 2, -1, -3])]


@pytest.mark.parametrize("extent", [0, 1, 4])
def test_every_slice(extent):
    check(lambda x: [x[item] + 0 for item in SLICES], np.arange(extent))


def test_slices_of_a_named_dimension_hold_at_every_size():
    items = SLICES[::5]
    traced = trace(lambda x: [x[item] + 0 for item in items], (tensor("n", int),), {})
    for x in map(np.arange, (0, 1, 2, 7)):
        assert [y.tolist() for y in evaluate(traced, [x])] == [x[item].tolist() for item in items]


@cases(
    lambda x, i: (x[1], x[-1, 2], x[1, 2, 3], x[..., 0], x[None, :, None, 1], x[...], x[()], x[1, ..., 2, 3]),
    lambda x, i: (
        x[::-1, ::-2][1:, :, 1::2][0],
        x[np.int8(1)],
        x[len(x) - 1],
        x[: len(x) // 2],
        x[:: 10**30],
    ),
    lambda x, i: (x[i], x[:, i], x[..., i], x[i, i], x[i, :, i], x[:, i, i[0]], x[i[:, :1], i[0], 1:]),
    lambda x, i: (x[0, :, i], x[:, 0, i], x[i, None, i], x[None, i, ::-1], x[:, i, ..., i], x[i, ..., 0]),
    lambda x, i: (x[[0, -1]], x[:, [[0], [2]], [1, 3]], x[[]], x[:, range(2)], x[[i[0, 0], 1]]),
    lambda x, i: (x[i[0, 0]] + 0, x[i[0, 0], 1, i[1, 1]], x[:, i[0, 1]] * 2, x[i[0, 0], :, i[0]]),
    lambda x, i: (x[np.arange(len(x)), 1], x[np.arange(2)[::-1] - 1], x[x.sum((1, 2)).argmax()] + 0),
    lambda x, i: (x[np.array([True, False, True])], x[:, np.eye(4, 5) > 0], x[(i % 3).astype("u8")]),
    lambda x, i: (np.take(x, i), x.take(i, axis=1), np.take(x, 2, -1), np.take(x, -1), x.take(i > 0)),
    lambda x, i: (np.take(x, i * 9, 1, mode="clip"), np.take(x, i * 9, 1, mode="wrap")),
    lambda x, i: (np.take_along_axis(x, x.argmax(1, keepdims=True), 1), np.take_along_axis(x, i[0], None)),
    lambda x, i: (np.take_along_axis(x, i[:1, None], 2), np.take_along_axis(x[:1, 0], i, axis=1)),
    lambda x, i: (TABLE[i], TABLE[i, 1], TABLE.take(i), np.take(TABLE, i, 0), TABLE.T[:, i], TABLE[1, 1] * x),
    lambda x, i: (x[:0][i[:0]], x[:, :0][i], x[i[:0, 0], [99]]),
)
def test_reads(function):
    check(function, sample(3, 4, 5), np.array([[0, -1, 2], [1, 1, -3]], np.int32))


@pytest.mark.parametrize("dynamic", [False, True])
@cases(
    lambda x, i: x[3],
    lambda x, i: x[:, -5],
    lambda x, i: x[[0, 3]],
    lambda x, i: x[np.arange(4)],
    lambda x, i: x[i],
    lambda x, i: x[-i - 1],
    lambda x, i: (x[i], x)[1] + 1,
    lambda x, i: x[:0][i * 0],
    lambda x, i: x[i.astype("u8") + 2**63],
    lambda x, i: x[np.stack([i * 0, i]).T.ravel().argmax()],
    lambda x, i: np.take_along_axis(x, i[:, None], 0),
    lambda x, i: TABLE[i * 2],
    lambda x, i: x[0, 0, 0],
    lambda x, i: x[..., ...],
    lambda x, i: x[0.5],
    lambda x, i: x[x],
    lambda x, i: x[i, np.arange(3)],
)
def test_bad_subscripts(function, dynamic):
    arguments = sample(3, 4), np.array([0, 3])
    with pytest.raises(IndexError):
        function(*arguments)
    with pytest.raises(IndexError):
        run(function, *arguments, dynamic=dynamic)


@cases(
    lambda x: x[[0, -1]],
    lambda x: x[np.arange(len(x)), x.argmax(1)],
    lambda x: np.take_along_axis(x, x.argmin(0)[None], 0),
)
def test_subscripts_in_range_need_no_check(function):
    for dynamic in (False, True):
        assert trace(function, (sample(3, 4),), {}, dynamic=dynamic).graph.checks == ()
