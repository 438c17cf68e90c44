"""Repeats a measurement for a while."""

from __future__ import annotations

from collections.abc import Iterator
from time import perf_counter


def turns_for(seconds: float, least: int = 1) -> Iterator[int]:
    """Counts until the time is up, and at least so far."""
    deadline, count = perf_counter() + seconds, 0
    while count < least or perf_counter() < deadline:
        yield count
        count += 1
