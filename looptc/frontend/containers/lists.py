"""Lists in native memory."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, TraceError, explain
from looptc.frontend.containers.comparisons import is_same_item
from looptc.frontend.containers.conversions import call_on_table, sorted_order
from looptc.frontend.containers.ragged import Ragged, table_for
from looptc.frontend.containers.tables import MAX_ROWS, ItemTable
from looptc.frontend.flow.births import Home, can_be_native, home_of, refusal_of
from looptc.frontend.flow.branches import as_condition
from looptc.frontend.flow.counted import Counted
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import fail_if
from looptc.frontend.tracer.lessons import call_site
from looptc.frontend.tracer.magnitudes import Magnitude
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.operands import as_array, as_dim
from looptc.frontend.tracer.positions import as_int64, data_integer, from_start
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.scalars import DataInt, as_int, python_int
from looptc.frontend.tracer.traced import call
from looptc.graph.nodes import UNNAMED
from looptc.symbolic.dims import Dim


class Tabled(Collection):
    """A collection whose state is some tables. The first has a row for each item."""

    tables: tuple[ItemTable, ...]

    @property
    def table(self) -> ItemTable:
        self.check_alive()
        return self.tables[0]

    def name(self, name: str) -> None:
        for table in self.tables:
            table.name = name if table.name == UNNAMED else table.name

    def refusal(self, cause: str, advice: str = "") -> TraceError:
        return self.tables[0].refusal(cause, advice)

    def shares_variables(self, other: Any) -> bool:
        return self.tables is other.tables

    def admit(self, other: Any) -> bool:
        pairs = list(zip(self.tables, other.tables, strict=True))
        for table in (*self.tables, *other.tables):
            if table.outer:
                raise table.refusal("a name is an item of a container on only some paths")
            table.require_growing()
        changes = [own.admit(theirs) for own, theirs in pairs]
        return any(changes)

    def contents(self) -> Any:
        return [table.contents() for table in self.tables]

    def restore(self, contents: Any) -> None:
        for table, part in zip(self.tables, contents, strict=True):
            table.restore(part)

    def result(self) -> tuple[Any, list[Any]]:
        """A function that makes Python's container, and the values to call it with."""
        raise NotImplementedError


class NativeList(Tabled):
    def __init__(self, table: ItemTable) -> None:
        super().__init__()
        self.tables = (table,)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def length(self) -> Any:
        return self.table.size

    def counted(self) -> Counted:
        note_loop = self.table.watcher()

        def item(counter: Any) -> Any:
            note_loop()
            return self.table.at(counter)

        goes_on = (lambda counter: counter < self.length()) if self.table.is_resized_in_loop else None
        return Counted(0, as_dim(self.length()), item, goes_on)

    def has(self, item: Any) -> Any:
        return _find(self.table, item) >= 0

    def as_item(self) -> ItemTable:
        table = self.table
        has_arrays = table.kind is not None and any(type(form) is int for form in table.kind.forms)
        if table.outer or table.is_borrowed or has_arrays or not table.columns:
            raise self.refusal("this list cannot be an item of another")
        return table if table.is_fixed and not isinstance(table, Ragged) else super().as_item()

    def for_numpy(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return call_on_table(self, self.table, function, args, kwargs)

    def result(self) -> tuple[Any, list[Any]]:
        if self.table.outer and current().can_restart:
            raise self.refusal("a result is a list that is an item of another")
        return self.table.result()

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self.table.at(checked(key, self.length(), "list index out of range"))
        columns = [array[key] for array in self._columns()]
        return self._derived(columns)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, slice) or self.table.has_lists:
            raise self.refusal("this assignment to a list cannot be compiled")
        self.table.put(checked(key, self.length(), "list assignment index out of range"), value)

    def __delitem__(self, key: Any) -> None:
        if isinstance(key, slice):
            raise self.refusal("deleting a slice cannot be compiled")
        self.require_items("list assignment index out of range")
        _close_gap(self.table, checked(key, self.length(), "list assignment index out of range"))

    def __add__(self, other: Any) -> Any:
        return _joined(self, other) if isinstance(other, list) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return _joined(other, self) if isinstance(other, list) else NotImplemented

    def __iadd__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic):
            return other + self  # Python asks for a sum of numbers before it extends a list.
        self.extend(other)
        return self

    def __mul__(self, times: Any) -> Any:
        return self._derived([call(np.tile, x, (times, *[1] * (x.ndim - 1))) for x in self._columns()])

    __rmul__ = __mul__

    def __imul__(self, times: Any) -> Any:
        raise self.refusal("`*=` on a list cannot be compiled")

    def append(self, item: Any, /) -> None:
        self.table.push(item)

    def extend(self, items: Any, /) -> None:
        for_each_push(self.table, self.copy() if items is self else items)

    def pop(self, index: Any = -1, /) -> Any:
        self.require_items("pop from empty list")
        if type(index) is int and index == -1:
            return take_last(self.table)
        position = checked(index, self.length(), "pop index out of range")
        item = self.table.at(position)
        _close_gap(self.table, position)
        return item

    def insert(self, index: Any, item: Any, /) -> None:
        _insert(self.table, as_index(index), item)

    def remove(self, item: Any, /) -> None:
        self.require_items("list.remove(x): x not in list", ValueError)
        fail_if((position := _find(self.table, item)) < 0, ValueError, "list.remove(x): x not in list")
        _close_gap(self.table, at_least_zero(position))

    def index(self, item: Any, /) -> Any:
        position = _find(self.table, item)
        fail_for_value(position < 0, ValueError, "the value is not in list")
        return position

    def count(self, item: Any, /) -> Any:
        return _count(self.table, item)

    def clear(self) -> None:
        self._forbid_lists()
        self.table.resize(0)

    def copy(self) -> NativeList:
        return self._derived(self._columns())

    __copy__ = copy

    def reverse(self) -> None:
        self._rearrange([array[::-1] for array in self._columns()])

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        keys = self.table if key is None else tabulated(self.counted(), key).table
        if keys.columns:
            order = sorted_order(keys, bool(reverse))
            self._rearrange([array[order] for array in self._columns()])

    def require_items(self, cause: str, error: type[Exception] = IndexError) -> None:
        self._forbid_lists()
        self.table.require_growing()
        if self.table.kind is None:
            raise current().builder.fail(error, explain(cause))
        fail_if(self.length() == 0, error, cause)

    def _forbid_lists(self) -> None:
        if self.table.has_lists:
            raise self.refusal("lists that are items cannot be moved or shared")

    def _columns(self) -> list[Tracer]:
        self._forbid_lists()
        if self.table.columns == []:
            raise self.refusal("the items hold no numbers")
        return self.table.arrays()

    def _rearrange(self, columns: Sequence[Tracer]) -> None:
        if columns:
            self.table.write(0, columns, keeps_size=True)

    def _derived(self, columns: Sequence[Tracer]) -> NativeList:
        """A new list of items of the same type."""
        table = new_table((call_site(), "part"), columns[0].dims[0] if columns else 0)
        table.admit(self.table)
        table.loans.is_shared = bool(table.kind and table.kind.has_references)
        if columns:
            table.write(0, columns)
        return NativeList(table)


def new_table(site: Hashable, count: Dim) -> ItemTable:
    """One for this many items. If it can grow, it starts with none."""
    if not can_be_native(site):
        raise TraceError(refusal_of(site) or explain("this list cannot be compiled"))
    return table_for(site, UNNAMED, None if home_of(site) is Home.GROWING else count, NativeList)


def list_of(items: Sequence[Any], site: Hashable, times: Any = 1) -> NativeList:
    """`items * times`."""
    count = current().shapes.maximum(as_dim(times), 0) * len(items)
    table = new_table(site, count)
    if items:
        table.fill(items, count)
    return NativeList(table)


def tabulated(source: Counted, function: Any = lambda item: item, site: Hashable = None) -> NativeList:
    table = new_table(site or (call_site(), "table"), source.length)
    _tabulate(table, source, function)
    return NativeList(table)


def store_next(table: ItemTable, position: Any, item: Any) -> None:
    """While a new table is filled in order."""
    if table.is_fixed:
        table.put(position, item)
    else:
        table.push(item)


def checked(index: Any, length: Any, cause: str) -> Any:
    """The position, which is safe to use even if the call has failed."""
    builder, shapes = current().builder, current().shapes
    index = index.widest() if isinstance(index, Mixed) else as_int(index)
    node = data_integer(index)
    if not isinstance(length, DataInt):
        extent = as_dim(length)
        counted = None if node else from_start(as_dim(index), extent)
        if counted is not None and shapes.ensure(counted) and shapes.ensure(extent - 1 - counted):
            return python_int(counted)
        shapes.demand(extent - 1, IndexError, explain(cause))

    subscript = as_int64(node) if node else builder.size_value(as_dim(index))
    size, apply = as_array(length).node, builder.apply
    counted_node = apply("where", apply("less", subscript, 0), apply("add", subscript, size), subscript)
    unsigned = [builder.cast(x, np.dtype(np.uint64)) for x in (counted_node, size)]
    builder.fail_if(apply("greater_equal", *unsigned), IndexError, explain(cause))
    last = apply("maximum", apply("subtract", size, 1), 0)
    return DataInt(apply("minimum", apply("maximum", counted_node, 0), last), Magnitude.of(MAX_ROWS))


def as_index(value: Any) -> Any:
    if not isinstance(value, int | np.integer):
        raise TypeError(explain(f"{value.__class__.__name__!r} object cannot be interpreted as an integer"))
    return value


def at_least_zero(number: Any) -> Any:
    return DataInt(current().builder.apply("maximum", as_array(number).node, 0), Magnitude.of(MAX_ROWS))


def fail_for_value(condition: Any, error: type[Exception], cause: str) -> None:
    """For an error whose text shows a value. Where it can, Python makes the call again and raises it."""
    context, failing = current(), as_condition(condition)
    if failing is not False and not context.builder.is_caught(error, lambda: as_array(failing).node):
        fail_if(failing, NeedsPython if context.can_restart else error, cause)


def take_last(table: ItemTable) -> Any:
    item = table.at(last := at_least_zero(table.size - 1))
    table.resize(last)
    return item


def _joined(first: Any, second: Any) -> NativeList:
    table = ItemTable((call_site(), "sum"), UNNAMED, None)
    for_each_push(table, first)
    for_each_push(table, second)
    return NativeList(table)


@routine
def _tabulate(table: ItemTable, source: Any, function: Any) -> None:
    for position, item in enumerate(source):
        store_next(table, position, function(item))


@routine
def for_each_push(table: ItemTable, items: Any) -> None:
    for item in items:
        table.push(item)


@routine
def _find(table: ItemTable, item: Any) -> Any:
    found = -1
    for position in range(table.size):
        if is_same_item(table.at(position), item):
            found = position
            break
    return found


@routine
def _count(table: ItemTable, item: Any) -> Any:
    count = 0
    for position in range(table.size):
        count += is_same_item(table.at(position), item)
    return count


@routine
def _close_gap(table: ItemTable, gap: Any) -> None:
    for position in range(gap + 1, table.size):
        table.copy_row(position, position - 1)
    table.resize(at_least_zero(table.size - 1))


@routine
def _insert(table: ItemTable, index: Any, item: Any) -> None:
    size = table.size
    place = min(max(int(index) + size if index < 0 else int(index), 0), size)
    table.push(item)
    for position in range(size, place, -1):
        table.copy_row(position - 1, position)
    table.put(place, item)
