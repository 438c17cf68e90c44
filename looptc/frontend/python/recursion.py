"""Chooses between the two forms of a function that calls itself, and serves the one that is a loop.

A recursion that Python can follow while tracing, such as one over a tree of weights, is unrolled.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from looptc.errors import EffectError, TraceError, explain
from looptc.frontend.containers.lists import NativeList, take_last
from looptc.frontend.containers.tables import ItemTable
from looptc.frontend.flow.births import refusal_of
from looptc.frontend.python.capture import Capture
from looptc.frontend.python.unrolling import LoopForms
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import fail_if
from looptc.frontend.tracer.lessons import Lessons, Retrace, call_site
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.stand_ins import real_object

# A recursion that makes more calls than this while tracing is tried as a loop.
_MOST_CALLS = 64
# Under a higher limit on recursion, the stacks grow as they are needed.
_DEEPEST_AT_ONCE = 1 << 14


@dataclass
class _Activation:
    """The outermost call of a function."""

    looped: FunctionType
    site: Hashable
    forks: int
    calls: int = 0


class _Activations(list[_Activation]):
    pass


def recursive(unrolled: Callable[..., Any], looped: FunctionType, *args: Any) -> Any:
    context = current()
    lessons, active, forks = (
        context.part(Lessons),
        context.part(_Activations),
        len(context.builder.scope.forks),
    )
    outer = next((x for x in active if x.looped.__code__ is looped.__code__), None)
    if outer is not None:
        outer.calls += 1
        is_open = forks > outer.forks or outer.calls > _MOST_CALLS
        if is_open and not lessons.is_plain and lessons.recall(outer.site) is None:
            raise lessons.learn(outer.site, True)
        return unrolled(*args)
    active.append(own := _Activation(looped, ("is a loop", call_site()), forks))
    try:
        return (looped if lessons.recall(own.site) else unrolled)(*args)
    except TraceError as error:
        is_settled = not (isinstance(error, Retrace | EffectError) or context.part(LoopForms).has_changed)
        if lessons.recall(own.site) and is_settled:
            raise lessons.learn(own.site, False) from None
        raise
    finally:
        active.pop()


class _Stack(NativeList):
    def pop(self, index: Any = -1, /) -> Any:
        """Each follows a push."""
        return take_last(self.table)


def call_stack() -> NativeList:
    site = call_site()
    if reason := refusal_of(site):
        raise TraceError(reason)
    table, limit = ItemTable(site, "stack", None), sys.getrecursionlimit()
    table.most_rows = limit if limit <= _DEEPEST_AT_ONCE else None
    return _Stack(table)


def arguments_of(names: Sequence[str], function: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """What a call gives to the named parameters. The others get what they had."""
    inner = function.__func__ if type(function) is MethodType else function
    looped = current().part(_Activations)[-1].looped
    cells = (
        {id(cell) for cell in getattr(inner, "__closure__", None) or ()}
        if type(inner) is FunctionType
        else set()
    )
    if (
        type(inner) is not FunctionType
        or not any(x is looped.__code__ for x in inner.__code__.co_consts)
        or not cells.issuperset(map(id, looped.__closure__ or ()))
    ):
        raise TraceError(explain("the function's name means another function"))
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    values = tuple(bound.arguments.get(name, getattr(function, "__self__", None)) for name in names)
    if any(isinstance(value, np.ndarray) and getattr(value, "view_ops", None) for value in values):
        raise TraceError(explain("a recursive call is given a view, which would be copied"))
    return values


def enter(calls: NativeList, number: int) -> None:
    """Notes where to go on after a call."""
    reads, limit = current().part(Capture).reads, sys.getrecursionlimit()
    reads.require(reads.known(sys.getrecursionlimit, "sys.getrecursionlimit()"), f"{{0}}() == {limit}")
    fail_if(calls.length() >= limit - 1, RecursionError, "maximum recursion depth exceeded")
    calls.append(number)


@routine
def _bounds(start: Any, stop: Any = None, step: Any = 1) -> tuple[Any, Any, Any]:
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    return (0, int(start), 1) if stop is None else (int(start), int(stop), int(step))


def range_bounds(function: Any, *bounds: Any) -> tuple[Any, Any, Any]:
    if real_object(function) is not range or not all(isinstance(x, int | np.integer) for x in bounds):
        raise TraceError(explain("a loop around a recursive call runs over a `range` or a sequence"))
    return _bounds(*bounds)


def sequence_bounds(items: Any) -> tuple[Any, Any, Any]:
    if isinstance(items, NativeList) or not isinstance(items, tuple | list | np.ndarray):
        raise TraceError(explain("a loop around a recursive call runs over a `range` or a sequence"))
    return 0, items.shape[0] if isinstance(items, np.ndarray) else len(items), 1


@routine
def is_before(position: Any, stop: Any, step: Any) -> Any:
    return position < stop if step > 0 else position > stop
