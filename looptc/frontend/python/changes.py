"""Which changes to Python's objects may be made while tracing: those that no later call would have to repeat.

The object must be the trace's own, and must not be older than the compiled loop or branch around the change.
"""

from __future__ import annotations

import operator
from collections import deque
from typing import Any, NoReturn, TypeVar

from looptc.errors import EffectError, Location, TraceError, explain
from looptc.frontend.flow.containers import Copies
from looptc.frontend.tracer.context import current
from looptc.graph.recorder import Scope

T = TypeVar("T")

CONTAINERS = (list, dict, set, deque, bytearray)
STAYS_IN_PYTHON = "`lt.jit` runs such a statement in Python, and compiles those around it."


def refuse_effect(effect: str, where: Location | None = None) -> NoReturn:
    raise EffectError(explain(f"{effect} cannot be compiled", STAYS_IN_PYTHON, where))


class Ownership:
    """Objects are kept, so that no identity is used twice."""

    def __init__(self) -> None:
        self._born: dict[int, tuple[Any, Scope]] = {}
        self._borrowed: dict[int, tuple[Any, list[Any], str]] = {}

    def born(self, value: T) -> T:
        self._born[id(value)] = value, current().builder.scope
        return value

    def borrow(self, copy: Any, label: str | None) -> None:
        """`copy` stands for a container of the user's. One with no label is an argument."""
        name = f"`{label}`" if label else f"a {type(copy).__name__} that is an argument"
        self._borrowed.setdefault(id(copy), (copy, _contents(copy), name))

    def is_borrowed(self, value: Any) -> bool:
        return id(value) in self._borrowed

    def may_be_another(self, value: Any) -> bool:
        """Whether paths have met with it, and one of them gave a container that can still be reached."""
        copies = current().part(Copies)

        def is_reachable(key: int) -> bool:
            if key in copies:
                return copies[key].is_repeated or (key != id(value) and copies[key].scope.is_open)
            if key not in self._born:
                return True
            scope = self._born[key][1]
            return scope.is_open or not scope.is_conditional

        return id(value) in copies and any(map(is_reachable, copies.possible(value)))

    def require_own(self, value: Any) -> None:
        if self.is_borrowed(value):
            refuse_effect(f"a change to {self._borrowed[id(value)][2]}")
        if self.may_be_another(value) or current().part(Copies).stand_for(value):
            cause = f"this {type(value).__name__} is the same as another on only some paths, and is changed"
            raise TraceError(explain(cause, "Change it in the branch that chooses it."))
        scope, birth = current().builder.scope, self._born.get(id(value))
        if scope.is_conditional and (birth is None or birth[1].owner is not scope.owner):
            cause = (
                f"a change to a {value.__class__.__name__} in a compiled loop or branch cannot be compiled"
            )
            raise TraceError(explain(cause, "Keep what changes in local names and in NumPy arrays."))

    def refuse_changes(self, where: Location | None) -> None:
        """Finds those that code without source has made."""
        for copy, before, label in self._borrowed.values():
            after = _contents(copy)
            if len(after) != len(before) or not all(map(operator.is_, after, before)):
                refuse_effect(f"a change to {label}", where)


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


class Changed:
    """The target of an assignment. `table[key] -= x` stores what was there, which changes nothing."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getitem__(self, key: Any) -> Any:
        """What `table[key] += ...` starts from."""
        if issubclass(type(item := self._target[key]), CONTAINERS):
            current().part(Ownership).require_own(item)
        return item

    def __setitem__(self, key: Any, value: Any) -> None:
        target = self._target
        has_key = key in target if isinstance(target, dict) else type(target) is list
        if not (has_key and target[key] is value):
            current().part(Ownership).require_own(target)
        target[key] = value

    def __delitem__(self, key: Any) -> None:
        current().part(Ownership).require_own(self._target)
        del self._target[key]
