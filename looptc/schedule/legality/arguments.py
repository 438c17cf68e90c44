"""Checks what a user hands to a primitive, and makes plain data of it, which a script can spell."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from looptc.errors import ScheduleError, explain

T = TypeVar("T")

# Past this, products of factors and extents could overflow the 64 bits that loops count in.
_LARGEST = 2**31


def integer(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ScheduleError(explain(f"{what} must be an int, not {value!r}"))
    if abs(int(value)) > _LARGEST:
        raise ScheduleError(explain(f"{what} must be within {_LARGEST} of 0, not {value}"))
    return int(value)


def positive(value: object, what: str = "a factor") -> int:
    number = integer(value, what)
    if number < 1:
        raise ScheduleError(explain(f"{what} must be at least 1, not {number}"))
    return number


def listed(value: object, what: str) -> list[object]:
    if not isinstance(value, list | tuple):
        raise ScheduleError(explain(f"{what} must be a list or a tuple, not {value!r}"))
    return list(value)


def sizes(value: object) -> list[int]:
    return [positive(size, "a size") for size in listed(value, "the sizes")]


def names(value: object, what: str = "the loops") -> list[str]:
    """At least one name, and none twice."""
    given = listed(value, what)
    found = [name for name in given if isinstance(name, str)]
    if not found or len(set(found)) < len(given):
        advice = "`loops(block)` lists a block's loops."
        raise ScheduleError(explain(f"{what} must be one or more different names, not {value!r}", advice))
    return found


def reworded(value: T, change: Callable[[str], str], kept: Collection[str]) -> T:
    """Changes each word of each text, in lists and dicts too. A text that is among `kept` stays whole."""

    def inside(part: Any) -> Any:
        if isinstance(part, str):
            return part if part in kept else re.sub(r"\w+", lambda word: change(word[0]), part)
        if type(part) is dict:
            return {inside(key): inside(item) for key, item in part.items()}
        return type(part)(map(inside, part)) if type(part) in (list, tuple) else part

    result: T = inside(value)
    return result


def array_name(array: object) -> str:
    name = array if isinstance(array, str) else getattr(array, "name", None)
    if not isinstance(name, str):
        cause = (
            f"the array must be a name, or a named lt.tensor or lt.compute, not this {type(array).__name__}"
        )
        raise ScheduleError(explain(cause, "Printing the schedule shows the arrays' names."))
    return name


def one_of(value: object, choices: tuple[str | None, ...], what: str) -> None:
    if not isinstance(value, str | None) or value not in choices:
        advice = f"Choose from: {', '.join(map(repr, choices))}."
        raise ScheduleError(explain(f"{value!r} is not {what}", advice))
