"""The methods of `random.Random`. They keep its arithmetic and its C library, since each bit must agree."""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.random import seeding
from looptc.frontend.random.numpy_methods import Methods
from looptc.frontend.random.parameters import error_of, fail_as
from looptc.frontend.random.selection import index_up_to, is_added, new_set, shuffle_sequence
from looptc.frontend.random.sources import Source, c_function, refuse
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import fail_if
from looptc.frontend.tracer.magnitudes import Magnitude
from looptc.frontend.tracer.operands import as_dim, as_int, as_python_int
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.scalars import DataInt, SymbolicInt, python_number
from looptc.graph.dtypes import FLOAT64, INT64

_TWO_PI = 2.0 * math.pi
_RATIO_BOUND = 4 * math.exp(-0.5) / math.sqrt(2.0)
_LOG_4, _SQUEEZE = math.log(4.0), 1.0 + math.log(4.5)


def _uniform01(source: Source) -> Any:
    return python_number(source.uniform().node)


def _in_c(name: str, x: Any) -> Any:
    return python_number(c_function(name, x).node)


_log, _cos, _sin, _acos = (partial(_in_c, name) for name in ("log", "cos", "sin", "acos"))


def _exp(x: Any) -> Any:
    result = _in_c("exp", x)
    fail_as(xp.isinf(result) & xp.isfinite(x), math.exp, 1000)
    return result


def _power(x: Any, y: Any) -> Any:
    """Of a base that is not negative."""
    if any(isinstance(z, Tracer) and (z.dtype != FLOAT64 or z.ndim) for z in (x, y)):
        refuse("a power in `random` of an array, or of a type other than float64,")
    result = c_function("pow", x, y)
    if isinstance(x, np.generic) or isinstance(y, np.generic):
        return result
    fail_as(xp.equal(x, 0) & (y < 0), pow, 0.0, -1.0)
    fail_where(xp.isinf(result) & xp.isfinite(y), *error_of(pow, 10.0, 1000.0))
    return python_number(result.node)


def _index(value: Any) -> Any:
    """`operator.index`."""
    if not isinstance(value, int | np.integer):
        refuse(f"a {value.__class__.__name__} where `random` takes an int")
    if isinstance(value, Tracer):
        return DataInt(as_python_int(value.widest().node if hasattr(type(value), "widest") else value.node))
    return int(value) if isinstance(value, np.integer) else value + 0


def _below(source: Source, count: Any, error: type[Exception], cause: str) -> Any:
    if type(count) is int and count > 2**63 - 1:
        refuse("a random int of over 63 bits")
    if type(count) is DataInt:
        fail_if(operator.le(count, 0), error, cause)
        return DataInt(source.integer("below", xp.maximum(count, 1) - 1).node, count.magnitude)
    current().shapes.demand(as_dim(count - 1), error, explain(cause))
    return index_up_to(source, "below", count - 1)


def _randrange(source: Source, start: Any, stop: Any = None, step: Any = 1) -> Any:
    if stop is None and not (type(step) is int and step == 1):
        refuse("`randrange` with a step and no stop")
    start, stop, step = map(_index, (0, start, 1) if stop is None else (start, stop, step))
    is_unit = type(step) is int and step == 1
    fail_if(step == 0, ValueError, "zero step for randrange()")
    count = stop - start if is_unit else -((start - stop) // step)
    drawn = _below(source, count, ValueError, "empty range for randrange()")
    drawn = drawn if is_unit else step * drawn
    return drawn if type(start) is int and start == 0 else start + drawn


def _getrandbits(source: Source, k: Any, /) -> Any:
    if not 0 <= (count := as_int(k)) < 64:
        refuse("`getrandbits` of over 63 bits")
    return DataInt(source.draw("bits", None, INT64, count).node, Magnitude.of(2**count - 1)) if count else 0


@routine
def _item(sequence: Any, position: Any) -> Any:
    return sequence.start + sequence.step * position if type(sequence) is range else sequence[position]


@routine
def _choice(source: Source, seq: Any) -> Any:
    return _item(seq, _below(source, len(seq), IndexError, "Cannot choose from an empty sequence"))


def _shuffle(source: Source, x: Any) -> None:
    shuffle_sequence("below", source, x)


@routine
def _items(population: Any, positions: Any) -> Any:
    return [_item(population, int(positions[k])) for k in range(len(positions))]


@routine
def _sample(source: Source, population: Any, k: Any) -> Any:
    count, n = as_int(k), len(population)
    if not isinstance(population, Sequence) or not 0 <= count <= n:
        raise _sample_error(population)
    chosen = np.empty(count, np.int64)
    # The standard library takes whichever of a list and a set would be smaller.
    if n <= 21 + (4 ** math.ceil(math.log(count * 3, 4)) if count > 5 else 0):
        pool = np.arange(n)
        for i in range(count):
            j = source.integer("below", n - i - 1)
            chosen[i], pool[j] = pool[j], pool[n - i - 1]
    else:
        taken = new_set(count)
        for i in range(count):
            while True:
                chosen[i] = source.integer("below", n - 1)
                if is_added(taken, chosen[i]):
                    break
    return _items(population, chosen)


def _sample_error(population: Any) -> Exception:
    error, text = error_of(random.Random(0).sample, [] if isinstance(population, Sequence) else set(), 1)
    return error(text)


@routine
def _choices(
    source: Source, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1
) -> Any:
    n, shape = len(population), (as_int(k),)
    if weights is None and cum_weights is None:
        return _items(population, np.floor(source.uniform(shape) * n))
    totals = _totals(n, weights, cum_weights)
    return _items(population, np.searchsorted(totals[:-1], source.uniform(shape) * totals[-1], side="right"))


def _totals(n: int | SymbolicInt, weights: Any, cum_weights: Any) -> Any:
    given, real = operand(cum_weights if weights is None else weights), random.Random(0).choices
    is_one = weights is None or cum_weights is None
    if not is_one or given.dtype not in (FLOAT64, INT64) or given.shape != (n,) or n == 0:
        refuse("`choices` with these weights")
    totals = given if weights is None else xp.cumsum(given)
    fail_as(totals[-1] <= 0, real, [0], [0])
    fail_as(~xp.isfinite(totals[-1]), real, [0], [math.inf])
    fail_where(~(totals[1:] >= totals[:-1]), NeedsPython, "`choices` is given a negative weight")
    return totals


def _uniform(source: Source, a: Any, b: Any) -> Any:
    return a + (b - a) * _uniform01(source)


@routine
def _triangular(source: Source, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
    u = _uniform01(source)
    if mode is not None and not isinstance(high - low + mode, np.generic) and high - low == 0:
        return low
    c = 0.5 if mode is None else (mode - low) / (high - low)
    if u > c:
        return high + (low - high) * math.sqrt((1.0 - u) * (1.0 - c))
    return low + (high - low) * math.sqrt(u * c)


@routine
def _normalvariate(source: Source, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Kinderman and Monahan's ratio of uniforms."""
    while True:
        u, v = source.uniform(), 1.0 - source.uniform()
        z = _RATIO_BOUND * (u - 0.5) / v
        if z * z / 4.0 <= -_log(v):
            break
    return mu + float(z) * sigma


@routine
def _gauss(source: Source, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Box and Muller's method."""
    spare = source.spare
    z = spare[1]
    if spare[0] == 0:
        angle, radius = source.uniform() * _TWO_PI, np.sqrt(-2.0 * _log(1.0 - source.uniform()))
        z, spare[1] = _cos(angle) * radius, _sin(angle) * radius
    spare[0] = 1 - spare[0]
    return mu + float(z) * sigma


def _expovariate(source: Source, lambd: Any = 1.0) -> Any:
    return -_log(1.0 - _uniform01(source)) / lambd


@routine
def _vonmisesvariate(source: Source, mu: Any, kappa: Any) -> Any:
    if kappa <= 1e-6:
        return _TWO_PI * _uniform01(source)
    s = 0.5 / kappa
    r = s + math.sqrt(1.0 + s * s)
    while True:
        z, u = _cos(math.pi * _uniform01(source)), _uniform01(source)
        d = z / (r + z)
        if u < 1.0 - d * d or u <= (1.0 - d) * _exp(d):
            break
    q = 1.0 / r
    angle = _acos((q + z) / (1.0 + q * z))
    return (mu + angle if _uniform01(source) > 0.5 else mu - angle) % _TWO_PI


@routine
def _gammavariate(source: Source, alpha: Any, beta: Any) -> Any:
    """Cheng's method above 1, and Ahrens and Dieter's below."""
    if alpha <= 0.0 or beta <= 0.0:
        raise ValueError("gammavariate: alpha and beta must be > 0.0")
    if alpha > 1.0:
        root = math.sqrt(2.0 * alpha - 1.0)
        while True:
            u = _uniform01(source)
            if 1e-7 < u < 0.9999999:
                z, v = u * u * (1.0 - _uniform01(source)), _log(u / (1.0 - u)) / root
                x = alpha * _exp(v)
                r = alpha - _LOG_4 + (alpha + root) * v - x
                if r + _SQUEEZE - 4.5 * z >= 0.0 or r >= _log(z):
                    return x * beta
    if alpha == 1.0:
        return -_log(1.0 - _uniform01(source)) * beta
    b = (math.e + alpha) / math.e
    while True:
        p = b * _uniform01(source)
        x = _power(p, 1.0 / alpha) if p <= 1.0 else -_log((b - p) / alpha)
        if _uniform01(source) <= (_power(x, alpha - 1.0) if p > 1.0 else _exp(-x)):
            return x * beta


@routine
def _betavariate(source: Source, alpha: Any, beta: Any) -> Any:
    y = _gammavariate(source, alpha, 1.0)
    return y / (y + _gammavariate(source, beta, 1.0)) if y else 0.0


def _weibullvariate(source: Source, alpha: Any, beta: Any) -> Any:
    return alpha * _power(-_log(1.0 - _uniform01(source)), 1.0 / beta)


METHODS: Methods = {
    "random": _uniform01,
    "uniform": _uniform,
    "getrandbits": _getrandbits,
    "randrange": _randrange,
    "randint": lambda source, a, b: _randrange(source, a, b + 1),
    "choice": _choice,
    "choices": _choices,
    "sample": _sample,
    "shuffle": _shuffle,
    "triangular": _triangular,
    "gauss": _gauss,
    "normalvariate": _normalvariate,
    "lognormvariate": lambda source, mu, sigma: _exp(_normalvariate(source, mu, sigma)),
    "expovariate": _expovariate,
    "vonmisesvariate": _vonmisesvariate,
    "gammavariate": _gammavariate,
    "betavariate": _betavariate,
    "paretovariate": lambda source, alpha: _power(1.0 - _uniform01(source), -1.0 / alpha),
    "weibullvariate": _weibullvariate,
    "seed": lambda source, a=None: seeding.reseed(seeding.standard_state, source, a),
}
