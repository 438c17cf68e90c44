"""The distributions whose draws are vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from looptc.frontend.numpy.namespace import xp
from looptc.frontend.random import legacy_samplers as legacy
from looptc.frontend.random.parameters import converted, fail_as, python_shape
from looptc.frontend.random.sources import Source, refuse
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_shape
from looptc.frontend.tracer.routines import routine
from looptc.graph.dtypes import FLOAT64, INT64
from looptc.symbolic.dims import element_count


def _rows(values: Any, size: Any, dtype: Any) -> tuple[Any, Any, Any]:
    """The parameter as a vector of floats, and the result in its own shape and as a matrix."""
    vector, shape = converted(values, FLOAT64), as_shape(() if size is None else size)
    if vector.ndim != 1 or not current().shapes.ensure(vector.dims[0] - 1):
        refuse("a draw whose parameter is no vector, or may be empty,")
    result = xp.zeros(python_shape((*shape, *vector.dims)), dtype)
    return vector, result, result.reshape(python_shape((element_count(shape), *vector.dims)))


def multinomial(scratch: Any, source: Source, /, n: Any, pvals: Any, size: Any = None) -> Any:
    (p, result, rows), trials = _rows(pvals, size, INT64), converted(n, INT64)
    if trials.ndim:
        refuse("a multinomial draw with an array of counts")
    is_improbable = ~((p >= 0) & (p <= 1))
    fail_as(is_improbable, scratch.multinomial, 1, [2.0])
    fail_as(p[:-1].sum() > 1 + 1e-12, scratch.multinomial, 1, [1.0, 1.0, 0.0])
    fail_as(trials < 0, scratch.multinomial, -1, [1.0])
    binomial = legacy.binomial if type(scratch) is np.random.RandomState and _draws_for_none() else _binomial
    _fill_multinomial(binomial, source, rows, xp.maximum(trials, 0), xp.where(is_improbable, 0.0, p))
    return result


@cache
def _draws_for_none() -> bool:
    """From NumPy 2.5 a `RandomState` uses its own binomial here, which draws even with no trials."""
    used, fresh = np.random.RandomState(0), np.random.RandomState(0)
    used.multinomial(0, [0.5, 0.5])
    return used.random() != fresh.random()


def _binomial(source: Source, n: Any, p: Any) -> Any:
    return source.library("binomial", INT64, p, n)


@routine
def _fill_multinomial(binomial: Callable[..., Any], source: Source, rows: Any, n: Any, p: Any) -> None:
    for row in rows:
        left, mass = n, np.float64(1.0)
        for j in range(len(p) - 1):
            row[j] = binomial(source, left, p[j] / mass)
            left, mass = left - row[j], mass - p[j]
            if left <= 0:
                break
        if left > 0:
            row[-1] = left


def dirichlet(scratch: Any, source: Source, /, alpha: Any, size: Any = None) -> Any:
    weights, result, rows = _rows(alpha, size, FLOAT64)
    is_legacy = type(scratch) is np.random.RandomState
    fail_as(weights <= 0 if is_legacy else weights < 0, scratch.dirichlet, [-1.0])
    _fill_dirichlet(is_legacy, source, rows, abs(weights))
    return result


@routine
def _fill_dirichlet(is_legacy: bool, source: Source, rows: Any, alpha: Any) -> None:
    if not is_legacy and alpha.max() < 0.1:
        _break_sticks(source, rows, alpha, np.cumsum(alpha[::-1])[::-1])
    else:
        for row in rows:
            for j in range(len(alpha)):
                if is_legacy:
                    row[j] = legacy.standard_gamma(source, alpha[j])
                else:
                    row[j] = source.library("standard_gamma", FLOAT64, alpha[j])
            row *= 1.0 / np.cumsum(row)[-1]


@routine
def _break_sticks(source: Source, rows: Any, alpha: Any, tails: Any) -> None:
    """For small weights, whose gammas could all be 0."""
    if tails[0] > 0:
        for row in rows:
            left = np.float64(1.0)
            for j in range(len(alpha) - 1):
                share = source.library("beta", FLOAT64, alpha[j], tails[j + 1])
                row[j], left = left * share, left * (1.0 - share)
                if tails[j + 1] == 0:
                    break
            row[-1] = left
