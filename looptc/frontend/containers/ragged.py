"""Items that differ in length: lists that grow, or arrays. Each is a span of one pool of rows.

Nothing is taken out of such a table, so the pool holds at most a few times what its items have held.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from looptc.frontend.containers.items import python_maker
from looptc.frontend.containers.tables import MAX_ROWS, ItemTable
from looptc.frontend.flow.births import Births
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.magnitudes import Magnitude
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.scalars import DataInt
from looptc.graph.nodes import NDArray, Node
from looptc.symbolic.dims import Dim

_FIRST_ROOM = 4


def table_for(
    site: Hashable, name: str, count: Dim | None, wrap: Callable[[Any], Collection], owner: Hashable = None
) -> ItemTable:
    """`wrap` makes the list of a table."""
    sequence = current().part(Lessons).recall(("ragged", site))
    if sequence is None:
        return ItemTable(site, name, count, owner)
    return Ragged(site, name, count, owner or site, wrap if sequence is list else None)


class Ragged(ItemTable):
    """Each of its own rows has an item's start in the pool, its length, and the room that it has there."""

    def __init__(
        self, site: Hashable, name: str, count: Dim | None, owner: Hashable, wrap: Callable[[Any], Any] | None
    ) -> None:
        super().__init__((site, "spans"), name, count, owner)
        self.pool, self.wrap = ItemTable((site, "pool"), "pool", None, owner), wrap

    @property
    def has_lists(self) -> bool:
        return True

    def span(self, position: Any) -> Any:
        return tuple(map(_bounded, super().at(position)))

    def set_span(self, position: Any, *span: Any) -> None:
        row = self.row_at(position)
        for column, number in zip(self.columns or (), span, strict=True):
            column.rows(row).write(as_array(number).node)

    def at(self, position: Any) -> Any:
        start, length, _ = self.span(position)
        if self.wrap:
            return self.wrap(Span(self, position))
        self.check_loans()
        return self.lent(*self.pool.arrays(start, length))

    def parts_of(self, item: Any) -> list[Node]:
        start = self.pool.size
        if not (isinstance(item, list) if self.wrap else isinstance(item, np.ndarray) and item.ndim):
            raise self.refusal("the items differ in kind")
        if self.wrap:
            self._take_list(item)
        else:
            self._take_array(as_array(item))
        length = self.pool.size - start
        return super().parts_of(tuple(map(xp.int64, (start, length, length))))

    def _take_list(self, item: Any) -> None:
        """The pool has the only copy from now on. Only a native list can refuse to be read afterwards."""
        if type(item) is list:
            current().part(Births).make_native([item])
        if type(item) is list or item.table.outer or item.table.is_borrowed:
            raise self.refusal("this list would be an item twice")
        _pour(self.pool, item)
        item.move()

    def _take_array(self, array: Tracer) -> None:
        column = self.pool.columns[0].rows(0) if self.pool.columns else None
        if column is not None and (column.dtype, column.ndim) != (array.dtype, array.ndim - 1):
            raise self.refusal("the items differ in type or in rank")
        self.taken(array)
        self.pool.write(self.pool.size, [array])

    def arrays(self, start: Any = 0, count: Any = None) -> list[Tracer]:
        raise self.refusal("these items differ in length, and can only be appended, indexed or concatenated")

    def concatenated(self, function: Any, *options: Any) -> Any:
        """The pool, if that is what NumPy's function gives."""
        self.check_loans()
        rows = self.pool.arrays()[0] if self.pool.columns and not (self.wrap or any(options)) else None
        if rows is None or function not in (np.concatenate, np.hstack if rows.ndim == 1 else np.vstack):
            self.arrays()
        return rows

    def result(self) -> tuple[Callable[..., list[Any]], list[Any]]:
        self.require_unshared()
        kind, spans = self.pool.kind if self.wrap else None, super().arrays()[:2] or [xp.zeros(0, int)] * 2
        make = python_maker(kind) if self.wrap else _own_array
        return partial(_items, make), [*spans, *self.pool.arrays()]


class Span:
    """The table of a list that is an item of a ragged one."""

    is_fixed = is_borrowed = has_lists = False

    def __init__(self, outer: Ragged, position: Any) -> None:
        self.outer, self.position, self.name = outer, position, outer.name

    def __getattr__(self, name: str) -> Any:
        """The type of the items, and what is known of the loops over them, are the pool's."""
        return getattr(self.outer.pool, name)

    @property
    def size(self) -> Any:
        return self.outer.span(self.position)[1]

    def _in_pool(self, position: Any) -> Any:
        return xp.add(as_array(self.outer.span(self.position)[0]), position)

    def at(self, position: Any) -> Any:
        return self.outer.pool.at(self._in_pool(position))

    def put(self, position: Any, item: Any) -> None:
        self.outer.pool.prepare_for(item)
        self.outer.pool.put(self._in_pool(position), item)

    def push(self, item: Any) -> None:
        self.outer.pool.prepare_for(item)
        size = self.size
        _make_room(self.outer, self.position)
        self.put(size, item)
        self.resize(size + 1)

    def copy_row(self, source: Any, target: Any) -> None:
        self.outer.pool.copy_row(self._in_pool(source), self._in_pool(target))

    def resize(self, size: Any) -> None:
        self.outer.pool.note_resizing()
        start, _, room = self.outer.span(self.position)
        self.outer.set_span(self.position, start, size, room)

    def arrays(self) -> list[Tracer]:
        return self.outer.pool.arrays(self._in_pool(0), self.size)

    def write(self, start: Any, arrays: Sequence[Tracer], keeps_size: bool) -> None:
        self.outer.pool.write(self._in_pool(start), arrays, keeps_size)

    def result(self) -> tuple[Callable[..., list[Any]], list[Any]]:
        kind = self.outer.pool.kind
        return python_maker(kind), [self.size, *self.arrays()]


def _bounded(number: Tracer) -> DataInt:
    bounded, builder = DataInt(number.node, Magnitude.of(MAX_ROWS)), current().builder
    bounded.as_size = lambda: builder.let(number.node, "span", 0, MAX_ROWS)
    return bounded


@routine
def _pour(pool: ItemTable, items: Any) -> None:
    for item in items:
        pool.prepare_for(item)
        pool.push(item)


@routine
def _make_room(table: Ragged, position: Any) -> None:
    """A full list moves to the end of the pool, with twice the room."""
    start, length, room = table.span(position)
    if length == room:
        end, room = table.pool.size, 2 * length + _FIRST_ROOM
        _lengthen(table.pool, end + room)
        for offset in range(length):
            table.pool.copy_row(start + offset, end + offset)
        table.set_span(position, end, length, room)


def _lengthen(pool: ItemTable, size: Any) -> None:
    pool.resize(size, current().builder.let(as_array(size).node, "rows", 0, MAX_ROWS))


def _items(make: Callable[..., Any], starts: NDArray, lengths: NDArray, *pool: NDArray) -> list[Any]:
    spans = zip(starts, lengths, strict=True)
    return [make(length, *(column[start : start + length] for column in pool)) for start, length in spans]


def _own_array(count: int, rows: NDArray) -> NDArray:
    return rows.copy()
