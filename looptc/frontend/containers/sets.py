"""Sets in native memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from looptc.frontend.containers.hashing import Hashed, derived_site, if_found, remove_entry
from looptc.frontend.flow.counted import Counted
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.routines import routine

_MERGES = "merges sets"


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
        entry, code = self.find(key)
        if_found(entry, lambda: None, lambda: self.add_entry(key, code, None))

    def discard(self, key: Any, /) -> None:
        self.allow_removals()
        remove_entry(self, *self.find(key))

    def remove(self, key: Any, /) -> None:
        self.allow_removals()
        entry, code = self.find(key)
        self.existing(entry)
        remove_entry(self, entry, code)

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


def _members(keys: Any) -> Any:
    return keys.in_any_order() if type(keys) is NativeSet else keys


def _as_set(keys: Any) -> NativeSet:
    if type(keys) is NativeSet:
        return keys
    (made := NativeSet((derived_site(), "other"))).update(keys)
    return made


def _selection(source: NativeSet, other: Any, is_wanted: bool) -> NativeSet:
    """Those keys that the other has, or lacks."""
    current().part(Lessons).note(_MERGES, True)
    _add_those(made := NativeSet(derived_site()), source.in_any_order(), other, is_wanted)
    return made


def _python_set(make: Callable[..., list[Any]], *parts: Any) -> set[Any]:
    return set(make(*parts))


@routine
def _add_all(owner: NativeSet, keys: Any) -> None:
    for key in keys:
        owner.add(key)


@routine
def _add_those(owner: NativeSet, keys: Any, other: Any, is_wanted: bool) -> None:
    for key in keys:
        if (key in other) == is_wanted:
            owner.add(key)
