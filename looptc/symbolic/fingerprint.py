"""A digest of what a structure of the compiler's holds, which is the same in every process."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from looptc.symbolic.index import Index

Rules = Mapping[type, Callable[[Any], object]]


class Addresses(np.ndarray[Any, Any]):
    """Pointers into this process, which the code reads as it runs. Their values are no part of a digest."""

    # What keeps them valid.
    owner: object


class Fingerprint:
    """Follows every field of every dataclass, so a new field or kind of node is never left out.

    An object that compares by identity is known by the order in which it was met, so sharing counts too.
    `rules` give what to describe in the place of a class's objects, and `arrays` and `classes` list
    those met.
    """

    def __init__(self, root: object, rules: Rules | None = None) -> None:
        self._rules = rules or {}
        self._numbers: dict[int, int] = {}
        self._met: list[object] = []
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.classes: dict[type, int] = {}
        self._hash = hashlib.sha256(self._text(root).encode(errors="backslashreplace"))
        # The list grows as it is read, so a graph's depth is no limit.
        for item in self._met:
            if isinstance(item, np.ndarray):
                self.arrays.append(item)
                self._hash.update(f"\n{item.dtype.str}{item.shape}".encode())
                if not isinstance(item, Addresses):
                    self._hash.update(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
            else:
                self._hash.update(f"\n{self._fields(item)}".encode(errors="backslashreplace"))
        self.digest = self._hash.hexdigest()

    def _text(self, value: Any) -> str:
        kind: type = type(value)
        if kind in self._rules:
            return f"{kind.__name__}:{self._text(self._rules[kind](value))}"
        if value is None or kind in (str, int, bool, float, bytes):
            return repr(value)
        if isinstance(value, tuple | list):
            return f"({','.join(map(self._text, value))})"
        if isinstance(value, np.ndarray) or _has_identity(kind):
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self._met)
                self._met.append(value)
            return f"#{self._numbers[id(value)]}"
        match value:
            case np.dtype():
                return f"dtype {value.str}"
            case np.generic():
                return f"{value.dtype.str} {value.tobytes().hex()}"
            case int():
                return int.__repr__(value)
            case str():
                return str.__repr__(value)
            case Index():
                return f"[{value}]"
            case dict():
                return self._text(list(value.items()))
            case set() | frozenset():
                return self._text(sorted(value))
            case type():
                return f"class {self.classes.setdefault(value, len(self.classes))}"
            case _ if dataclasses.is_dataclass(kind):
                return self._fields(value)
        raise AssertionError(f"internal error in looptc: a {kind.__name__} has no fingerprint")

    def _fields(self, value: object) -> str:
        kind: type = type(value)
        parts = (self._text(getattr(value, name)) for name in _field_names(kind))
        return f"{kind.__name__}({','.join(parts)})"


@cache
def _has_identity(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) and vars(kind).get("__eq__") is None


@cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]
