"""Dicts in native memory."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from looptc.errors import NeedsPython
from looptc.frontend.containers.hashing import Hashed, compact, derived_site, if_found, remove_entry
from looptc.frontend.containers.lists import (
    at_least_zero,
    list_of,
    tabulated,
)
from looptc.frontend.flow.branches import as_condition
from looptc.frontend.flow.counted import Counted
from looptc.frontend.flow.optional import passes_none
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import fail_if
from looptc.frontend.tracer.lessons import call_site
from looptc.frontend.tracer.routines import routine

_NO_DEFAULT: Any = object()


class NativeDict(Hashed):
    """`kind` is `dict`, `Counter` or `defaultdict`."""

    def __init__(self, site: Hashable, kind: type, default_factory: Any) -> None:
        super().__init__(site)
        self._kind, self.default_factory = kind, default_factory

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def admit(self, other: Any) -> bool:
        if (self.__class__, self.default_factory) != (other.__class__, other.default_factory):
            raise self.refusal("dicts of two kinds meet")
        return super().admit(other)

    def counted(self) -> Counted:
        return self.entries(lambda entry: self.table.at(entry))

    def result(self) -> tuple[Any, list[Any]]:
        if self.has_removals:
            compact(self)
        (make_keys, keys), (make_values, values) = self.table.result(), self.value_table.result()
        make = partial(_python_dict, self._kind, self.default_factory, make_keys, make_values, len(keys))
        return make, [*keys, *values]

    def __getitem__(self, key: Any) -> Any:
        if self._kind is collections.Counter:
            return self.get(key, 0)
        if self.default_factory is not None:
            is_list = self.default_factory is list
            return self.setdefault(key, list_of([], derived_site()) if is_list else self.default_factory())
        return self.value_table.at(self.existing(self.find(key)[0]))

    def __setitem__(self, key: Any, value: Any) -> Any:
        entry, code = self.find(key)
        if self.value_table.has_lists or isinstance(value, list):
            if not current().can_restart:
                raise self.refusal("lists that are values cannot be replaced")
            fail_if(
                as_condition(operand(entry) >= 0), NeedsPython, "a list that is a dict's value is replaced"
            )
            return self.add_entry(key, code, value)
        return if_found(
            entry, lambda: self.value_table.put(entry, value), lambda: self.add_entry(key, code, value)
        )

    def __delitem__(self, key: Any) -> None:
        self.pop(key, *([0] if self._kind is collections.Counter else []))

    @passes_none
    def get(self, key: Any, default: Any = None, /) -> Any:
        with current().none_passed_on():
            entry = self.find(key)[0]
        return if_found(entry, lambda: self.value_table.at(entry), lambda: default)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        entry, code = self.find(key)
        if_found(entry, lambda: None, lambda: self.add_entry(key, code, default))
        return self.value_table.at(xp.where(entry < 0, self.value_table.size - 1, entry)[()])

    @passes_none
    def pop(self, key: Any, default: Any = _NO_DEFAULT, /) -> Any:
        self.allow_removals()
        if self.value_table.has_lists:
            raise self.refusal("lists that are values cannot be removed")
        with current().none_passed_on():
            entry, code = self.find(key)
        if default is _NO_DEFAULT:
            value = self.value_table.at(self.existing(entry))
        else:
            value = if_found(entry, lambda: self.value_table.at(entry), lambda: default)
        remove_entry(self, entry, code)
        return value

    def keys(self) -> DictView:
        return DictView(self, lambda entry: self.table.at(entry), type({}.keys()))

    def values(self) -> DictView:
        return DictView(self, self.value_table.at, type({}.values()))

    def items(self) -> DictView:
        return DictView(
            self, lambda entry: (self.table.at(entry), self.value_table.at(entry)), type({}.items())
        )

    def copy(self) -> NativeDict:
        made = NativeDict(derived_site(), self._kind, self.default_factory)
        _update(made, self.items())
        return made

    def most_common(self, n: Any = None) -> Any:
        if self._kind is not collections.Counter:
            raise AttributeError(f"{self._kind.__name__!r} object has no attribute 'most_common'")
        pairs = tabulated(self.items().counted(), site=(call_site(), "pairs"))
        pairs.sort(key=operator.itemgetter(1), reverse=True)
        return pairs if n is None else pairs[: at_least_zero(n)]

    def update(self, pairs: Any, /) -> None:
        is_mapping = isinstance(pairs, dict)
        if self._kind is collections.Counter:
            _count(self, pairs.items() if is_mapping else pairs, is_mapping)
        else:
            _update(self, pairs.items() if is_mapping else pairs)


class DictView(Collection):
    """The keys, the values or the items of a dict."""

    def __init__(self, owner: NativeDict, read: Callable[[Any], Any], kind: type) -> None:
        super().__init__()
        self._owner, self._read, self._kind = owner, read, kind

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def refusal(self, cause: str, advice: str = "") -> Any:
        return self._owner.refusal(cause, advice)

    def length(self) -> Any:
        return self._owner.length()

    def counted(self) -> Counted:
        return self._owner.entries(self._read)

    def has(self, item: Any) -> Any:
        return self._owner.has(item) if self._kind is type({}.keys()) else tabulated(self.counted()).has(item)


def _python_dict(
    kind: Any, factory: Any, make_keys: Any, make_values: Any, split: int, *parts: Any
) -> dict[Any, Any]:
    pairs = dict(zip(make_keys(*parts[:split]), make_values(*parts[split:]), strict=True))
    made: dict[Any, Any] = (
        pairs if kind is dict else kind(*[factory] * (kind is collections.defaultdict), pairs)
    )
    return made


@routine
def _update(owner: NativeDict, pairs: Any) -> None:
    for key, value in pairs:
        owner[key] = value


@routine
def _count(owner: NativeDict, items: Any, has_counts: bool) -> None:
    for item in items:
        key, count = item if has_counts else (item, 1)
        owner[key] += count
