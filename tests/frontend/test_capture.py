import dataclasses
import functools
import math
import sys
import types

import numpy as np
import pytest
from numpy import exp, float32, zeros
from numpy.random import normal

import looptc as lt
from tests.frontend.harness import cases, check, run, sample

X, ROWS = sample(3, 4), np.array([2, 0])
WEIGHTS = sample(4, 4)
LAYERS = {"stack": [(WEIGHTS, np.ones(4, ">f4"))] * 2}
RNG = np.random.default_rng(0)
calls, table = 0, None

helpers = types.ModuleType("helpers")
helpers.__file__ = __file__


def shifted(x, by=1, weights=WEIGHTS, *, rows=ROWS):
    out = zeros(x.shape, float32)
    out[by:] = x[:-by]
    return out + weights[(x[:, 0] > 0) * 1][rows].sum()


helpers.shifted, helpers.WEIGHTS = shifted, WEIGHTS
shifted_twice = functools.partial(shifted, by=2)
jitted = lt.jit(shifted)


def doubled(function):
    @functools.wraps(function)
    def wrapper(x):
        return np.float32(2) * function(x)

    return wrapper


decorated = doubled(shifted)


@dataclasses.dataclass
class Layer:
    weights: np.ndarray

    def lookup(self, x):
        return self.weights[np.asarray(x > 0, int)]

    def __call__(self, x):
        return self.lookup(x).sum(-1)


LAYER = Layer(WEIGHTS)


def closing_over(values):
    def power(x, n):
        return values[(x > 0) * 1] if n == 0 else power(x, n - 1) * 2

    return lambda x: power(x, 3)


def importing(x):
    import numpy
    from numpy import ones

    class Local:
        scale = np.float32(x[0, 0])

    return numpy.asarray(x) + ones(len(x))[:, None] * Local.scale


@cases(
    shifted,
    importing,
    closing_over(np.array([3.0, 4.0])),
    lambda x: (shifted_twice(x), helpers.shifted(x, 2), jitted(exp(x), by=2), decorated(x)),
    lambda x: (helpers.WEIGHTS[x.argmax(1)], LAYER(x), LAYER.lookup(x), isinstance(LAYER, Layer)),
    lambda x: [x @ w + b for w, b in LAYERS["stack"]],
    lambda x: (x @ np.linalg.inv(WEIGHTS), x + np.cumsum(np.arange(4)), x + np.sort(WEIGHTS)[0], WEIGHTS),
    lambda x: (
        x if WEIGHTS.sum() > 0 else -x,
        [x[i] for i in ROWS],
        x * math.exp(WEIGHTS[0, 0]),
        ROWS.tolist(),
    ),
    lambda x: ([x[i] for i in np.arange(2)], x.reshape(np.array([4, 3])), x + np.fft.fft(WEIGHTS).real[0]),
    lambda x: (isinstance(x, np.ndarray), isinstance(x[0, 0], np.float32), isinstance(x.sum(), np.ndarray)),
    lambda x: (x.dtype == np.float32, np.float32 == x.dtype.type, np.issubdtype(np.int8, np.integer)),
    lambda x: (issubclass(np.float32, np.floating), issubclass(x.dtype.type, np.float32)),
    lambda x: (np.dtype(np.float32), np.finfo(np.float32).max, np.iinfo(np.int8).min, np.float32, np.pi),
)
def test_ordinary_code(function):
    check(function, X)
    assert sys.modules["numpy"] is np and zeros is np.zeros and type(np.zeros(1)) is np.ndarray


def test_functions_and_types_as_arguments():
    check(lambda x, f, g, kind: kind(g(f(x))), X, shifted, np.floor, np.float64)


@cases(
    lambda x: x + np.random.rand(4),
    lambda x: x + RNG.normal(size=4),
    lambda x: x + normal(size=4),
)
def test_a_snapshot_cannot_draw_from_an_outside_generator(function):
    with pytest.raises(lt.TraceError, match="in a snapshot"):
        lt.jit(function).lower(X)


def test_a_snapshot_cannot_draw_behind_a_class():
    class Noise:
        draw = staticmethod(lambda: np.random.rand())

    with pytest.raises(lt.TraceError, match="in a snapshot"):
        lt.jit(lambda x: x + Noise.draw()).lower(X)


def test_a_trace_leaves_nothing_behind():
    leaked = []
    with pytest.raises(lt.TraceError, match="a change to `leaked`"):
        run(lambda x, n, s: leaked.extend([x, n, s]), X, 2, 0.5)
    assert leaked == []
