"""Deques in native memory: a table whose first rows are spare."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from looptc.errors import explain
from looptc.frontend.containers.lists import NativeList, Tabled, at_least_zero, checked, tabulated, take_last
from looptc.frontend.containers.tables import ItemTable
from looptc.frontend.flow.counted import Counted
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import fail_if
from looptc.frontend.tracer.operands import as_dim, map_nested
from looptc.frontend.tracer.routines import routine
from looptc.graph.nodes import UNNAMED

# So many spare rows are never worth a pass to reclaim.
_SLACK = 32


class NativeDeque(Tabled):
    """The second table has no columns. Its size is the number of spare rows."""

    def __init__(self, site: Hashable, maxlen: Any) -> None:
        super().__init__()
        self.tables = ItemTable(site, UNNAMED, None), ItemTable((site, "spare"), "spare", None, site)
        self.maxlen = maxlen

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return deque

    @property
    def spare(self) -> ItemTable:
        return self.tables[1]

    def admit(self, other: Any) -> bool:
        if self.maxlen is not other.maxlen:
            raise self.refusal("two deques with different limits meet")
        return super().admit(other)

    def length(self) -> Any:
        return at_least_zero(self.table.size - self.spare.size)

    def counted(self) -> Counted:
        start, length = self.spare.size, self.length()
        watchers = [table.watcher() for table in self.tables]

        def item(counter: Any) -> Any:
            for note_loop in watchers:
                note_loop()
            return self.table.at(start + counter)

        if self.table.is_resized_in_loop:
            raise self.refusal("a deque is changed in a loop over it")
        return Counted(0, as_dim(length), item)

    def has(self, item: Any) -> Any:
        return self._as_list().has(item)

    def for_numpy(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        items = self._as_list()
        return items.for_numpy(
            function, *map_nested(lambda x: items if x is self else x, (tuple(args), dict(kwargs)))
        )

    def result(self) -> tuple[Any, list[Any]]:
        make, values = self.table.result()
        return partial(_python_deque, make), [self.spare.size, self.maxlen, *values]

    def __getitem__(self, index: Any) -> Any:
        return self.table.at(self._position(index))

    def __setitem__(self, index: Any, item: Any) -> None:
        self.table.put(self._position(index), item)

    def append(self, item: Any, /) -> None:
        _append(self, item)

    def appendleft(self, item: Any, /) -> None:
        _append_left(self, item)

    def extend(self, items: Any, /) -> None:
        _extend(self, tabulated(self.counted()) if items is self else items)

    def pop(self) -> Any:
        self._require_items()
        item = take_last(self.table)
        self.spare.resize(_least(self.spare.size, self.table.size))
        return item

    def popleft(self) -> Any:
        self._require_items()
        item = self.table.at(self._safe(start := self.spare.size))
        self.spare.resize(_least(start + 1, self.table.size))
        return item

    def clear(self) -> None:
        self.table.resize(0)
        self.spare.resize(0)

    def _require_items(self) -> None:
        if self.table.has_lists:
            raise self.refusal("lists that are items cannot be moved")
        if self.table.kind is None:
            raise current().builder.fail(IndexError, explain("pop from an empty deque"))
        fail_if(self.length() == 0, IndexError, "pop from an empty deque")

    def _position(self, index: Any) -> Any:
        if self.table.has_lists:
            raise self.refusal("a deque of lists cannot be compiled")
        return self._safe(self.spare.size + checked(index, self.length(), "deque index out of range"))

    def _safe(self, position: Any) -> Any:
        """In an empty deque, the first position lies past the last row."""
        return at_least_zero(_least(position, self.table.size - 1))

    def _as_list(self) -> NativeList:
        return tabulated(self.counted())


def _python_deque(make: Callable[..., list[Any]], start: int, maxlen: int | None, *values: Any) -> deque[Any]:
    return deque(make(*values)[start:], maxlen)


@routine
def _least(first: Any, second: Any) -> Any:
    return min(first, second)


@routine
def _shift(table: ItemTable, start: Any, target: Any) -> None:
    """Moves the rows from `start` on to `target`, where the table then ends with them."""
    count = at_least_zero(table.size - start)
    if table.columns:
        table.write(target, table.arrays(start, count))
    else:
        table.resize(target + count)


@routine
def _append(queue: NativeDeque, item: Any) -> None:
    table, spare = queue.table, queue.spare
    table.push(item)
    if queue.maxlen is not None and len(queue) > queue.maxlen:
        spare.resize(spare.size + 1)
    if spare.size > 2 * len(queue) + _SLACK:
        _shift(table, spare.size, 0)
        spare.resize(0)


@routine
def _append_left(queue: NativeDeque, item: Any) -> None:
    table, spare = queue.table, queue.spare
    table.prepare_for(item)
    if spare.size == 0:
        room = table.size + 1
        _shift(table, 0, room)
        spare.resize(room)
    spare.resize(spare.size - 1)
    table.put(spare.size, item)
    if queue.maxlen is not None and len(queue) > queue.maxlen:
        table.resize(table.size - 1)


@routine
def _extend(queue: NativeDeque, items: Any) -> None:
    for item in items:
        queue.append(item)
