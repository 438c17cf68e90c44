"""`map`, `filter`, `next`, `reduce` and the common `itertools`, as generators that compile into loops."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

from looptc.frontend.flow.births import FEW_TRIPS
from looptc.frontend.flow.counted import Counted
from looptc.frontend.flow.optional import passes_none
from looptc.frontend.python.collecting import MAKERS, needs_loop
from looptc.frontend.python.sequences import as_counted, as_plain, is_left_to_python
from looptc.frontend.python.yielding import can_inline
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.scalars import python_int
from looptc.symbolic.dims import Dim

_MISSING: Any = object()


def _snapshot(source: Any) -> Any:
    """`itertools` reads its operands to their ends before it gives anything."""
    if type(source) is range or (isinstance(source, Counted) and source.is_range):
        return as_counted(source)
    items = MAKERS[list](source)
    return tuple(items) if type(items) is list else items.counted()


def _length(items: Any) -> Dim:
    return items.length if isinstance(items, Counted) else len(items)


def _is_long(trips: Dim) -> bool:
    return not is_left_to_python(Counted(0, trips, python_int), 4 * FEW_TRIPS)


def _product(*sources: Any, repeat: Any = 1) -> Any:
    pools = [*map(_snapshot, sources)] * repeat
    return _nested(*pools) if _is_long(prod(map(_length, pools))) else itertools.product(*pools)


def _combinations(function: Any, gap: int, iterable: Any, r: Any) -> Any:
    pool, size = _snapshot(iterable), int(r)
    if not isinstance(pool, Counted) or size < 1 or not _is_long(prod([pool.length] * size)):
        return function(pool, r)
    return _rising(pool.at, 0, python_int(pool.length), size, gap)


@routine
def _nested(first: Any, *rest: Any) -> Iterator[Any]:
    for item in first:
        for others in _nested(*rest) if rest else [()]:
            yield item, *others


@routine
def _rising(at: Any, start: Any, stop: Any, size: int, gap: int) -> Iterator[Any]:
    for position in range(start, stop):
        for others in _rising(at, position + gap, stop, size - 1, gap) if size > 1 else [()]:
            yield at(position), *others


@routine
def _map(function: Any, first: Any, /, *others: Any) -> Iterator[Any]:
    for items in zip(first, *others, strict=False) if others else ((item,) for item in first):
        yield function(*items)


@routine
def _filter(function: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if item if function is None else function(item):
            yield item


@routine
def _chain(*sources: Any) -> Iterator[Any]:
    for source in sources:
        yield from source


@routine
def _accumulate(iterable: Any, func: Any = None) -> Iterator[Any]:
    total: Any
    is_first = True
    for item in iterable:
        total = item if is_first else total + item if func is None else func(total, item)  # noqa: F821
        is_first = False
        yield total


@routine
def _pairwise(items: Any, /) -> Iterator[Any]:
    last: Any
    is_first = True
    for item in items:
        if not is_first:
            yield last, item  # noqa: F821
        last, is_first = item, False


@routine
def _count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@routine
def _reduce(function: Any, items: Any, total: Any, /) -> Any:
    for item in items:
        total = function(total, item)
    return total


@routine
def _first(items: Any, default: Any = _MISSING, /) -> Any:
    for item in items:
        return item
    if default is _MISSING:
        raise StopIteration
    return default


# Each takes any call.
_ALWAYS: dict[object, Callable[..., Any]] = {
    itertools.product: _product,
    itertools.combinations: partial(_combinations, itertools.combinations, 1),
    itertools.combinations_with_replacement: partial(
        _combinations, itertools.combinations_with_replacement, 0
    ),
}
# Each takes a call with so many arguments, all by position, if one of them needs a loop.
_FOR_LOOPS: dict[object, tuple[Callable[..., Any], range]] = {
    map: (_map, range(2, 10)),
    filter: (_filter, range(2, 3)),
    itertools.chain: (_chain, range(1, 10)),
    itertools.accumulate: (_accumulate, range(1, 3)),
    itertools.pairwise: (_pairwise, range(1, 2)),
    functools.reduce: (_reduce, range(3, 4)),
}
ITERATING = (*_ALWAYS, *_FOR_LOOPS, itertools.count, next)


def iterating(function: Any, plain: Callable[..., Any]) -> Callable[..., Any]:
    """The callee for one of `ITERATING`. `plain` is Python's own."""

    @passes_none
    def call(*args: Any, **kwargs: Any) -> Any:
        lessons = current().part(Lessons)
        if function is next and args and can_inline(args[0]):
            return _first(*args, **kwargs)
        current().takes_none = False
        if lessons.is_plain:
            return plain(*map(as_plain, args), **kwargs)
        if function is itertools.count:
            return _count(*args, **kwargs)
        if function in _ALWAYS:
            return _ALWAYS[function](*args, **kwargs)
        own, counts = _FOR_LOOPS.get(function, (plain, range(0)))
        is_own = len(args) in counts and not kwargs and any(needs_loop(x, FEW_TRIPS) for x in args)
        return own(*args) if is_own else plain(*map(as_plain, args), **kwargs)

    return call
