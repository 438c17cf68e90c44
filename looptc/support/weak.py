"""Holds an object that equals only itself without keeping it alive. Once it is freed, no call can pass it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import Any


class BoundMethod:
    """Like Python's own: made anew at each look-up, and equal to any other with the same two parts."""

    def __init__(self, function: Any, instance: object) -> None:
        self.__func__, self.__self__ = function, instance

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BoundMethod):
            return NotImplemented
        return self.__func__ is other.__func__ and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((id(self.__func__), id(self.__self__)))


METHODS = MethodType, BoundMethod


class Weak:
    """Equals the object for as long as that lives. A bound method lives as long as its two parts do."""

    def __init__(self, value: Any) -> None:
        self.kind = type(value)
        self.reference = _reference(value)

    def when_freed(self, callback: Callable[[Any], None]) -> object:
        """The callback may run on any thread, at any time, but only while the result is kept."""
        return _reference(self.reference(), callback)

    def __eq__(self, other: object) -> bool:
        value = self.reference()
        return value is not None and bool(value == strong(other))

    def __repr__(self) -> str:
        value = self.reference()
        return f"<freed {self.kind.__name__}>" if value is None else repr(value)


def weakened(value: Any) -> Any:
    """The value itself if another could equal it, or if Python allows no weak reference to it."""
    kind: Any = type(value)
    if issubclass(kind, METHODS) or kind.__eq__ is object.__eq__:
        with suppress(TypeError):
            return Weak(value)
    return value


def strong(held: Any) -> Any:
    """Undoes `weakened`, unless the object has been freed."""
    value = held.reference() if type(held) is Weak else None
    return held if value is None else value


def _reference(value: Any, callback: Callable[[Any], None] | None = None) -> weakref.ref[Any]:
    return (weakref.WeakMethod if issubclass(type(value), METHODS) else weakref.ref)(value, callback)
