"""Everything that rewritten code calls."""

from __future__ import annotations

import bisect
import heapq
import operator
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from enum import Enum
from functools import partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
)
from typing import Any, NoReturn, TypeVar

import numpy as np

from looptc.errors import Explained, NeedsPython, TraceError, explain
from looptc.frontend.flow.branches import branch
from looptc.frontend.python.builtin_functions import REPLACEMENTS, item_of
from looptc.frontend.python.capture import Capture, is_copy
from looptc.frontend.python.changes import CONTAINERS, Changed, Ownership, refuse_effect
from looptc.frontend.python.conditions import decided, is_decidable
from looptc.frontend.python.expressions import (
    Lazy,
    all_hold,
    and_values,
    any_holds,
    choose,
    compare,
    negated,
    or_values,
)
from looptc.frontend.python.frames import PATH_RULES, UNBOUND, Flow, Frame, bound
from looptc.frontend.python.math_functions import MATH_REPLACEMENTS
from looptc.frontend.python.objects import Dict
from looptc.frontend.python.purity import is_self_contained
from looptc.frontend.python.sequences import COUNTING
from looptc.frontend.python.unrolling import unrolled
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, has_traced, is_weak, map_nested
from looptc.frontend.tracer.positions import data_integer
from looptc.frontend.tracer.scalars import SymbolicNumber, concrete_number, is_run_time, python_number
from looptc.frontend.tracer.stand_ins import NumpyFunction, StandIn, real_object
from looptc.frontend.tracer.traced import Traced
from looptc.graph.nodes import UNNAMED
from looptc.graph.recorder import DeadEnd
from looptc.support.walk import nested_values

__all__ = [
    "UNBOUND",
    "DeadEnd",
    "Flow",
    "Frame",
    "all_hold",
    "and_values",
    "any_holds",
    "assert_that",
    "assignable",
    "augmented",
    "born",
    "bound",
    "callee",
    "catching",
    "choose",
    "compare",
    "counting",
    "defining_class",
    "failure",
    "indexable",
    "manager",
    "named",
    "negated",
    "or_values",
    "rebinding",
    "refuse_syntax",
    "subject",
    "unrolled",
    "writable",
]

T = TypeVar("T")

_REPLACEMENTS = REPLACEMENTS | MATH_REPLACEMENTS
_READING_METHODS = {
    *(
        "copy",
        "count",
        "get",
        "index",
        "items",
        "keys",
        "values",
        "fromkeys",
        "most_common",
        "elements",
        "total",
    ),
    *("union", "intersection", "difference", "issubset", "issuperset", "isdisjoint"),
}
# These change their first argument.
_CHANGING = (
    *(next, setattr, delattr, operator.setitem, operator.delitem, operator.iadd, operator.iconcat),
    *(bisect.insort_left, bisect.insort_right),
    *(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop),
)


def callee(function: Any) -> Any:
    kind = type(function)
    if kind in (BuiltinFunctionType, type) and function in _REPLACEMENTS:
        return partial(_replaced, function)
    if function is np.ndarray:
        return NumpyFunction(function, current().part(Capture).wrap)
    if kind is partial and len(function.args) == 2 and function.args[0] is np.ndarray.item:
        return partial(item_of, function.args[1])
    if kind is MethodType and type(function.__func__) is FunctionType:
        # That of a real object: a named tuple, a `Counter`, or one whose class the trace has defined.
        owner = function.__self__
        is_changeable = isinstance(owner, CONTAINERS) or is_copy(function.__func__)
        if (
            is_changeable
            and not isinstance(owner, tuple | Enum)
            and function.__name__ not in _READING_METHODS
        ):
            assignable(owner)
        return (
            MethodType(current().part(Capture).wrap(function.__func__), function.__self__)
            if _is_foreign(function)
            else function
        )
    if kind is type and issubclass(function, BaseException) and not is_self_contained(function):
        refuse_effect(f"a call of `{function.__name__}`")
    if kind is type and (issubclass(function, CONTAINERS) or hasattr(function, "__next__")):
        return lambda *args, **kwargs: born(function(*args, **kwargs))
    if kind is MethodDescriptorType and issubclass(function.__objclass__, CONTAINERS):
        return lambda target, *args, **kwargs: callee(getattr(target, function.__name__))(*args, **kwargs)
    if kind is BuiltinFunctionType and function in _CHANGING:
        return lambda target, *args, **kwargs: function(assignable(target), *args, **kwargs)
    if kind in (BuiltinFunctionType, MethodWrapperType) and function.__name__ not in _READING_METHODS:
        owner = function.__self__
        if isinstance(owner, CONTAINERS) or hasattr(type(owner), "__next__"):
            assignable(owner)
    return function


def _is_foreign(method: MethodType) -> bool:
    return isinstance(method.__self__, tuple | Enum) and not method.__name__.startswith("_")


def _replaced(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if all(isinstance(x, SymbolicNumber) and is_decidable(x) for x in args if isinstance(x, Traced)):
        args = tuple(map(concrete_number, args))
    is_lazy = any(hasattr(type(argument), "__next__") for argument in args)
    return (_REPLACEMENTS[function] if is_lazy or has_traced(args) else function)(*args, **kwargs)


def counting(function: Any) -> Any:
    """The callee of `range` or one of its relatives in the head of a `for`."""
    real = real_object(function)
    return COUNTING[real] if type(real) is type and real in COUNTING else callee(function)


def born(value: T) -> T:
    return current().part(Ownership).born(value)


def assignable(target: Any) -> Any:
    """What is about to be changed. A stand-in has rules of its own."""
    if not issubclass(type(target), Traced | StandIn):
        current().part(Ownership).require_own(vars(target) if type(target) is FunctionType else target)
    return target


def writable(target: Any) -> Any:
    """What an item is assigned in."""
    return target if issubclass(type(target), Traced | StandIn) else Changed(target)


def augmented(value: Any) -> Any:
    """What `name += ...` starts from."""
    return assignable(value) if issubclass(type(value), (*CONTAINERS, np.ndarray)) else value


def rebinding(name: str, is_foreign: bool) -> None:
    """Before an assignment to a `global` or a `nonlocal`."""
    if is_foreign:
        refuse_effect(f"an assignment to `{name}`, which outlives the call,")
    if current().builder.scope.is_conditional:
        cause = (
            f"an assignment to the `nonlocal` name `{name}` in a compiled loop or branch cannot be compiled"
        )
        raise TraceError(explain(cause, "Return the value instead."))


def refuse_syntax(syntax: str) -> None:
    refuse_effect(syntax)


def defining_class() -> None:
    """Its methods would run as they are written, with their changes unchecked."""
    if current().has_fallback:
        refuse_effect("an inner class whose methods make changes")


def catching() -> None:
    current().catches = True


def manager(value: Any) -> Any:
    current().catches |= not isinstance(value, nullcontext)
    return value


def subject(value: Any) -> Any:
    """`match` compares by identity too."""
    return map_nested(lambda x: dict(x) if type(x) is Dict else concrete_number(x), value)


def indexable(value: Any) -> Any:
    return _Table(value) if type(value) in (tuple, list) else value


class _Table:
    """A tuple or a list. If it holds numbers, a counter or data can index it."""

    def __init__(self, items: tuple[Any, ...] | list[Any]) -> None:
        self._items = items

    def __getitem__(self, key: Any) -> Any:
        if not (is_run_time(key) or data_integer(key) is not None):
            return self._items[key]
        kinds = {x.__class__ if is_weak(x) or type(x) is bool else None for x in nested_values(self._items)}
        return _Row(as_array(self._items))[key] if kinds and None not in kinds else self._items[key]


class _Row:
    """Numbers that a counter or data has picked from nested lists. It is no list, so it can only be read."""

    def __init__(self, array: Tracer) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> Any:
        found = self._array[key]
        return _Row(found) if found.ndim else python_number(found.node)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> NoReturn:
        raise TraceError(explain("a list that a counter or data has picked can only be indexed or unpacked"))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        self.__eq__(None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self.__eq__(None)


def named(value: Any, name: str) -> Any:
    """An array's loops are named after the first local that holds it."""
    if isinstance(value, Tracer) and value.storage.name == UNNAMED:
        value.storage.name = name
    return value


def failure(make: Lazy, has_cause: bool = False) -> BaseException:
    """What `raise make()` raises while tracing."""
    context = current()
    is_certain = not context.builder.scope.is_conditional
    unshown: list[object] = []
    before, context.unshown = context.unshown, None if is_certain else unshown
    try:
        error = make()
    finally:
        context.unshown = before
    instance = error() if isinstance(error, type) else error
    if not isinstance(instance, BaseException if is_certain else Exception):
        refuse_effect(f"raising a {instance.__class__.__name__}")
    if is_certain:
        instance.args = map_nested(lambda x: x.shown() if isinstance(x, Traced) else x, instance.args)
        return instance
    kind: Any = type(instance)
    is_simple = [*map(type, instance.args)] in ([], [str], [Explained]) and not vars(instance)
    is_plain = not isinstance(kind.__init__, FunctionType) and is_simple
    if context.can_restart and (unshown or has_cause or not is_plain):
        return context.builder.fail(
            NeedsPython, explain(f"a {kind.__name__} is raised, which Python must make")
        )
    if not is_plain:
        raise TraceError(explain("an error that is raised as the function runs takes one fixed message"))
    return context.builder.fail(kind, instance.args[0] if instance.args else "")


def assert_that(test: Any, message: Lazy | None = None) -> None:
    def fail() -> dict[str, Any]:
        raise failure(lambda: AssertionError(*[message()] if message else []))

    if __debug__:
        branch(decided(test), dict, fail, PATH_RULES)
