"""Everything that rewritten code calls, and the entry to a kernel."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, GeneratorType
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.flow.branches import branch
from looptc.frontend.python.builtin_functions import REPLACEMENTS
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
from looptc.frontend.python.functions import rewritten
from looptc.frontend.python.sequences import COUNTING
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, has_traced, is_weak
from looptc.frontend.tracer.positions import data_integer
from looptc.frontend.tracer.scalars import is_run_time, python_number
from looptc.frontend.tracer.stand_ins import real_object
from looptc.frontend.tracer.traced import Traced
from looptc.graph.nodes import UNNAMED
from looptc.support.walk import nested_values

__all__ = [
    "UNBOUND",
    "Flow",
    "Frame",
    "all_hold",
    "and_values",
    "any_holds",
    "assert_that",
    "bound",
    "callee",
    "choose",
    "compare",
    "counting",
    "failure",
    "indexable",
    "named",
    "negated",
    "or_values",
    "writable",
]

_CONTAINERS = (list, dict, set, deque, bytearray)
_READING_METHODS = {"copy", "count", "get", "index", "items", "keys", "values"}


def callee(function: Any) -> Any:
    if type(function) in (BuiltinFunctionType, type) and function in REPLACEMENTS:
        return partial(_replaced, function)
    if type(function) is not BuiltinFunctionType:
        return rewritten(function, sys.modules[__name__])
    if function is print or function is next:
        _refuse_effect(f"`{function.__name__}`")
    if isinstance(function.__self__, _CONTAINERS) and function.__name__ not in _READING_METHODS:
        _refuse_effect(f"a change to a {type(function.__self__).__name__}")
    return function


def _replaced(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    is_lazy = any(type(argument) is GeneratorType for argument in args)
    return (REPLACEMENTS[function] if is_lazy or has_traced(args) else function)(*args, **kwargs)


def counting(function: Any) -> Any:
    """The callee of `range` or one of its relatives in the head of a `for`."""
    real = real_object(function)
    return COUNTING[real] if type(real) is type and real in COUNTING else callee(function)


def writable(target: Any, is_name: bool = False) -> Any:
    """What an assignment changes in place. Through a name, only a container is changed so."""
    if not isinstance(target, Traced) and (not is_name or isinstance(target, (*_CONTAINERS, np.ndarray))):
        _refuse_effect(f"a change to a {target.__class__.__name__}")
    return target


def _refuse_effect(effect: str) -> None:
    if current().builder.scope.is_conditional:
        cause = (
            f"{effect} in a compiled loop or branch would happen while tracing, and not as the function runs"
        )
        raise TraceError(explain(cause, "Keep what changes in local names and in NumPy arrays."))


def indexable(value: Any) -> Any:
    return _Table(value) if type(value) in (tuple, list) else value


class _Table:
    """A tuple or a list. If it holds numbers, a counter or data can index it."""

    def __init__(self, items: tuple[Any, ...] | list[Any]) -> None:
        self._items = items

    def __getitem__(self, key: Any) -> Any:
        is_open = is_run_time(key) or data_integer(key) is not None
        if not is_open or not all(is_weak(x) or type(x) is bool for x in nested_values(self._items)):
            return self._items[key]
        found = as_array(self._items)[key]
        return found if found.ndim else python_number(as_array(found).node)


def named(value: Any, name: str) -> Any:
    """An array's loops are named after the first local that holds it."""
    if isinstance(value, Tracer) and value.storage.name == UNNAMED:
        value.storage.name = name
    return value


def failure(error: Any) -> BaseException:
    """What `raise error` raises while tracing."""
    instance = error() if isinstance(error, type) else error
    if not isinstance(instance, Exception):
        raise TraceError(explain(f"only an Exception can be raised, not {instance!r}"))
    builder = current().builder
    if not builder.scope.is_conditional:
        return instance
    if len(instance.args) > 1 or has_traced(instance.args):
        raise TraceError(explain("an error that is raised as the function runs takes one fixed message"))
    return builder.fail(type(instance), str(instance.args[0]) if instance.args else "")


def assert_that(test: Any, message: Lazy = lambda: explain("an assertion failed")) -> None:
    def fail() -> dict[str, Any]:
        raise failure(AssertionError(message()))

    if __debug__:
        branch(test, dict, fail, PATH_RULES)


def as_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` is the capture's copy of a function under `lt.kernel`."""
    body = rewritten(function, sys.modules[__name__], is_required=True)

    def run(*args: Any, **kwargs: Any) -> Any:
        context = current()
        before, context.in_kernel = context.in_kernel, True
        try:
            return body(*args, **kwargs)
        finally:
            context.in_kernel = before

    return run
