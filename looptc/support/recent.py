"""Remembers what is worth making only for a key that comes again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """It forgets everything once it has `most` keys. Threads that race may each make a value."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: dict[K, list[V]] = {}

    def at_second_sight(self, key: K, make: Callable[..., V], *arguments: object) -> V | None:
        """None when the key is new, and from then on what `make(*arguments)` gave."""
        made = self._values.get(key)
        if made is None:
            if len(self._values) >= self._most:
                self._values.clear()
            self._values[key] = []
            return None
        if not made:
            made.append(make(*arguments))
        return made[0]
