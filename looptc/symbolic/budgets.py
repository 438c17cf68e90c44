"""Bounds on isl's work, which can grow exponentially.

A budget counts isl's elementary operations, so it runs out at the same place on every machine. One operation
on a huge tableau can take a thousand times as long as usual, so a budget also has a deadline.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import islpy as isl

from looptc.errors import LimitError, Location, explain
from looptc.symbolic.deadlines import cancel_deadlines, deadline

P = ParamSpec("P")
T = TypeVar("T")

# isl does one to ten million operations a second. Work that needs more than this is unlikely ever to end.
_LIMIT = 40_000_000
_LIMIT_SECONDS = 8.0
# Most questions take a few thousand.
_QUESTION_BUDGET = 1_000_000
# Once a compilation has spent this long on work that it then gave up, it gives up the rest sooner.
_PATIENCE_SECONDS = 2.5
_IMPATIENT_SHARE = 0.2

_wasted_seconds = 0.0


def within_budget(operations: int, task: Callable[[], T], seconds: float = 1.0) -> T | None:
    """The task's result, or None if it needs more of isl's operations or of this thread's time than that.

    Inside a budget that is no larger, it is that one which runs out.
    """
    global _wasted_seconds
    start, before = time.thread_time(), _wasted_seconds
    share = 1 if _wasted_seconds < _PATIENCE_SECONDS else _IMPATIENT_SHARE
    results = _attempt(task, operations, seconds * share)
    if not results:
        _wasted_seconds = before + time.thread_time() - start
    return results[0] if results else None


def proves(claim: Callable[[], bool]) -> bool:
    """Whether the claim is shown to hold within the budget of one question."""
    return bool(within_budget(_QUESTION_BUDGET, claim))


def within_limit(task: Callable[[], T], what: str, where: Location | None = None) -> T:
    """For work that has no cheaper way to fall back on."""
    results = _attempt(task, _LIMIT, _LIMIT_SECONDS)
    if not results:
        cause = f"isl could not {what} within {_LIMIT:,} operations and {_LIMIT_SECONDS:g} seconds"
        advice = "Use fewer remainders and tests of loop counters, fewer tiled loops, or static shapes."
        raise LimitError(explain(cause, advice, where))
    return results[0]


def _attempt(task: Callable[[], T], operations: int, seconds: float) -> list[T]:
    """The result, if there is one in time."""
    context = isl.DEFAULT_CONTEXT
    outer = context.get_max_operations()
    if 0 < outer <= operations:
        return [task()]
    # The count starts again here, which must not hide that the outer budget has run out.
    raise_if_spent()
    with deadline(seconds):
        context.reset_operations()
        context.set_max_operations(operations)
        # Some of islpy's calls do not raise when the budget has run out. They just give None.
        try:
            result = task()
            return [] if _is_spent() else [result]
        except Exception as error:
            if isinstance(error, isl.Error) or _is_spent():
                return []
            raise
        finally:
            context.reset_operations()
            context.set_max_operations(outer)


def clear_budgets() -> None:
    """Call it after each compilation. Ctrl-C can come at any instruction, and leave a budget half undone."""
    global _wasted_seconds
    _wasted_seconds = 0.0
    cancel_deadlines()
    isl.DEFAULT_CONTEXT.set_max_operations(0)
    isl.DEFAULT_CONTEXT.resume()


def in_full(work: Callable[P, T]) -> Callable[P, T]:
    """For work whose result is remembered: raises if a budget ran out on the way.

    isl passes over some of its own errors, and what it then gives must not outlive the budget.
    """

    @wraps(work)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        result = work(*args, **kwargs)
        raise_if_spent()
        return result

    return checked


def raise_if_spent() -> None:
    """isl counts each allocation as an operation."""
    isl.Space.set_alloc(isl.DEFAULT_CONTEXT, 0, 0)


def _is_spent() -> bool:
    try:
        raise_if_spent()
    except isl.Error:
        return True
    return False
