"""Runs recorded work as if from the line that the user wrote it on."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any, TypeVar

from looptc.errors import Location

T = TypeVar("T")

_RELAY = (lambda work: work()).__code__


def at_line(where: Location | None, work: Callable[[], T]) -> T:
    """Errors, conditions and nodes all find the user's line on the stack, so it gets a frame there."""
    result: T = work() if where is None else _relay(where)(work)
    return result


@lru_cache(maxsize=1024)
def _relay(where: Location) -> Callable[..., Any]:
    code = _RELAY.replace(co_filename=where.file, co_firstlineno=where.line, co_name="<recorded>")
    return FunctionType(code, {})
