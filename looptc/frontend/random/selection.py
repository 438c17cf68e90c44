"""Shuffles, permutations and choices, for a `Generator` and for a `RandomState`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.random.integers import integers, randint
from looptc.frontend.random.parameters import converted, error_of, fail_as, python_shape
from looptc.frontend.random.sources import Source, refuse
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_axis, as_dim, as_shape
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.scalars import DataInt, magnitude_of, python_int
from looptc.graph.dtypes import FLOAT64
from looptc.graph.samplers import Method
from looptc.symbolic.dims import Dim, element_count

# A `Generator` shuffles the end of a population larger than this, unless it wants only a small share.
_LARGE_POPULATION = 10_000


def shuffle(source: Source, x: Any, axis: Any = 0) -> None:
    if not isinstance(x, Tracer):
        return (
            shuffle_sequence("masked", source, x)
            if axis == 0
            else refuse("a shuffle of a list along an axis")
        )
    x.check_writable()
    rows = xp.swapaxes(x, 0, as_axis(axis, x.ndim))
    if 0 not in x.dims and not all(current().shapes.ensure(dim - 1) for dim in rows.dims[1:]):
        refuse("a shuffle of rows that may be empty")
    return None if 0 in x.dims else _shuffle_rows(source, "masked", rows, 1)


@routine
def shuffle_sequence(method: Method, source: Source, x: Any) -> None:
    for i in range(len(x) - 1, 0, -1):
        j = index_up_to(source, method, i)
        x[i], x[j] = x[j], x[i]


def index_up_to(source: Source, method: Method, last: Any) -> DataInt:
    """A Python int that needs no check as a subscript."""
    node = source.integer(method, last).node
    if not isinstance(last, DataInt | Tracer):
        current().bounds[node] = as_dim(last + 1)
    return DataInt(node) if isinstance(last, Tracer) else DataInt(node, magnitude_of(last))


@routine
def _shuffle_rows(source: Source, method: Method, x: Any, first: Any) -> None:
    """Fisher and Yates's method, down to the row `first`. Draws are faster when they are made together."""
    last = len(x) - 1
    count = max(last + 1 - first, 0)
    partners = source.integer(method, last - np.arange(count), as_shape(count))
    for k in range(count):
        j = partners[k]
        kept = x[j].copy()
        x[j] = x[last - k]
        x[last - k] = kept


def shuffle_each(source: Source, x: Any) -> None:
    """Each vector along the last axis, by itself."""
    if x.ndim == 1:
        _shuffle_rows(source, "masked", x, 1)
    else:
        _shuffle_parts(source, x)


@routine
def _shuffle_parts(source: Source, x: Any) -> None:
    for part in x:
        shuffle_each(source, part)


def permutation(source: Source, x: Any, axis: Any = 0) -> Any:
    array = operand(x)
    if not array.ndim and array.is_scalar and array.dtype.kind in "iu":
        if array.dtype == np.uint64:
            refuse("a permutation of a uint64")
        order = xp.arange(python_int(current().shapes.maximum(as_dim(x), 0)))
    else:
        order = xp.arange(array.shape[as_axis(axis, array.ndim)]) if array.ndim > 1 else xp.array(array)
    shuffle(source, order)
    return xp.take(array, order, axis) if array.ndim > 1 else order


def choice(
    source: Source,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    shuffle: Any = True,
    *,
    is_legacy: bool = False,
) -> Any:
    real = np.random.RandomState(0).choice if is_legacy else np.random.default_rng(0).choice
    pool, shape = operand(a), None if size is None else as_shape(size)
    if shape == () or (is_legacy and pool.ndim > 1) or not (pool.ndim or pool.dtype.kind in "iu"):
        refuse("this form of `choice`")
    population: Any = pool.shape[as_axis(axis, pool.ndim)] if pool.ndim else python_int(as_dim(a))
    count: Any = python_int(element_count(shape or ()))
    fail_as((population <= 0) & (count != 0), real, [] if pool.ndim else 0)
    if p is not None:
        p = _probabilities(real, p, population)
    if not replace:
        _demand(as_dim(population - count), real, 1, 2, False)
        if p is not None:
            fail_as(xp.count_nonzero(p > 0) < count, real, 2, 2, False, [1, 0])
            chosen = _weighted_distinct(source, p.copy(), count)
        elif is_legacy:
            chosen = permutation(source, population)[:count]
        else:
            chosen = _distinct(source, population, count, bool(shuffle))
        chosen = chosen[0] if shape is None else chosen.reshape(python_shape(shape))
    elif p is None:
        chosen = (partial(randint, dtype=np.int64) if is_legacy else integers)(source, 0, population, size)
    else:
        chosen = _weighted(p, source.uniform(shape))
    if pool.ndim:
        return xp.take(pool, chosen, axis)
    return DataInt(chosen.node, magnitude_of(population)) if shape is None else chosen


def legacy_choice(source: Source, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    return choice(source, a, size, replace, p, is_legacy=True)


def _demand(dim: Dim, function: Callable[..., Any], *args: Any) -> None:
    error, text = error_of(function, *args)
    current().shapes.demand(dim, error, explain(text))


def _probabilities(real: Callable[..., Any], given: Any, population: Any) -> Any:
    p, own = converted(given, FLOAT64), operand(given).dtype
    if p.ndim != 1:
        refuse("a `choice` whose probabilities are no vector")
    for excess in (p.shape[0] - population, population - p.shape[0]):
        _demand(as_dim(excess), real, 2, None, True, [1.0])
    tolerance = np.finfo(own if isinstance(given, np.ndarray) and own.kind == "f" else FLOAT64).eps ** 0.5
    total = p.sum()
    for is_bad, example in (
        (xp.isnan(total), [np.nan, 1]),
        (p < 0, [-1, 2]),
        (abs(total - 1) > tolerance, [1, 1]),
    ):
        fail_as(is_bad, real, 2, None, True, example)
    return p


def _weighted(p: Any, uniforms: Any) -> Any:
    cumulative = xp.cumsum(p)
    return xp.searchsorted(cumulative / cumulative[-1], uniforms, side="right")


@routine
def _weighted_distinct(source: Source, p: Any, count: Any) -> Any:
    """Draws as many as are missing, keeps the first of each, and takes those out of the next round."""
    chosen, found = np.zeros(count, np.int64), 0
    while found < count:
        for candidate in _weighted(p, source.uniform(as_shape(count - found))):
            if p[candidate] > 0:
                chosen[found], p[candidate] = candidate, 0.0
                found += 1
    return chosen


@routine
def _distinct(source: Source, population: Any, count: Any, is_shuffled: bool) -> Any:
    chosen = np.empty(count, np.int64)
    if population > _LARGE_POPULATION and count > population // (50 if is_shuffled else 20):
        order = np.arange(population)
        _shuffle_rows(source, "lemire", order, max(population - count, 1))
        chosen[...] = order[population - count :]
    else:
        # Floyd's method. A position that has been taken gives way to the largest so far.
        taken = new_set(count)
        for k in range(count):
            largest = population - count + k
            chosen[k] = source.integer("lemire", largest)
            if not is_added(taken, chosen[k]):
                chosen[k] = largest
                is_added(taken, chosen[k])
        if is_shuffled:
            _shuffle_rows(source, "lemire", chosen, 1)
    return chosen


def new_set(count: Any) -> Any:
    """A hash table with room for this many random positions."""
    return xp.full(2 * count + 1, -1)


@routine
def is_added(table: Any, position: Any) -> Any:
    """False if the table has it already."""
    slot = position % len(table)
    while table[slot] >= 0 and table[slot] != position:
        slot = (slot + 1) % len(table)
    is_new, table[slot] = table[slot] < 0, position
    return is_new
