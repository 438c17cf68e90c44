"""`np.sort`, `np.partition` and their relatives. The length of the rows decides the algorithm."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.gathers import known_below
from looptc.frontend.numpy.library_sorts import library_sort
from looptc.frontend.numpy.namespace import has_shape, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.routines.quickselect import partition_rows
from looptc.frontend.routines.sorting_networks import (
    columns_of,
    sort_by_insertion,
    sorted_columns,
    sorts_before,
)
from looptc.frontend.tracer.array import Tracer, new_array
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_axis, require_data
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import Node, Sort
from looptc.graph.radix_sort import fits_a_thread
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index

# A network for one rank is one expression. One for a whole row takes much longer to compile.
LONGEST_SELECTION_NETWORK = 49
_LONGEST_SORTING_NETWORK = 5
# Insertion takes a row's length squared. Past this it loses to NumPy's vectorised sort.
_LONGEST_INSERTION_NETWORK = 32
# Past this many ranks, one sort is quicker than selecting each.
MOST_SELECTED_RANKS = 8


def rows_along(a: Any, axis: Any) -> tuple[Any, int]:
    """The array with the axis last, and the axis. None flattens it."""
    array = operand(a)
    if array.dtype.kind == "c":
        raise NoGraphForm(
            explain("the order of complex numbers cannot be compiled", "Sort by their `.real`.")
        )
    if axis is None:
        return array.flatten(), 0
    axis = as_axis(axis, array.ndim)
    return xp.moveaxis(array, axis, -1), axis


def _is_parameter(dim: Dim, rows: Any) -> bool:
    """Whether it comes from int arguments alone, and there are enough rows to compile for each value."""
    context, shapes = current(), current().shapes
    is_repeated = bool(context.builder.scope.loops) or rows.ndim > 1
    is_known = is_repeated and context.is_variant and shapes.example(dim) is not None
    return is_known and Index.of(dim).variables.isdisjoint(shapes.sizes)


def greatest_extent(dim: Dim, rows: Any, most: int) -> int | None:
    """For an extent that changes in a loop, as that of a window cut off at an edge: a bound up to `most`."""
    shapes, dim = current().shapes, current().shapes.simplify(dim)
    if not shapes.is_scoped(dim):
        fits = (isinstance(dim, int) or _is_parameter(dim, rows)) and 1 <= (shapes.example(dim) or 0) <= most
        return shapes.concrete(dim) if fits else None
    parameters = [x for x in map(Index.of, sorted(Index.of(dim).variables)) if _is_parameter(x, rows)]
    as_given = [(x - (shapes.example(x) or 0)) * sign for x in parameters for sign in (1, -1)]

    def is_bound(bound: int) -> bool:
        return not shapes.is_possible(((dim - bound - 1, *as_given),))

    if not is_bound(most):
        return None
    bound = bisect_left(range(most), True, 1, key=is_bound)
    for parameter in parameters:
        shapes.concrete(parameter)
    return bound if shapes.proves(bound - dim) else None


def fixed_length(rows: Any, most: int) -> int | None:
    """The rows' length, if it is a constant from 1 to `most`.

    Like an axis, a window's width that comes from an int argument becomes one, where there are many windows.
    """
    return None if current().shapes.is_scoped(rows.dims[-1]) else greatest_extent(rows.dims[-1], rows, most)


def _is_stable(kind: Any, order: Any, stable: Any) -> bool:
    try:
        np.zeros(0).sort(kind=kind, order=order, stable=None if stable is None else bool(stable))
    except (TypeError, ValueError) as error:
        raise (ValueError if isinstance(error, ValueError) else TraceError)(explain(str(error))) from None
    return bool(stable) or (kind is not None and kind[0] in "sSmM")


def sorted_rows(rows: Any, is_stable: bool = False, gives_order: bool = False) -> Any:
    """The values of each row in order, or their positions."""
    dtype = INT64 if gives_order else rows.dtype
    if 0 in rows.dims or rows.dims[-1] == 1:
        return xp.zeros(rows.shape, dtype) if gives_order else rows.copy()
    # Only the signs of zeros, and the bits of NaNs, could show that a sort of values is not stable.
    is_stable &= gives_order or dtype.kind == "f"
    if not (is_stable or gives_order) and (length := fixed_length(rows, _LONGEST_SORTING_NETWORK)):
        return xp.stack([*sorted_columns(columns_of(rows), range(length)).values()], -1)
    require_data(rows.node)
    if dtype.kind == "f" and current().builder.may_vary(rows.node):
        order = sorted_rows(rows, is_stable=True, gives_order=True)
        return xp.take_along_axis(rows, known_below(order, rows.dims[-1]), -1)
    if length := fixed_length(rows, _LONGEST_INSERTION_NETWORK):
        if current().is_for_cpu:
            sort_by_insertion(rows, result := xp.empty(rows.shape, dtype), is_stable, gives_order)
            return result
        item_bytes = rows.dtype.itemsize + 4 if gives_order else dtype.itemsize * (1 + is_stable)
        if current().builder.scope.loops or not fits_a_thread(current().shapes, rows.dims, item_bytes):
            order = known_below(_order_by_counting(rows, length), length)
            return order if gives_order else xp.take_along_axis(rows, order, -1)
    if current().is_for_cpu:
        return library_sort(rows, is_stable, gives_order)
    return new_array(current().builder.node(Sort(is_stable, gives_order), [rows.node], rows.dims, dtype))


def _order_by_counting(rows: Any, length: int) -> Any:
    """A rank is the number of elements that go first. No step waits for another, which suits a GPU."""
    places, own, others = xp.arange(length, dtype=np.int32), rows[..., None], rows[..., None, :]
    goes_first = xp.where(places < places[:, None], ~sorts_before(own, others), sorts_before(others, own))
    ranks = goes_first.sum(-1, dtype=np.int32)
    return xp.where(ranks[..., None, :] == places[:, None], places, 0).max(-1).astype(INT64)


def _with_axis_back(rows: Any, axis: int, *model: Any) -> Tracer:
    return new_array(xp.moveaxis(rows, -1, axis).node, *model)


def _as_positions(order: Any, axis: int) -> Tracer:
    return known_below(_with_axis_back(order, axis), order.dims[-1])


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Tracer:
    (rows, place), is_stable = rows_along(a, axis), _is_stable(kind, order, stable)
    length = None if is_stable and rows.dtype.kind == "f" else fixed_length(rows, LONGEST_SELECTION_NETWORK)
    result, before = _with_axis_back(sorted_rows(rows, is_stable), place, operand(a)), rows.node

    def at_rank(position: Dim) -> Node | None:
        if not (isinstance(position, int) or _is_parameter(position, rows)):
            return None
        rank = current().shapes.concrete(position)
        if not 0 <= rank < (length or 0):
            return None
        value = sorted_columns(columns_of(new_array(before)), [rank])[rank]
        return new_array(xp.expand_dims(value, place).node).node

    if length and length > _LONGEST_SORTING_NETWORK:
        # `np.sort(window)[4]` then needs no more than the comparators that lead to that rank.
        current().builder.sections[result.node] = place, at_rank
    return result


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Tracer:
    rows, place = rows_along(xp.atleast_1d(a), axis)
    return _as_positions(sorted_rows(rows, _is_stable(kind, order, stable), gives_order=True), place)


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    if not isinstance(keys, tuple | list) and operand(keys).ndim < 2:
        raise NoGraphForm(explain("np.lexsort of single numbers cannot be compiled", "Use `np.argsort`."))
    given = [*map(operand, keys)]
    if not given:
        raise TraceError(explain("np.lexsort needs at least one key"))
    if not all(has_shape(key, given[0].shape) for key in given):
        raise ShapeError(explain("the keys of np.lexsort must have one shape"))
    if not given[0].ndim:
        raise NoGraphForm(explain("np.lexsort of single numbers cannot be compiled", "Use `np.argsort`."))
    order = argsort(given[0], as_axis(axis, given[0].ndim), stable=True)
    for key in given[1:]:
        order = xp.take_along_axis(
            order, argsort(xp.take_along_axis(key, order, axis), axis, stable=True), axis
        )
        order = known_below(new_array(order.node), order.dims[axis])
    return order


def _checked_ranks(kth: Any, rows: Any, kind: Any, order: Any) -> Any | None:
    """A vector that ascends, counted from the start. None if a whole sort suits them better."""
    if kind != "introselect" or order is not None:
        raise ValueError(explain("the only kind of partition is 'introselect', and an array has no fields"))
    given, length = operand(kth), rows.shape[-1]
    if given.dtype.kind == "b" or given.ndim > 1:
        raise ValueError(explain("`kth` is an integer, or a vector of them"))
    if given.dtype.kind not in "iu":
        raise TraceError(explain(f"`kth` must be of integer type, not {given.dtype}"))
    ranks = given.astype(INT64).flatten()
    ranks = xp.where(ranks < 0, ranks + length, ranks)
    is_outside = ((ranks < 0) | (ranks >= length)) & xp.not_equal(rows.size, 0)
    fail_where(is_outside, ValueError, "`kth` is out of bounds for the axis")
    count = ranks.dims[0]
    if not isinstance(count, int) or not 1 <= count <= MOST_SELECTED_RANKS:
        return None
    # A GPU would run quickselect on one thread.
    if 0 in rows.dims or fixed_length(rows, _LONGEST_INSERTION_NETWORK) or not current().is_for_cpu:
        return None
    return xp.sort(xp.clip(ranks, 0, xp.maximum(length - 1, 0)))


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Tracer:
    rows, place = rows_along(a, axis)
    if (ranks := _checked_ranks(kth, rows, kind, order)) is None:
        return sort(a, axis)
    require_data(rows.node)
    partition_rows(parted := rows.copy(), None, ranks)
    return _with_axis_back(parted, place, operand(a))


@implements(np.argpartition, np.ndarray.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Tracer:
    rows, place = rows_along(xp.atleast_1d(a), axis)
    if (ranks := _checked_ranks(kth, rows, kind, order)) is None:
        return argsort(a, axis)
    require_data(rows.node)
    partition_rows(
        rows.copy(), places := xp.broadcast_to(xp.arange(rows.shape[-1]), rows.shape).copy(), ranks
    )
    return _as_positions(places, place)


@implements(np.ndarray.sort, folds=False)
def sort_in_place(
    a: Tracer, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> None:
    a.check_writable()
    a.write(xp.sort(a, as_axis(axis, a.ndim), kind, order, stable=stable).node, is_fresh=True)


@implements(np.ndarray.partition, folds=False)
def partition_in_place(
    a: Tracer, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> None:
    a.check_writable()
    a.write(xp.partition(a, kth, as_axis(axis, a.ndim), kind, order).node, is_fresh=True)
