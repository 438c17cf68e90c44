"""Holds an object that equals only itself without keeping it alive. Once it is freed, no call can pass it."""

from __future__ import annotations

import weakref
from contextlib import suppress
from functools import partial
from types import MethodType
from typing import Any

import numpy as np


class BoundMethod(partial[Any]):
    """Like Python's own: made anew at each look-up, and equal to any other with the same two parts.

    It is a `partial` of the instance, so that it is made and called in C.
    """

    @property
    def __func__(self) -> Any:
        return self.func

    @property
    def __self__(self) -> object:
        return self.args[0]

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
        self.reference: weakref.ref[Any] = (
            weakref.WeakMethod if issubclass(self.kind, METHODS) else weakref.ref
        )(value)

    def __eq__(self, other: object) -> bool:
        value = self.reference()
        return value is not None and bool(value == strong(other))

    def __repr__(self) -> str:
        value = self.reference()
        return f"<freed {self.kind.__name__}>" if value is None else repr(value)


def weakened(value: Any) -> Any:
    """The value itself if it is an array, if it is hashable and another could equal it, or if it must be."""
    kind: Any = type(value)
    if (
        issubclass(kind, METHODS)
        or kind.__eq__ is object.__eq__
        or (kind.__hash__ is None and kind is not np.ndarray)
    ):
        with suppress(TypeError):
            return Weak(value)
    return value


def strong(held: Any) -> Any:
    """Undoes `weakened`, unless the object has been freed."""
    value = held.reference() if type(held) is Weak else None
    return held if value is None else value
