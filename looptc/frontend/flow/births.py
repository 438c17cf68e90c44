"""Where each of Python's containers was made while tracing, and which of those places need native memory.

A container starts as Python's own, which only code that runs while tracing can change. When a compiled
loop or branch must change it, its *site* is marked, and the function is traced again with a collection.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import Any, TypeVar

from looptc.errors import TraceError, explain
from looptc.frontend.flow.containers import Copies
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons, Retrace, call_site
from looptc.graph.recorder import Scope

T = TypeVar("T")

NATIVE_TYPES = (list, dict, set, deque)
# Loops that have this many trips together are unrolled instead, so that the items stay separate values.
FEW_TRIPS = 16
_HAS_PLAIN_CODE = "has plain code"


class Home(IntEnum):
    """Where a site's containers live. A `FIXED` one never changes its length."""

    PYTHON = 0
    FIXED = 1
    GROWING = 2


@dataclass(frozen=True)
class Birth:
    """It has no `scope` if it is a copy of an item, which must not be changed."""

    container: Any
    site: Hashable
    scope: Scope | None


def refusal_of(site: Hashable) -> str | None:
    """Why the site's containers are not native, if that has been tried."""
    message: str | None = current().part(Lessons).recall(("refused", site))
    return message


def home_of(site: Hashable) -> Home:
    return Home.PYTHON if refusal_of(site) else Home(current().part(Lessons).recall(("home", site), 0))


def can_be_native(site: Hashable) -> bool:
    return not (current().part(Lessons).is_plain or refusal_of(site))


def refuse_site(site: Hashable, message: str) -> TraceError:
    """Tries Python's own container once. If that fails too, the message says why."""
    if refusal_of(site):
        return TraceError(message)
    return current().part(Lessons).learn(("refused", site), message)


class Births(dict[int, Birth]):
    """By identity. Objects are kept, so that no identity is used twice."""

    def add(self, value: T) -> T:
        self[id(value)] = Birth(value, call_site(), current().builder.scope)
        return value

    def is_item(self, container: Any) -> bool:
        """Whether it may be an item of a native container, which holds only a copy of it."""
        possible = current().part(Copies).possible(container)
        return any(key in self and self[key].scope is None for key in possible)

    def make_native(self, containers: Iterable[Any]) -> None:
        """Traces again, if one of these, or one that it stands for, could live in native memory."""
        lessons, possible = current().part(Lessons), current().part(Copies).possible
        found = [self[key] for container in containers for key in possible(container) if key in self]
        sites = {x.site: x.container for x in found if issubclass(type(x.container), NATIVE_TYPES)}
        new = [site for site in sites if can_be_native(site) and not home_of(site)]
        for site in new:
            is_filled = type(sites[site]) is list and bool(sites[site])
            lessons.note(("home", site), Home.FIXED if is_filled else Home.GROWING)
        if new:
            raise Retrace

    def need_native(self, container: Any) -> str | None:
        """For a use that Python's container cannot have here. The caller then raises an error.

        Short loops around the use are blamed for that first, and so unroll. Gives the reason why the
        container is not native, if that has been tried.
        """
        lessons, loops = current().part(Lessons), len(current().builder.scope.loops)
        found = [self[key] for key in current().part(Copies).possible(container) if key in self]
        place = "unrolled", call_site()
        if (
            found
            and all(x.scope and _is_soon_unrolled(x.scope) for x in found)
            and lessons.recall(place) != loops
        ):
            lessons.note(place, loops)
        else:
            self.make_native([container])
        return next(filter(None, (refusal_of(x.site) for x in found)), None)


def _is_soon_unrolled(birth: Scope) -> bool:
    """Whether only short loops lie between that scope and the present one."""
    context = current()
    scope = context.builder.scope
    spans = [context.shapes.spans[body.counter] for body in scope.loops[len(birth.loops) :]]
    trips = [(last - first + 1).constant for first, last in spans]
    is_short = None not in trips and prod(filter(None, trips)) <= FEW_TRIPS
    return bool(trips) and is_short and scope.forks == birth.forks


def note_plain_code() -> None:
    """Code that is not rewritten may change a container without asking."""
    lessons = current().part(Lessons)
    if not lessons.recall(_HAS_PLAIN_CODE):
        was_used, retrace = lessons.was_used, lessons.learn(_HAS_PLAIN_CODE, True)
        lessons.was_used = was_used
        if current().builder.scope.is_conditional:
            raise retrace


@contextmanager
def unchanged_containers() -> Iterator[None]:
    """Around a loop's body or a side of a branch, which is traced once however often it runs."""
    births = current().part(Births) if current().part(Lessons).recall(_HAS_PLAIN_CODE) else {}
    held = (x.container for x in births.values() if issubclass(type(x.container), NATIVE_TYPES))
    before = [(container, contents_of(container)) for container in held]
    yield
    for container, contents in before:
        if has_changed(container, contents):
            cause = f"code without source changes a {type(container).__name__} in a compiled loop or branch"
            raise TraceError(explain(cause))


def contents_of(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def has_changed(container: Any, before: list[Any]) -> bool:
    after = contents_of(container)
    return len(after) != len(before) or not all(map(operator.is_, after, before))
