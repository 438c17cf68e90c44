"""A value that is None on some paths: the value, and a flag.

Only rewritten code that tests, returns or assigns it is given the pair. All else gets the value, checked.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from looptc.errors import NeedsPython, TraceError, explain
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.scalars import SymbolicBool, number_node
from looptc.graph import nodes
from looptc.graph.nodes import Node

F = TypeVar("F", bound=Callable[..., Any])

_FLAG = "{} is None"


@dataclass(frozen=True, eq=False)
class Maybe:
    """The value is None too while no path that gives one has been traced."""

    value: Any
    is_none: SymbolicBool


def present(value: Any) -> Any:
    if type(value) is not Maybe:
        return value
    context, flag = current(), number_node(value.is_none)
    known = _known(flag)
    error = NeedsPython if context.can_restart else TypeError
    message = explain("a value is None where compiled code needs a number or an array")
    if known:
        return None
    if value.value is None:
        raise context.builder.fail(error, message)
    if known is None:
        context.builder.fail_if(flag, error, message)
    return value.value


def is_none(value: Any) -> Any:
    return value.is_none if type(value) is Maybe else value is None


def _known(flag: Node) -> bool | None:
    """What the branches around this place have found it to be."""
    pending = list(current().builder.scope.forks)
    while pending:
        test, outcome = pending.pop()
        if test is flag:
            return outcome
        if test is not None and test.operation == nodes.Elementwise("logical_not"):
            pending.append((test.inputs[0], not outcome))
        elif test is not None and test.operation == nodes.Elementwise("bitwise_and") and outcome:
            pending += [(part, True) for part in test.inputs]
    return None


def make_optional(name: str) -> None:
    """Traces again, with a flag beside each value of this name."""
    lessons = current().part(Lessons)
    if not (lessons.is_plain or lessons.recall("has plain closures") or lessons.recall(("optional", name))):
        lessons.note("has optionals", True)
        raise lessons.learn(("optional", name), True)


def note_plain_closure() -> None:
    """Code that is not rewritten may read the cells of the locals, and must not find a pair there."""
    lessons = current().part(Lessons)
    lessons.note("has plain closures", True)
    if lessons.recall("has optionals"):
        raise TraceError(explain("an inner class or generator may see a value that is None on some paths"))


def with_flags(values: Mapping[str, Any]) -> dict[str, Any]:
    """A path lacks a name that is None there."""
    lessons, split = current().part(Lessons), {}
    for name, value in values.items():
        if type(value) is Maybe:
            make_optional(name)
        if lessons.recall(("optional", name)):
            split[_FLAG.format(name)] = is_none(value)
            value = value.value if type(value) is Maybe else value
            if value is None:
                continue
        split[name] = value
    return split


def without_flags(values: dict[str, Any]) -> dict[str, Any]:
    for key in [key for key in values if key.endswith(_FLAG.format(""))]:
        name, flag = key.removesuffix(_FLAG.format("")), values.pop(key)
        if flag is not False:
            values[name] = None if flag is True else Maybe(values.get(name), flag)
    return values


def passes_none(function: F) -> F:
    """Marks one that returns what a routine gives it, and keeps the context's `takes_none` for that."""
    function.passes_none = True  # type: ignore[attr-defined]
    return function
