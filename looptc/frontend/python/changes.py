"""Which changes to Python's objects may be made while tracing: those that no later call would have to repeat.

The object must be the trace's own, and must not be older than the compiled loop or branch around the change.
"""

from __future__ import annotations

from collections import deque
from typing import Any, NoReturn, TypeVar

from looptc.errors import EffectError, Location, TraceError, explain
from looptc.frontend.flow.births import Births, contents_of, has_changed
from looptc.frontend.flow.containers import Copies
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.scalars import is_run_time
from looptc.support.walk import nested_values

T = TypeVar("T")

CONTAINERS = (list, dict, set, deque, bytearray)
STAYS_IN_PYTHON = "On the CPU, `lt.jit` runs such a statement in Python, and compiles those around it."


def refuse_effect(effect: str, where: Location | None = None) -> NoReturn:
    raise EffectError(explain(f"{effect} cannot be compiled", STAYS_IN_PYTHON, where))


class Ownership:
    """Objects are kept, so that no identity is used twice."""

    def __init__(self) -> None:
        self._born = current().part(Births)
        self._borrowed: dict[int, tuple[Any, list[Any], str]] = {}

    def born(self, value: T) -> T:
        return self._born.add(value)

    def borrow(self, copy: Any, label: str | None) -> None:
        """`copy` stands for a container of the user's. One with no label is an argument."""
        name = f"`{label}`" if label else f"a {type(copy).__name__} that is an argument"
        self._borrowed.setdefault(id(copy), (copy, contents_of(copy), name))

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
            scope = self._born[key].scope
            return scope is None or scope.is_open or not scope.is_conditional

        return id(value) in copies and any(map(is_reachable, copies.possible(value)))

    def require_own(self, value: Any) -> None:
        if self.is_borrowed(value):
            refuse_effect(f"a change to {self._borrowed[id(value)][2]}")
        scope, birth = current().builder.scope, self._born.get(id(value))
        if self.may_be_another(value) or current().part(Copies).stand_for(value):
            cause = f"this {type(value).__name__} is the same as another on only some paths, and is changed"
            advice = "Change it in the branch that chooses it."
        elif (
            scope.is_conditional
            if birth is None
            else birth.scope is None or (scope.is_conditional and birth.scope.owner is not scope.owner)
        ):
            cause = (
                f"a change to a {value.__class__.__name__} in a compiled loop or branch cannot be compiled"
            )
            advice = "Keep what changes in local names and in NumPy arrays."
        else:
            return
        raise TraceError(self._born.need_native(value) or explain(cause, advice))

    def refuse_changes(self, where: Location | None) -> None:
        """Finds those that code without source has made."""
        for copy, before, label in self._borrowed.values():
            if has_changed(copy, before):
                refuse_effect(f"a change to {label}", where)


def is_data(value: Any) -> bool:
    """Whether it holds what is known only as the function runs."""
    return any(
        Provenance.DATA in x.origin if isinstance(x, Tracer) else isinstance(x, Collection) or is_run_time(x)
        for x in nested_values(value)
    )


def require_known_key(container: Any, key: Any) -> None:
    """Before one of Python's containers is searched. It is the next use of the key that raises the error."""
    if issubclass(type(container), CONTAINERS) and is_data(key):
        reason = current().part(Births).need_native(container)
        if reason and not isinstance(container, list):
            raise TraceError(reason)


class Changed:
    """The target of an assignment. `table[key] -= x` stores what was there, which changes nothing."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getitem__(self, key: Any) -> Any:
        """What `table[key] += ...` starts from."""
        require_known_key(self._target, key)
        if issubclass(type(item := self._target[key]), CONTAINERS):
            current().part(Ownership).require_own(item)
        return item

    def __setitem__(self, key: Any, value: Any) -> None:
        require_known_key(target := self._target, key)
        has_key = key in target if isinstance(target, dict) else type(target) is list
        if not (has_key and target[key] is value):
            current().part(Ownership).require_own(target)
        target[key] = value

    def __delitem__(self, key: Any) -> None:
        require_known_key(self._target, key)
        current().part(Ownership).require_own(self._target)
        del self._target[key]
