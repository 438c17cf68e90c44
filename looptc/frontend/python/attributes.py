"""When an object's attribute may be assigned while tracing, and for how long its value is then known."""

from __future__ import annotations

from typing import Any

from looptc.errors import TraceError, explain
from looptc.frontend.flow.fields import Fields, Holder, carried_names
from looptc.frontend.flow.jumps import PendingJumps
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.traced import Traced


class Attributes(Holder):
    def __init__(self, kind: type, label: str, values: dict[str, Any]) -> None:
        super().__init__(kind, label, values)
        self._jumps = len(current().part(PendingJumps))

    def assign(self, name: str, value: Any) -> None:
        context = current()
        scope = context.builder.scope
        is_inside = scope.owner is not self.scope.owner
        is_unsure = scope.is_conditional and (is_inside or len(context.part(PendingJumps)) > self._jumps)
        if is_unsure and not (name in self.values and self.scope.is_open):
            raise self._refusal(name)
        # A traced value that a function with several `return`s has made must be carried out of it too.
        is_carried = is_unsure or (is_inside and isinstance(value, Traced))
        if is_carried and name not in (names := carried_names(self.kind)):
            raise context.part(Lessons).learn(("fields", self.kind), (*names, name))
        if is_unsure:
            self.unsure.add(name)
        context.part(Fields).assignments += 1
        self.values[name] = value

    def require_known(self, name: str) -> None:
        if name in self.unsure and not self.scope.is_open:
            raise self._refusal(name)

    def _refusal(self, name: str) -> TraceError:
        cause = f"an assignment to `{self.label}.{name}` on only some paths cannot be compiled"
        advice = "Before the loop or the branch, hold the object in a local name and give the field a value."
        return TraceError(explain(cause, advice))
