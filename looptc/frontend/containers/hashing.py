"""The hash table of dicts and sets: entries in the order of insertion, chained from buckets."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, TraceError, explain
from looptc.frontend.containers.comparisons import leave_nan_to_python
from looptc.frontend.containers.lists import NativeList, Tabled, at_least_zero, fail_for_value
from looptc.frontend.containers.ragged import table_for
from looptc.frontend.containers.tables import MAX_ROWS, ItemTable
from looptc.frontend.flow.births import can_be_native, refusal_of
from looptc.frontend.flow.counted import Counted
from looptc.frontend.flow.paths import Leaf, flatten_value
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.tracer.context import current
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


class Hashed(Tabled):
    """An entry has a row in `keys`, `values` and `links`. The size of `removed` counts those gone."""

    def __init__(self, site: Hashable) -> None:
        super().__init__()
        values = table_for((site, "values"), "values", None, NativeList, site)
        others = (ItemTable((site, name), name, None, site) for name in ("links", "buckets", "removed"))
        self.tables = ItemTable(site, UNNAMED, None), values, *others
        self.value_table, self.links, self.buckets, self.removed = self.tables[1:]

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
        return self.find(item)[0] >= 0

    def clear(self) -> None:
        if self.value_table.has_lists:
            raise self.refusal("lists that are values cannot be removed")
        for table in self.tables:
            table.resize(0)

    def entries(self, read: Callable[[Any], Any]) -> Counted:
        if self.has_removals:
            compact(self)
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

    def find(self, key: Any) -> tuple[Any, Any]:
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
            if kind is None or not kind.is_scalar or kind.dtype.kind not in "biuf":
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

    def add_entry(self, key: Any, code: Any, value: Any) -> None:
        if any(type(x) is list for x in flatten_value(key)[2]):
            raise self.refusal("a list cannot be a key")
        _add(self, key, code, value)

    def existing(self, entry: Any) -> Any:
        """The entry, which the call needs to be there."""
        cause = "a key is missing"
        if self.table.kind is None:
            current().builder.fail_to_handler(KeyError)
            raise current().builder.fail(NeedsPython if current().can_restart else KeyError, explain(cause))
        fail_for_value(operand(entry) < 0, KeyError, cause)
        return at_least_zero(entry)


def derived_site() -> Hashable:
    if not can_be_native(site := (call_site(), "derived")):
        raise TraceError(refusal_of(site) or explain("this cannot be compiled"))
    return site


@routine
def if_found(entry: Any, then: Any, otherwise: Any) -> Any:
    return then() if entry >= 0 else otherwise()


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
    owner.value_table.push(value)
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
def compact(owner: Hashed) -> None:
    if owner.removed.size:
        _rebuild(owner)


@routine
def remove_entry(owner: Hashed, entry: Any, code: Any) -> None:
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
