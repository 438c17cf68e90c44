"""Subscripts of Python's own containers, which a counter or data may give."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any, NoReturn

from looptc.errors import TraceError, explain
from looptc.frontend.flow.births import Births
from looptc.frontend.python.changes import (
    Ownership,
    require_known_key,
)
from looptc.frontend.python.collecting import (
    born,
)
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, is_weak, map_nested
from looptc.frontend.tracer.positions import data_integer
from looptc.frontend.tracer.scalars import is_run_time, python_number
from looptc.frontend.tracer.widened import code_of, in_order, kinds_of, of_kinds
from looptc.support.walk import nested_values


def indexable(value: Any) -> Any:
    return (
        _Table(value)
        if type(value) in (tuple, list)
        else _Keyed(value)
        if issubclass(type(value), (dict, deque))
        else value
    )


class _Keyed:
    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, key: Any) -> Any:
        require_known_key(container := self._container, key)
        if getattr(container, "default_factory", None) and key not in container:
            current().part(Ownership).require_own(container)
        return container[key]


class _Table:
    """A tuple or a list. If it holds numbers, a counter or data can index it."""

    def __init__(self, items: tuple[Any, ...] | list[Any]) -> None:
        self._items = items

    def __getitem__(self, key: Any) -> Any:
        if not (is_run_time(key) or data_integer(key) is not None):
            require_known_key(self._items, key)
            return (
                born(self._items[key])
                if type(key) is slice and type(self._items) is list
                else self._items[key]
            )
        kinds = {x.__class__ if is_weak(x) or type(x) is bool else None for x in nested_values(self._items)}
        if (
            len(kinds) == 1
            and None not in kinds
            and not any(isinstance(x, list) and id(x) in current().part(Births) for x in self._items)
        ):
            return _Row(as_array(self._items))[key]
        require_known_key(self._items, key)
        return (_Row.of_several_types(self._items) if kinds and None not in kinds else self._items)[key]


class _Row:
    """Numbers that a counter or data has picked from nested lists. It is no list, so it can only be read."""

    def __init__(self, array: Tracer, codes: Tracer | None = None, kinds: tuple[type, ...] = ()) -> None:
        self._array, self._codes, self._kinds = array, codes, kinds

    @staticmethod
    def of_several_types(items: Any) -> _Row:
        numbers = list(nested_values(items))
        if any(type(x) is int and abs(x) > 2**53 for x in numbers):
            raise TraceError(explain("data picks among floats and ints that no float holds"))
        codes = map_nested(lambda x: new_result(code_of(x, kinds_of(x))), items)
        return _Row(as_array(items), as_array(codes), in_order(k for x in numbers for k in kinds_of(x)))

    def __getitem__(self, key: Any) -> Any:
        found, codes = self._array[key], None if self._codes is None else self._codes[key]
        if found.ndim:
            return _Row(found, codes, self._kinds)
        return python_number(found.node) if codes is None else of_kinds(found.node, codes.node, self._kinds)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> NoReturn:
        raise TraceError(explain("a list that a counter or data has picked can only be indexed or unpacked"))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        self.__eq__(None)

    def __getattr__(self, name: str) -> NoReturn:
        if not hasattr(list, name):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        self.__eq__(None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self.__eq__(None)
