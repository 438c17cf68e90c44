"""Library routines that are written in plain Python, and compiled into their callers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

from looptc.frontend.tracer.context import running_trace

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rewriter:
    """How a trace gets the form of a routine whose loops and branches compile."""

    rewritten: Callable[[Any], Callable[..., Any]]


def routine(function: F) -> F:
    """Marks a module's function. Its globals are trusted never to change, so they need no guards.

    Outside a trace it runs as Python, which is how it is tested. Errors name the user's line, not its own.
    """

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        context = running_trace()
        return (context.part(Rewriter).rewritten(function) if context else function)(*args, **kwargs)

    return cast(F, call)
