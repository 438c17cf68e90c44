"""The attributes that compiled loops and branches assign. They go along each path, as named values do.

Which those are is learnt for a class from the first such assignment, and the function is traced again.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from looptc.errors import TraceError, explain
from looptc.frontend.flow.optional import Maybe
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons


def carried_names(kind: type) -> tuple[str, ...]:
    names: tuple[str, ...] = current().part(Lessons).recall(("fields", kind), ())
    return names


class Holder:
    """One object's attributes, on the path that is being traced. It was made or reached in `scope`.

    The `unsure` ones depend on the path, so they are unknown once that scope has ended.
    """

    def __init__(self, kind: type, label: str, values: dict[str, Any]) -> None:
        self.kind, self.label, self.values, self.scope = kind, label, values, current().builder.scope
        self.unsure: set[str] = set()
        if carried_names(kind):
            holders = current().part(Fields).holders
            self.label += f"#{len(holders)}" * any(other.label == label for other in holders)
            holders.append(self)


class Fields:
    """`holders` are the objects of the classes that have such fields, oldest first."""

    def __init__(self) -> None:
        self.holders: list[Holder] = []
        self.assignments = 0
        self._places: dict[str, tuple[Holder, str]] = {}

    def added_to(self, values: Mapping[str, Any], count: int) -> Mapping[str, Any]:
        """With the fields of the first holders, which are older than the loop or the branch."""
        places = {
            f"{holder.label}.{name}": (holder, name)
            for holder in self.holders[:count]
            for name in carried_names(holder.kind)
            if holder.scope.is_open and name in holder.values
        }
        self._places |= places
        return {**values, **{label: holder.values[name] for label, (holder, name) in places.items()}}

    def taken_from(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the objects their fields, and leaves the other values."""
        for label in values.keys() & self._places.keys():
            holder, name = self._places[label]
            if type(values[label]) is Maybe:
                cause = (
                    f"`{label}` is None on only some paths, which compiles for a local and not for a field"
                )
                raise TraceError(explain(cause, "Start it from a number."))
            holder.values[name] = values[label]
        return {label: value for label, value in values.items() if label not in self._places}


def restored(values: Mapping[str, Any]) -> dict[str, Any]:
    return current().part(Fields).taken_from(values)
