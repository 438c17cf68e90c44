"""`heapq` and `bisect` on native lists. A heap's items lie where CPython would put them."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from looptc.frontend.containers.lists import NativeList, as_index, take_last
from looptc.frontend.containers.tables import ItemTable
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.tracer.routines import routine


@routine
def _rise(heap: ItemTable, top: Any, hole: Any, item: Any) -> None:
    """Puts the item in the hole, or as far above it as it belongs."""
    while hole > top:
        parent = (hole - 1) >> 1
        above = heap.at(parent)
        if not item < above:
            break
        heap.put(hole, above)
        hole = parent
    heap.put(hole, item)


@routine
def _sink(heap: ItemTable, top: Any, item: Any) -> None:
    """The hole goes down to a leaf first, which takes half the comparisons, and no branch on them."""
    size, hole = heap.size, np.int64(top)
    child = 2 * hole + 1
    while child + 1 < size:
        child += 1 - np.int64(heap.at(child) < heap.at(child + 1))
        heap.copy_row(child, hole)
        hole, child = child, 2 * child + 1
    if child < size:
        heap.copy_row(child, hole)
        hole = child
    _rise(heap, top, hole, item)


def _push(heap: NativeList, item: Any, /) -> None:
    hole = xp.int64(heap.length())
    heap.append(item)
    _rise(heap.table, 0, hole, item)


@routine
def _pop(heap: NativeList, /) -> Any:
    heap.require_items("index out of range")
    least, last = heap.table.at(0), take_last(heap.table)
    _sink(heap.table, 0, last)
    return least


@routine
def _replace(heap: NativeList, item: Any, /) -> Any:
    heap.require_items("index out of range")
    least = heap.table.at(0)
    _sink(heap.table, 0, item)
    return least


@routine
def _push_pop(heap: NativeList, item: Any, /) -> Any:
    return _replace(heap, item) if heap and heap.table.at(0) < item else item


@routine
def _heapify(heap: NativeList, /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap.table, top, heap.table.at(top))


@routine
def _search(is_right: bool, items: Any, item: Any, lo: Any = 0, hi: Any = None) -> Any:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    low, high = int(as_index(lo)), len(items) if hi is None else int(as_index(hi))
    while low < high:
        middle = (low + high) >> 1
        if not item < items[middle] if is_right else items[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low


def _insort(is_right: bool, items: NativeList, item: Any, lo: Any = 0, hi: Any = None) -> None:
    items.insert(_search(is_right, items, item, lo, hi), item)


# Each stands in for its key when the first argument is a native list.
ON_LISTS: dict[object, Callable[..., Any]] = {
    heapq.heappush: _push,
    heapq.heappop: _pop,
    heapq.heapreplace: _replace,
    heapq.heappushpop: _push_pop,
    heapq.heapify: _heapify,
    bisect.insort_left: partial(_insort, False),
    bisect.insort_right: partial(_insort, True),
}
# These take any sequence.
SEARCHES: dict[object, Callable[..., Any]] = {
    bisect.bisect_left: partial(_search, False),
    bisect.bisect_right: partial(_search, True),
}
