"""Displays, comprehensions and the built-in functions that make a container or go through one.

Each gives Python's own container if it can, and a native one if its site or its source needs that.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.containers.deques import NativeDeque
from looptc.frontend.containers.dicts import NativeDict
from looptc.frontend.containers.lists import NativeList, list_of, new_table, store_next, tabulated
from looptc.frontend.containers.sets import NativeSet
from looptc.frontend.containers.tables import ItemTable
from looptc.frontend.flow.births import FEW_TRIPS, Births, can_be_native, home_of, refusal_of, refuse_site
from looptc.frontend.flow.counted import Counted
from looptc.frontend.python.changes import CONTAINERS, Ownership, is_data, require_known_key
from looptc.frontend.python.sequences import as_counted, as_plain, counting_call, is_left_to_python
from looptc.frontend.python.unrolling import FEWEST_ELEMENTS
from looptc.frontend.python.yielding import can_inline
from looptc.frontend.tracer.arithmetic import error_text
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.flat import Flat
from looptc.frontend.tracer.lessons import Lessons, call_site
from looptc.frontend.tracer.operands import map_nested
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.scalars import concrete_number
from looptc.frontend.tracer.traced import Traced

# `[0] * n` and `list(range(n))` of up to this many items start as Python's, which may be shapes or axes.
_MOST_PLAIN_ITEMS = 64
_FACTORIES = (None, int, float, bool, complex, list)


def born(value: Any) -> Any:
    """What a display or a constructor has just made."""
    site = call_site()
    if issubclass(type(value), CONTAINERS) and home_of(site):
        return _native(value, site)
    return current().part(Ownership).born(value)


def _native(value: Any, site: Hashable) -> Any:
    kind = type(value)
    made: Any = None
    if kind is list:
        return list_of(value, site)
    if kind is deque:
        made = NativeDeque(site, value.maxlen)
        made.extend(value)
    elif kind is set:
        made = NativeSet(site)
        made.update(value if len(value) > 1 else [*value])
    elif kind in (dict, defaultdict, Counter) and getattr(value, "default_factory", None) in _FACTORIES:
        made = NativeDict(site, kind, getattr(value, "default_factory", None))
        for key, item in value.items():
            made[key] = item
    if made is None:
        raise refuse_site(site, explain(f"this {kind.__name__} cannot be changed by compiled code"))
    return made


def display(kind: type, *items: Any) -> Any:
    """`{a, b}`, or `{key: value}` from its keys and values in turn."""
    keys, site = items[:: 2 if kind is dict else 1], call_site()
    entries = [*zip(keys, items[1::2], strict=True)] if kind is dict else keys
    if not (is_data(keys) and can_be_native(site)):
        return born(kind(entries))
    made = _native(kind(), site)
    made.update(entries)
    return made


def repeated(left: Any, right: Any) -> Any:
    """A product of which one side is a list display."""
    site, (items, times) = call_site(), (left, right) if isinstance(left, list) else (right, left)
    if type(items) is not list or not hasattr(times.__class__, "__index__") or getattr(times, "ndim", None):
        return left * right
    is_few = not isinstance(times, Traced) and times * len(items) <= _MOST_PLAIN_ITEMS
    if items and can_be_native(site) and (home_of(site) or not is_few):
        return list_of(items, site, times)
    return born(items * operator.index(times))


def collector(kind: type, source: Any = None) -> Any:
    """What a comprehension fills. It has a `source` if it takes one item from each of that one's."""
    site, counted = call_site(), as_counted(source) if kind is list else None
    if counted is None or counted.goes_on or not can_be_native(site):
        return born(kind())
    is_fused = current().part(Lessons).recall(("few arrays", site))
    if not home_of(site) and is_left_to_python(counted, _MOST_PLAIN_ITEMS if is_fused else FEW_TRIPS):
        return born([])
    return NativeList(new_table(site, counted.length))


def numbered(source: Any, made: Any) -> Any:
    """What a comprehension with a `source` runs over."""
    counted = as_counted(source) if type(made) is list else None
    if counted and is_left_to_python(counted, _MOST_PLAIN_ITEMS):
        return enumerate(counted)
    return counting_call(enumerate, source)


def collect(made: Any, position: Any, *item: Any) -> None:
    """Adds an item, or a key and a value, to a comprehension's container."""
    if type(made) is NativeList:
        _leave_few_arrays_apart(made.table, *item)
        store_next(made.table, position, *item)
        return
    if not isinstance(made, Collection):
        if not isinstance(made, list):
            require_known_key(made, item[0])
        current().part(Ownership).require_own(made)
    if isinstance(made, list):
        made.append(*item)
    elif isinstance(made, set):
        made.add(*item)
    else:
        made.__setitem__(*item)


def _leave_few_arrays_apart(table: ItemTable, item: Any) -> None:
    """As separate values they fuse with their uses, as the shifted views of a stencil do."""
    context, key = current(), ("few arrays", table.site)
    is_few = isinstance(table.count, int) and table.count <= _MOST_PLAIN_ITEMS and not home_of(table.site)
    is_large = isinstance(item, Tracer) and context.shapes.estimate(*item.dims) >= FEWEST_ELEMENTS
    if is_few and is_large and not context.part(Lessons).recall(key):
        raise context.part(Lessons).learn(key, True)


def _as_loop(source: Any, most: int = FEW_TRIPS, in_any_order: bool = False) -> Any:
    """What a compiled loop should run over, or None to leave it to Python."""
    if type(source) is NativeSet and in_any_order:
        return source.in_any_order()
    if can_inline(source):
        return source
    if type(source) is range or not isinstance(source, Counted | Traced):
        source = as_counted(source) if type(source) is range else None
    # To ask for its items would use it up.
    if type(source) is Flat and is_left_to_python(Counted(0, source.length, source.__getitem__), most):
        return None
    counted = as_counted(source) if getattr(source, "ndim", 1) else None
    return (
        counted
        if counted and (isinstance(source, Collection) or not is_left_to_python(counted, most))
        else None
    )


def _list(source: Any = (), /, in_any_order: bool = False) -> Any:
    site = call_site()
    items = _as_loop(source, 0 if home_of(site) else _MOST_PLAIN_ITEMS, in_any_order)
    if isinstance(items, Counted) and not items.goes_on and can_be_native(site):
        return source.copy() if type(source) is NativeList else tabulated(items, site=site)
    if can_inline(items):
        return _appending(born([]), items)
    return born(list(as_plain(source)))


def needs_loop(source: Any, most: int = _MOST_PLAIN_ITEMS) -> bool:
    return _as_loop(source, most) is not None


def sort_in_place(items: Any, /, **options: Any) -> None:
    try:
        items.sort(**options)
    except TraceError:
        # Python cannot compare data.
        current().part(Births).make_native([items])
        raise


def _sorted(source: Any, /, **options: Any) -> Any:
    sort_in_place(made := _list(source, in_any_order=options.get("key") is None), **options)
    return made


def _filled(kind: type, source: Any = (), /, *args: Any, **kwargs: Any) -> Any:
    """A call of `set`, `dict`, `Counter` or `deque`."""
    if kind is deque:
        args, kwargs = map_nested(concrete_number, (args, kwargs))
    site, items = call_site(), _as_loop(source, _MOST_PLAIN_ITEMS, in_any_order=kind is set)
    is_plain = items is None and (kind is deque or not is_data(source))
    if kind is not deque and is_data(source) and (reason := refusal_of(site)):
        raise TraceError(reason)
    if is_plain or not can_be_native(site) or (kind is not deque and (args or kwargs)):
        return born(kind(as_plain(source), *args, **kwargs))
    made = _native(kind((), *args, **kwargs), site)
    (made.extend if kind is deque else made.update)(
        source if items is None or isinstance(source, dict | set) else items
    )
    return made


def list_of_array(array: Any, item_of: Callable[[Any], Any]) -> Any:
    """`array.tolist()`."""
    if not array.ndim:
        return item_of(array)
    items, site = _as_loop(array, 0 if home_of(call_site()) else FEW_TRIPS), (call_site(), array.ndim)
    if items is None or not can_be_native(site):
        return born([list_of_array(row, item_of) for row in array])
    return tabulated(items, partial(list_of_array, item_of=item_of), site)


@routine
def _appending(made: Any, items: Any) -> Any:
    for item in items:
        made.append(item)
    return made


@routine
def _sum(items: Any, /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


@routine
def _has(wanted: bool, items: Any, /) -> Any:
    """`any` if an item that is true is `wanted`, and otherwise `all`."""
    result = not wanted
    for item in items:
        if bool(item) == wanted:
            result = wanted
            break
    return result


_MISSING: Any = object()


@routine
def _extreme(builtin: Any, items: Any, /, *, key: Any = None, default: Any = _MISSING) -> Any:
    best: Any
    best_rank: Any
    is_found = False
    for item in items:
        rank = item if key is None else key(item)
        if not is_found or (rank < best_rank if builtin is min else rank > best_rank):  # noqa: F821
            best, best_rank = item, rank
        is_found = True
    if not is_found:
        if default is _MISSING:
            raise ValueError(error_text(builtin, ()))
        best = default
    return best


_REDUCING: dict[object, Callable[..., Any]] = {
    sum: _sum,
    any: partial(_has, True),
    all: partial(_has, False),
    min: partial(_extreme, min),
    max: partial(_extreme, max),
}
MAKERS: dict[object, Callable[..., Any]] = {
    list: _list,
    sorted: _sorted,
    **{kind: partial(_filled, kind) for kind in (set, dict, Counter, deque)},
}


def reduction(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any] | None:
    """A loop that does the work of `sum`, `min` or one of those, if this call needs one."""
    if function not in _REDUCING or not args:
        return None
    is_extreme, source = function in (min, max), args[0]
    if is_extreme and len(args) > 1:
        return partial(_REDUCING[function], args, **kwargs) if kwargs and is_data(args) else None
    if isinstance(source, np.ndarray) and not is_extreme:
        return None  # NumPy's own reduction fuses.
    items = _as_loop(source, in_any_order=not kwargs and function is not sum)
    if items is None and (kwargs or function in (any, all)) and not hasattr(type(source), "__next__"):
        items = source if is_data(source) or is_extreme else None
    return None if items is None else partial(_REDUCING[function], items, *args[1:], **kwargs)
