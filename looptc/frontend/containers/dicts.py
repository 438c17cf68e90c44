"""Dicts and sets in native memory: entries in the order of insertion, chained from buckets."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, TraceError, explain
from looptc.frontend.containers.comparisons import leave_nan_to_python
from looptc.frontend.containers.lists import (
    NativeList,
    Tabled,
    at_least_zero,
    fail_for_value,
    list_of,
    tabulated,
)
from looptc.frontend.containers.ragged import table_for
from looptc.frontend.containers.tables import MAX_ROWS, ItemTable
from looptc.frontend.flow.births import can_be_native
from looptc.frontend.flow.branches import as_condition
from looptc.frontend.flow.counted import Counted
from looptc.frontend.flow.optional import passes_none
from looptc.frontend.flow.paths import Leaf, flatten_value
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import fail_if
from looptc.frontend.tracer.lessons import Lessons, call_site
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.operands import as_dim
from looptc.frontend.tracer.routines import routine
from looptc.graph.nodes import UNNAMED
from looptc.support.pytrees import flatten_tree

# The link of the last entry in a chain, and of one that has been removed.
_END, _REMOVED = np.int64(-1), np.int64(-2)
# 2**64 over the golden ratio, whose multiples spread neighbouring keys evenly.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_FEWEST_BUCKETS = 8
_NO_DEFAULT: Any = object()
_MERGES = "merges sets"


class Hashed(Tabled):
    """An entry has a row in `keys`, `values` and `links`. The size of `removed` counts those gone."""

    def __init__(self, site: Hashable) -> None:
        super().__init__()
        values = table_for((site, "values"), "values", None, NativeList, site)
        others = (ItemTable((site, name), name, None, site) for name in ("links", "buckets", "removed"))
        self.tables = ItemTable(site, UNNAMED, None), values, *others
        self._values, self.links, self.buckets, self.removed = self.tables[1:]

    @property
    def has_removals(self) -> bool:
        return bool(current().part(Lessons).recall(("removals", self.table.owner)))

    def allow_removals(self) -> None:
        if not self.has_removals:
            raise current().part(Lessons).learn(("removals", self.table.owner), True)

    def admit(self, other: Any) -> bool:
        for one, another in ((self, other), (other, self)):
            if current().part(Lessons).recall(("removals", one.tables[0].owner)):
                key = "removals", another.tables[0].owner
                if not current().part(Lessons).recall(key):
                    raise current().part(Lessons).learn(key, True)
        return super().admit(other)

    def length(self) -> Any:
        return at_least_zero(self.table.size - self.removed.size) if self.has_removals else self.table.size

    def has(self, item: Any) -> Any:
        return self._find(item)[0] >= 0

    def clear(self) -> None:
        if self._values.has_lists:
            raise self.refusal("lists that are values cannot be removed")
        for table in self.tables:
            table.resize(0)

    def entries(self, read: Callable[[Any], Any]) -> Counted:
        if self.has_removals:
            _compact(self)
        size, watchers = self.table.size, (self.table.watcher(), self.removed.watcher())

        def item(counter: Any) -> Any:
            for note_loop in watchers:
                note_loop()
            return read(counter)

        def goes_on(counter: Any) -> Any:
            has_changed = (self.table.size != size) | (self.removed.size != 0)
            fail_for_value(has_changed, RuntimeError, "a container changed size during iteration")
            return (counter < size) & (counter < self.table.size)

        return Counted(0, as_dim(size), item, goes_on if self.table.is_resized_in_loop else None)

    def _find(self, key: Any) -> tuple[Any, Any]:
        """The key's entry or a negative number, and its hash."""
        code, kind = self._hash(key), self.table.kind
        if kind is not None and kind.structure != flatten_tree(key)[1]:
            raise self.refusal("the keys are tuples of different lengths")
        return _find(self, key, code), code

    def _hash(self, key: Any) -> Any:
        """Numbers that are equal have the same, whatever their types."""
        code: Any = np.uint64(0)
        for leaf in flatten_tree(key)[0]:
            kind = Leaf.of(leaf).kind
            if kind is None or not kind.is_scalar or kind.dtype.kind == "c":
                raise self.refusal(f"a key that is a {leaf.__class__.__name__} cannot be compiled")
            number = operand(leaf.widest() if isinstance(leaf, Mixed) else leaf)
            if number.dtype.kind == "f":
                number = xp.float64(number)
                leave_nan_to_python(xp.isnan(number))
                whole = xp.where(abs(number) < 2.0**63, number, 0.5).astype(np.int64)
                number = xp.where(whole == number, whole, operand(number).view(np.int64))[()]
            code = xp.multiply(
                xp.add(xp.bitwise_xor(code, xp.right_shift(code, 29)), number.astype(np.uint64)), _SPREAD
            )
        return xp.int64(xp.right_shift(code, 24))

    def _add(self, key: Any, code: Any, value: Any) -> None:
        if any(type(x) is list for x in flatten_value(key)[2]):
            raise self.refusal("a list cannot be a key")
        _add(self, key, code, value)

    def _existing(self, entry: Any) -> Any:
        """The entry, which the call needs to be there."""
        cause = "a key is missing"
        if self.table.kind is None:
            current().builder.fail_to_handler(KeyError)
            raise current().builder.fail(NeedsPython if current().can_restart else KeyError, explain(cause))
        fail_for_value(operand(entry) < 0, KeyError, cause)
        return at_least_zero(entry)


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
            _compact(self)
        (make_keys, keys), (make_values, values) = self.table.result(), self._values.result()
        make = partial(_python_dict, self._kind, self.default_factory, make_keys, make_values, len(keys))
        return make, [*keys, *values]

    def __getitem__(self, key: Any) -> Any:
        if self._kind is collections.Counter:
            return self.get(key, 0)
        if self.default_factory is not None:
            is_list = self.default_factory is list
            return self.setdefault(key, list_of([], _derived_site()) if is_list else self.default_factory())
        return self._values.at(self._existing(self._find(key)[0]))

    def __setitem__(self, key: Any, value: Any) -> Any:
        entry, code = self._find(key)
        if self._values.has_lists or isinstance(value, list):
            if not current().can_restart:
                raise self.refusal("lists that are values cannot be replaced")
            fail_if(
                as_condition(operand(entry) >= 0), NeedsPython, "a list that is a dict's value is replaced"
            )
            return self._add(key, code, value)
        return _either(entry, lambda: self._values.put(entry, value), lambda: self._add(key, code, value))

    def __delitem__(self, key: Any) -> None:
        self.pop(key, *([0] if self._kind is collections.Counter else []))

    @passes_none
    def get(self, key: Any, default: Any = None, /) -> Any:
        with current().none_passed_on():
            entry = self._find(key)[0]
        return _either(entry, lambda: self._values.at(entry), lambda: default)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        entry, code = self._find(key)
        _either(entry, lambda: None, lambda: self._add(key, code, default))
        return self._values.at(xp.where(entry < 0, self._values.size - 1, entry)[()])

    @passes_none
    def pop(self, key: Any, default: Any = _NO_DEFAULT, /) -> Any:
        self.allow_removals()
        if self._values.has_lists:
            raise self.refusal("lists that are values cannot be removed")
        with current().none_passed_on():
            entry, code = self._find(key)
        if default is _NO_DEFAULT:
            value = self._values.at(self._existing(entry))
        else:
            value = _either(entry, lambda: self._values.at(entry), lambda: default)
        _remove(self, entry, code)
        return value

    def keys(self) -> DictView:
        return DictView(self, lambda entry: self.table.at(entry), type({}.keys()))

    def values(self) -> DictView:
        return DictView(self, self._values.at, type({}.values()))

    def items(self) -> DictView:
        return DictView(self, lambda entry: (self.table.at(entry), self._values.at(entry)), type({}.items()))

    def copy(self) -> NativeDict:
        made = NativeDict(_derived_site(), self._kind, self.default_factory)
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


class NativeSet(Hashed):
    """Python's order depends on its own table, so nothing that would show the order compiles."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return set

    def counted(self) -> Counted:
        raise self.refusal("only Python knows the order of a set", "Loop over `sorted` of it.")

    def in_any_order(self) -> Counted:
        return self.entries(lambda entry: self.table.at(entry))

    def result(self) -> tuple[Any, list[Any]]:
        # Only a set that took its keys one by one gets the same order from adding them again.
        if self.has_removals or current().part(Lessons).recall(_MERGES):
            raise self.refusal("only Python knows the order of this set", "Return `sorted` of it.")
        make, values = self.table.result()
        return partial(_python_set, make), values

    def add(self, key: Any, /) -> None:
        entry, code = self._find(key)
        _either(entry, lambda: None, lambda: self._add(key, code, None))

    def discard(self, key: Any, /) -> None:
        self.allow_removals()
        _remove(self, *self._find(key))

    def remove(self, key: Any, /) -> None:
        self.allow_removals()
        entry, code = self._find(key)
        self._existing(entry)
        _remove(self, entry, code)

    def update(self, keys: Any, /) -> None:
        if isinstance(keys, set | frozenset | dict):
            current().part(Lessons).note(_MERGES, True)
        _add_all(self, _members(keys))

    def copy(self) -> NativeSet:
        return _selection(self, (), False)

    def union(self, keys: Any, /) -> NativeSet:
        (made := self.copy()).update(keys)
        return made

    def difference(self, keys: Any, /) -> NativeSet:
        return _selection(self, _as_set(keys), False)

    def intersection(self, keys: Any, /) -> NativeSet:
        """Of two equal keys CPython keeps that of the smaller set, so their types must agree."""
        other = _as_set(keys)
        if len({repr(x.table.kind.state.slots) for x in (self, other) if x.table.kind}) > 1:
            raise self.refusal("the sets hold numbers of different types")
        return _selection(self, other, True)

    def issubset(self, keys: Any, /) -> Any:
        return self.difference(keys).length() == 0

    def isdisjoint(self, keys: Any, /) -> Any:
        return _selection(self, _as_set(keys), True).length() == 0

    def __or__(self, other: Any) -> Any:
        return self.union(other) if isinstance(other, set | frozenset) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return self.intersection(other) if isinstance(other, set | frozenset) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self.difference(other) if isinstance(other, set | frozenset) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        if not isinstance(other, set | frozenset):
            return NotImplemented
        self.update(other)
        return self

    def _unsupported(self, other: Any) -> Any:
        raise self.refusal("this operator on sets cannot be compiled")

    __xor__ = __ror__ = __rand__ = __rsub__ = __rxor__ = __iand__ = __isub__ = __ixor__ = _unsupported


def _derived_site() -> Hashable:
    if not can_be_native(site := (call_site(), "derived")):
        raise TraceError(
            current().part(Lessons).recall(("refused", site)) or explain("this cannot be compiled")
        )
    return site


def _members(keys: Any) -> Any:
    return keys.in_any_order() if type(keys) is NativeSet else keys


def _as_set(keys: Any) -> NativeSet:
    if type(keys) is NativeSet:
        return keys
    (made := NativeSet((_derived_site(), "other"))).update(keys)
    return made


def _selection(source: NativeSet, other: Any, is_wanted: bool) -> NativeSet:
    """Those keys that the other has, or lacks."""
    current().part(Lessons).note(_MERGES, True)
    _add_those(made := NativeSet(_derived_site()), source.in_any_order(), other, is_wanted)
    return made


def _python_dict(
    kind: Any, factory: Any, make_keys: Any, make_values: Any, split: int, *parts: Any
) -> dict[Any, Any]:
    pairs = dict(zip(make_keys(*parts[:split]), make_values(*parts[split:]), strict=True))
    made: dict[Any, Any] = (
        pairs if kind is dict else kind(*[factory] * (kind is collections.defaultdict), pairs)
    )
    return made


def _python_set(make: Callable[..., list[Any]], *parts: Any) -> set[Any]:
    return set(make(*parts))


@routine
def _either(entry: Any, if_found: Any, if_missing: Any) -> Any:
    return if_found() if entry >= 0 else if_missing()


@routine
def _find(owner: Hashed, key: Any, code: Any) -> Any:
    entry = _END
    if owner.table.columns is not None and owner.buckets.size:
        entry = owner.buckets.at(code & (owner.buckets.size - 1))
        while entry >= 0 and owner.table.at(entry) != key:
            entry = owner.links.at(entry)[0]
    return entry


@routine
def _add(owner: Hashed, key: Any, code: Any, value: Any) -> None:
    owner.table.push(key)
    owner.tables[1].push(value)
    owner.links.push((_END, code))
    if owner.table.size > owner.buckets.size:
        _rebuild(owner)
    else:
        _link(owner, np.int64(owner.table.size - 1), code)


@routine
def _link(owner: Hashed, entry: Any, code: Any) -> None:
    bucket = code & (owner.buckets.size - 1)
    owner.links.put(entry, (owner.buckets.at(bucket), code))
    owner.buckets.put(bucket, entry)


@routine
def _rebuild(owner: Hashed) -> None:
    """Drops the removed entries, and makes at least two buckets for each of the others."""
    if owner.has_removals:
        kept = np.int64(0)
        for entry in range(owner.table.size):
            if owner.links.at(entry)[0] != _REMOVED:
                for table in owner.tables[:3]:
                    table.copy_row(entry, kept)
                kept += 1
        for table in owner.tables[:3]:
            table.resize(kept)
        owner.removed.resize(0)
    count = np.int64(_FEWEST_BUCKETS)
    while count < 2 * owner.table.size:
        count *= 2
    owner.buckets.fill([_END], _bounded(count))
    for entry in range(owner.table.size):
        _link(owner, np.int64(entry), owner.links.at(entry)[1])


def _bounded(count: Any) -> Any:
    return current().builder.let(operand(count).node, "buckets", 0, MAX_ROWS)


@routine
def _compact(owner: Hashed) -> None:
    if owner.removed.size:
        _rebuild(owner)


@routine
def _remove(owner: Hashed, entry: Any, code: Any) -> None:
    if entry >= 0:
        bucket, following = code & (owner.buckets.size - 1), owner.links.at(entry)[0]
        before = owner.buckets.at(bucket)
        if before == entry:
            owner.buckets.put(bucket, following)
        else:
            while owner.links.at(before)[0] != entry:
                before = owner.links.at(before)[0]
            owner.links.put(before, (following, owner.links.at(before)[1]))
        owner.links.put(entry, (_REMOVED, code))
        owner.removed.resize(owner.removed.size + 1)


@routine
def _update(owner: NativeDict, pairs: Any) -> None:
    for key, value in pairs:
        owner[key] = value


@routine
def _count(owner: NativeDict, items: Any, has_counts: bool) -> None:
    for item in items:
        key, count = item if has_counts else (item, 1)
        owner[key] += count


@routine
def _add_all(owner: NativeSet, keys: Any) -> None:
    for key in keys:
        owner.add(key)


@routine
def _add_those(owner: NativeSet, keys: Any, other: Any, is_wanted: bool) -> None:
    for key in keys:
        if (key in other) == is_wanted:
            owner.add(key)
