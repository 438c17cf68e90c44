"""Everything that rewritten code calls."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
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
from typing import Any

import numpy as np

from looptc.errors import Explained, NeedsPython, TraceError, explain
from looptc.frontend.containers.heaps import ON_LISTS, SEARCHES
from looptc.frontend.containers.lists import NativeList, Tabled
from looptc.frontend.flow.births import Births, note_plain_code
from looptc.frontend.flow.branches import branch
from looptc.frontend.flow.optional import is_none, note_plain_closure
from looptc.frontend.python import callbacks
from looptc.frontend.python.builtin_functions import REPLACEMENTS, item_of
from looptc.frontend.python.capture import Capture, is_copy
from looptc.frontend.python.changes import (
    CONTAINERS,
    Changed,
    Ownership,
    is_data,
    refuse_effect,
    require_known_key,
)
from looptc.frontend.python.collecting import (
    MAKERS,
    born,
    collect,
    collector,
    display,
    list_of_array,
    needs_loop,
    numbered,
    reduction,
    repeated,
    sort_in_place,
)
from looptc.frontend.python.conditions import decided, is_decidable
from looptc.frontend.python.expressions import (
    Lazy,
    all_hold,
    and_values,
    any_holds,
    choose,
    choose_or_none,
    compare,
    negated,
    or_values,
    ordered,
)
from looptc.frontend.python.frames import PATH_RULES, UNBOUND, Flow, Frame, bound, bound_or_none, taking_none
from looptc.frontend.python.iterators import ITERATING, iterating
from looptc.frontend.python.math_functions import MATH_REPLACEMENTS
from looptc.frontend.python.objects import Dict, store_attribute
from looptc.frontend.python.purity import is_self_contained
from looptc.frontend.python.recursion import (
    arguments_of,
    call_stack,
    enter,
    is_before,
    range_bounds,
    recursive,
    sequence_bounds,
)
from looptc.frontend.python.sequences import COUNTING, as_plain, counting_call
from looptc.frontend.python.subscripts import indexable
from looptc.frontend.python.unrolling import unrolled
from looptc.frontend.python.yielding import generator
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import has_traced, map_nested
from looptc.frontend.tracer.scalars import SymbolicNumber, concrete_number
from looptc.frontend.tracer.stand_ins import NumpyFunction, StandIn, real_object
from looptc.frontend.tracer.traced import Traced
from looptc.graph.nodes import UNNAMED
from looptc.graph.recorder import DeadEnd

__all__ = [
    "UNBOUND",
    "DeadEnd",
    "Flow",
    "Frame",
    "all_hold",
    "and_values",
    "any_holds",
    "arguments_of",
    "assert_that",
    "assignable",
    "augmented",
    "born",
    "bound",
    "bound_or_none",
    "builtins",
    "call_stack",
    "callee",
    "catching",
    "choose",
    "choose_or_none",
    "collect",
    "collector",
    "compare",
    "consuming",
    "counting",
    "defining_class",
    "display",
    "enter",
    "failure",
    "generator",
    "indexable",
    "is_before",
    "is_none",
    "manager",
    "named",
    "negated",
    "note_plain_closure",
    "note_plain_code",
    "numbered",
    "or_values",
    "ordered",
    "range_bounds",
    "rebinding",
    "recursive",
    "refuse_syntax",
    "repeated",
    "report",
    "sequence_bounds",
    "snapshot",
    "subject",
    "taking_none",
    "unrolled",
    "writable",
]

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
_CHANGING = (next, setattr, delattr, operator.setitem, operator.delitem, operator.iadd, operator.iconcat)


def callee(function: Any) -> Any:
    real = real_object(function)
    if type(real) in (BuiltinFunctionType, type) and real in ITERATING:
        return iterating(real, _plain_callee(function))
    return _plain_callee(function)


def _plain_callee(function: Any) -> Any:
    kind = type(function)
    if kind in (BuiltinFunctionType, type) and function in _REPLACEMENTS:
        return partial(_replaced, function)
    if function is object.__setattr__:
        return store_attribute
    if real_object(function) is np.nditer:
        refuse_effect("`np.nditer`")
    if function is np.ndarray:
        return NumpyFunction(function, current().part(Capture).wrap)
    if kind in (BuiltinFunctionType, type) and function in MAKERS:
        return MAKERS[function]
    if kind is BuiltinFunctionType and function in SEARCHES:
        return lambda *args, **kwargs: (SEARCHES[function] if is_data(args) else function)(*args, **kwargs)
    if kind is BuiltinFunctionType and function in ON_LISTS:
        return partial(_on_list, function)
    if kind is partial and len(function.args) == 2 and function.args[0] is np.ndarray.tolist:
        return partial(list_of_array, function.args[1], item_of) if is_data(function.args[1]) else function
    if kind is partial and len(function.args) == 2 and function.args[0] is np.ndarray.item:
        return partial(item_of, function.args[1])
    if kind is MethodType and isinstance(function.__self__, Traced):
        return function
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
    if kind in (BuiltinFunctionType, MethodWrapperType):
        owner, is_reading = function.__self__, function.__name__ in _READING_METHODS
        if not is_reading and (isinstance(owner, CONTAINERS) or hasattr(type(owner), "__next__")):
            assignable(owner)
        if isinstance(owner, CONTAINERS):
            return partial(_container_method, function)
    return function


def _container_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner, name = method.__self__, method.__name__
    if name in ("extend", "update") and args and needs_loop(args[0]):
        current().part(Births).make_native([owner])
    elif name == "sort":
        return sort_in_place(owner, **kwargs)
    elif name not in ("append", "appendleft", "extend"):
        require_known_key(owner, args[:1])
    result = method(*map(as_plain, args), **kwargs)
    return born(result) if name in ("copy", "fromkeys") else result


def _on_list(function: Any, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(target) is NativeList:
        return ON_LISTS[function](target, *args, **kwargs)
    require_known_key(assignable(target), [target, args])
    return function(target, *args, **kwargs)


def consuming(function: Any) -> Any:
    """The callee of a call whose first argument has been made as the head of a `for` is."""
    kind = type(function)
    if kind in (BuiltinFunctionType, type) and (function in MAKERS or function in REPLACEMENTS):
        return callee(function)
    is_native = kind is MethodType and isinstance(function.__self__, Collection)
    if is_native or (kind is BuiltinFunctionType and isinstance(function.__self__, CONTAINERS)):
        return callee(function)
    return lambda first, /, *args, **kwargs: callee(function)(as_plain(first), *args, **kwargs)


report, snapshot = partial(callbacks.report, callee), callbacks.snapshot


def _is_foreign(method: MethodType) -> bool:
    return isinstance(method.__self__, tuple | Enum) and not method.__name__.startswith("_")


def _replaced(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if loop := reduction(function, args, kwargs):
        return loop()
    args = tuple(map(as_plain, args))
    if all(isinstance(x, SymbolicNumber) and is_decidable(x) for x in args if isinstance(x, Traced)):
        args = tuple(map(concrete_number, args))
    is_lazy = any(hasattr(type(argument), "__next__") for argument in args)
    return (_REPLACEMENTS[function] if is_lazy or has_traced(args) else function)(*args, **kwargs)


def counting(function: Any) -> Any:
    """The callee of `range` or one of its relatives in the head of a `for`."""
    real = real_object(function)
    if type(real) is type and real in COUNTING:
        return partial(counting_call, real)
    if function is numbered or (type(real) is type and real in ITERATING):
        return callee(function)
    return lambda *args, **kwargs: callee(function)(*map(as_plain, args), **kwargs)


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


def named(value: Any, name: str) -> Any:
    """An array's loops are named after the first local that holds it."""
    if isinstance(value, Tracer) and value.storage.name == UNNAMED:
        value.storage.name = name
    elif isinstance(value, Tabled):
        value.name(name)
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
    if isinstance(instance, StopIteration) and context.can_restart and not is_certain:
        # On its way out of a generator it would become a RuntimeError.
        return context.builder.fail(NeedsPython, explain("a StopIteration is raised"))
    if isinstance(instance, Exception):
        context.builder.fail_to_handler(type(instance))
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
