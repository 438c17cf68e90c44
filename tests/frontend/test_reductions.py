import numpy as np
import pytest

from tests.frontend.harness import cases, check, run, sample

NAMES = ["sum", "prod", "mean", "var", "std", "max", "min", "any", "all", "argmax", "argmin"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f4"])
def test_functions_and_methods(name, dtype):
    def function(x):
        reduce, method = getattr(np, name), getattr(x, name)
        return (
            reduce(x),
            reduce(x, 1),
            method(axis=-1, keepdims=True),
            method(keepdims=True),
            reduce(x[0, 0, 0]),
        )

    check(function, sample(2, 3, 4, dtype=dtype))


@pytest.mark.parametrize("name", NAMES)
def test_empty_axes(name):
    check(lambda x: getattr(np, name)(x, axis=1), sample(0, 3))
    if name.endswith(("max", "min")):
        for dynamic in (False, True):
            with pytest.raises(ValueError, match="zero-size"):
                run(lambda x: getattr(np, name)(x, axis=0), sample(0, 3), dynamic=dynamic)
    else:
        check(lambda x: getattr(np, name)(x, axis=0), sample(0, 3))


@cases(
    lambda x: (x.sum((0, 2)), x.mean(axis=(2, 0), keepdims=True), x.max(()), x.sum(dtype=np.float64)),
    lambda x: (x.var(ddof=1), x.std(1, ddof=1.5), x.var(0, ddof=5), x.mean(dtype="f8"), x.var(dtype="f8")),
    lambda x: ((x > 0).sum(dtype=bool), (x * 50).astype("i1").sum(dtype="i1"), np.count_nonzero(x > 0, 1)),
    lambda x: (
        x.sum(where=x > 0),
        x.max(1, initial=0.5),
        x.min(where=x > 0, initial=9),
        x[:0].max(initial=1),
    ),
    lambda x: (np.add.reduce(x), np.maximum.reduce(x, (0, 1)), np.logical_and.reduce(x > -1, axis=None)),
    lambda x: (x.sum(0, out=np.empty((3, 4))), x.argmax(0, np.zeros((3, 4), int))),
    lambda x: (np.linalg.norm(x), np.linalg.norm(x, axis=1, keepdims=True), np.linalg.norm(x[0, 0], 2)),
    lambda x: (
        np.linalg.norm(x, 1, -1),
        np.linalg.norm(x, np.inf, 0),
        np.linalg.norm(x[0].astype(int), "fro"),
    ),
    lambda x: (x / np.prod(x.shape), x.reshape(-1, np.prod(x.shape[1:]))),
)
def test_options(function):
    check(function, sample(2, 3, 4))


@pytest.mark.parametrize(
    "data", [[1, np.nan, 9, np.nan], [3, 9, 9, 3], [-np.inf] * 3, [0.0, -0.0], [np.inf, 1]]
)
def test_first_tie_and_first_nan_win(data):
    check(lambda x: (x.argmax(), x.argmin(), x.max(), x.min()), np.array(data))


def test_variance_takes_two_passes():
    assert run(lambda x: x.var(), np.array([29999, 30001] * 4, np.float32)) == 1


PRODUCT_SHAPES = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 4)),
    ((2, 3), (3, 4)),
    ((2, 1), (1, 4)),
    ((2, 0), (0, 4)),
    ((5, 2, 3), (3, 4)),
    ((3,), (5, 3, 4)),
    ((2, 3), (5, 3, 4)),
    ((6, 1, 2, 3), (5, 3, 4)),
]


@pytest.mark.parametrize(("left", "right"), PRODUCT_SHAPES)
@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("i1", "f4"), ("?", "?")])
def test_products(left, right, dtypes):
    def function(a, b):
        return a @ b, np.dot(a, b), a.dot(b), np.outer(a, b), np.inner(a, a), np.dot(a, 2)

    check(function, sample(*left, dtype=dtypes[0]), sample(*right, dtype=dtypes[1]))


@cases(
    lambda a, b: np.tensordot(a, b, 0),
    lambda a, b: np.tensordot(a, b, 1),
    lambda a, b: np.tensordot(a, b.swapaxes(0, 1)),
    lambda a, b: np.tensordot(a, b, ([2, 1], [0, 1])),
    lambda a, b: np.tensordot(a, b, (1, -2)),
)
def test_tensordot(function):
    check(function, sample(2, 3, 4), sample(4, 3, 5))
