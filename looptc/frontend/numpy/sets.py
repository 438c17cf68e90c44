"""`np.unique`, `np.isin` and the other routines that take arrays for sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.numpy.boolean_masks import dense
from looptc.frontend.numpy.gathers import known_below
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import reshaped_copy
from looptc.frontend.numpy.sorting import rows_along
from looptc.frontend.routines.membership import are_among
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_axis, require_data, up_to
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph.dtypes import INT64, UINT64
from looptc.symbolic.dims import element_count

# Counting is quicker than sorting while there are no more than this many bins for each element.
_BINS_PER_ELEMENT = 2
_FEWEST_BINS = 256
# Each column is a sort of its own.
_MOST_COLUMNS = 16
# Up to this many, comparing every pair in vector lanes is quicker than hashing.
_MOST_COMPARED = 64

# Whether the first positions, the inverse and the counts are wanted.
Wanted = tuple[bool, bool, bool]


def _groups(ordered: Any, order: Any, differs: Any, wanted: Wanted) -> tuple[Any, ...]:
    """`differs` says whether each of the sorted elements, from the second on, starts a group."""
    length = ordered.shape[0]
    starts = xp.concatenate([xp.ones(1, bool), differs])[:length]
    results = [dense(ordered[starts])]
    if wanted[0]:
        results.append(dense(order[starts]))
    if wanted[1]:
        results.append(xp.empty(length, INT64))
        results[-1][order] = xp.cumsum(starts) - 1
    if wanted[2]:
        results.append(xp.diff(dense(xp.flatnonzero(starts)), append=length))
    return tuple(results)


def _by_sorting(values: Any, wanted: Wanted, equal_nan: bool) -> tuple[Any, ...]:
    order = xp.argsort(values, stable=wanted[0]) if wanted[0] or wanted[1] else None
    ordered = xp.sort(values) if order is None else values[order]
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and values.dtype.kind == "f":
        differs &= ~xp.isnan(ordered[:-1])
    return _groups(ordered, order, differs, wanted)


def _by_counting(values: Any, least: Any, bins: Any, wanted: Wanted) -> tuple[Any, ...]:
    """For integers that lie in `range(least, least + bins)`."""
    counts = xp.zeros(bins, INT64)
    offsets = known_below(values.astype(INT64) - least, counts.dims[0])
    call(np.add.at, counts, offsets, 1)
    occurs = counts > 0
    results = [dense((xp.arange(bins) + least).astype(values.dtype)[occurs])]
    if wanted[0]:
        first = xp.full(bins, values.shape[0])
        call(np.minimum.at, first, offsets, xp.arange(values.shape[0]))
        results.append(dense(first[occurs]))
    if wanted[1]:
        results.append((xp.cumsum(occurs) - 1)[offsets])
    if wanted[2]:
        results.append(dense(counts[occurs]))
    return tuple(results)


@routine
def _of_integers(values: Any, wanted: Wanted) -> tuple[Any, ...]:
    limits = np.iinfo(values.dtype)
    least = values.min(initial=limits.max).astype(INT64)
    span = (values.max(initial=limits.min).astype(INT64) - least).astype(UINT64)
    most = _BINS_PER_ELEMENT * len(values) + _FEWEST_BINS
    if span < most:
        results = _by_counting(values, least, up_to(span.astype(INT64), most - 1) + 1, wanted)
    else:
        results = _by_sorting(values, wanted, False)
    return results


def _of_parts(array: Any, axis: int, wanted: Wanted) -> tuple[Any, ...]:
    """Parts that have a NaN all differ, whatever `equal_nan` says."""
    parts = xp.moveaxis(array, axis, 0)
    width = current().shapes.concrete(element_count(parts.dims[1:]))
    if not 1 <= width <= _MOST_COLUMNS:
        cause = f"np.unique along an axis compiles for parts of 1 to {_MOST_COLUMNS} elements, not {width}"
        raise NoGraphForm(explain(cause))
    table = reshaped_copy(parts, (parts.dims[0], width))
    order = xp.lexsort(table.T[::-1])
    ordered = table[order]
    found, *others = _groups(ordered, order, (ordered[1:] != ordered[:-1]).any(1), wanted)
    return xp.moveaxis(reshaped_copy(found, (found.dims[0], *parts.dims[1:])), 0, axis), *others


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    array, wanted = operand(ar), (bool(return_index), bool(return_inverse), bool(return_counts))
    values = rows_along(array, None)[0]
    require_data(values.node)
    if axis is not None and (as_axis(axis, array.ndim) or array.ndim > 1):
        results = [*_of_parts(array, as_axis(axis, array.ndim), wanted)]
    else:
        if values.dtype.kind == "f" or 0 in values.dims:
            results = [*_by_sorting(values, wanted, bool(equal_nan))]
        elif values.itemsize == 1:
            results = [*_by_counting(values, -128 * (values.dtype.kind == "i"), 256, wanted)]
        else:
            results = [*_of_integers(values, wanted)]
        if wanted[1]:
            results[1 + wanted[0]] = reshaped_copy(results[1 + wanted[0]], array.dims)
    return tuple(results) if any(wanted) else results[0]


@implements(np.unique_values)
def unique_values(x: Any) -> Any:
    return unique(x, equal_nan=False)


@implements(np.unique_counts)
def unique_counts(x: Any) -> Any:
    return type(np.unique_counts(0))(*unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def unique_inverse(x: Any) -> Any:
    return type(np.unique_inverse(0))(*unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_all)
def unique_all(x: Any) -> Any:
    return type(np.unique_all(0))(*unique(x, True, True, True, equal_nan=False))


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    """The result is the same whether or not the elements are unique."""
    values, members, shapes = operand(element), operand(test_elements).flatten(), current().shapes
    dtype, count = np.result_type(values.dtype, members.dtype), members.dims[0]
    # An int64 and a uint64 are compared exactly, though their common type is a float.
    can_hash = dtype.kind in "iu" or (dtype.kind == "f" and "f" in values.dtype.kind + members.dtype.kind)
    room = _MOST_COMPARED - count
    is_few = shapes.proves(room) if shapes.example(count) is None else shapes.ensure(room)
    if is_few or not can_hash or shapes.estimate(*values.dims) <= _MOST_COMPARED:
        found = xp.any(values[..., None] == members, -1)
    else:
        require_data(values.node, members.node)
        found = reshaped_copy(are_among(values.flatten().astype(dtype), members.astype(dtype)), values.dims)
    return xp.asarray(~found if invert else found)


def _as_set(a: Any, assume_unique: Any) -> Any:
    return operand(a).flatten() if assume_unique else xp.unique(a)


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return xp.unique(xp.concatenate([operand(ar1).flatten(), operand(ar2).flatten()]))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    if not return_indices:
        both = xp.sort(xp.concatenate([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)]))
        return both[:-1][both[1:] == both[:-1]]
    sets = [
        (operand(a).flatten(), xp.arange(operand(a).size)) if assume_unique else xp.unique(a, True)
        for a in (ar1, ar2)
    ]
    joined, places = (xp.concatenate(pair) for pair in zip(*sets, strict=True))
    order = xp.argsort(joined, stable=True)
    both, places = joined[order], places[order]
    is_twice = both[1:] == both[:-1]
    return both[:-1][is_twice], places[:-1][is_twice], places[1:][is_twice]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = _as_set(ar1, assume_unique)
    return values[xp.isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    both = xp.sort(xp.concatenate([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)]))
    edges = xp.concatenate([xp.ones(1, bool), both[1:] != both[:-1], xp.ones(1, bool)])
    return both[edges[: both.shape[0]] & edges[1:][: both.shape[0]]]
