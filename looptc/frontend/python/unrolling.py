"""Decides which loops unroll: those whose bodies need it, and short ones whose trips then fuse.

A loop is first traced as a loop. What that shows is kept for the next attempt at the whole function.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any, TypeAlias

from looptc.errors import EffectError, LimitError, explain
from looptc.frontend.flow.state import PathMismatch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Retrace
from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable, ancestors
from looptc.graph.recorder import MAX_TRACED_NODES, UNROLLING_ADVICE
from looptc.graph.statements import Assign, ForRange, Made, Statement, Verify, walk

# A loop's place in the source: its file, its line, its column, and for a routine's the call.
LoopSite: TypeAlias = tuple[str, int, int, Hashable]

# Where Python can run the loop instead, that is better than a first call of many seconds.
_PATIENT_TRIPS, _HASTY_TRIPS = 2048, 256
_HASTY_OPERATIONS = 5_000
# Trips that compute with Python's own numbers alone add no operation.
_MOST_TRIPS = 100_000
# Unrolling that only saves passes over memory may add this many operations.
_WORTHWHILE_OPERATIONS = 600
# A reduction, or an array that is put together from parts, needs loops of its own.
_STAGE_WEIGHT = 20
# Smaller arrays stay in L1 from one trip to the next.
FEWEST_ELEMENTS = 2048


class Form(Enum):
    KEPT = auto()
    PEELED = auto()
    UNROLLED = auto()


class LoopForms:
    """If `is_eager`, Python decides all that it can: loops unroll, and a test of a float argument pins it."""

    def __init__(self, is_hasty: bool = False) -> None:
        self.most_trips = _HASTY_TRIPS if is_hasty else _PATIENT_TRIPS
        self.most_operations = _HASTY_OPERATIONS if is_hasty else MAX_TRACED_NODES
        self.is_eager = False
        self.has_changed = False
        self._forms: dict[LoopSite, Form] = {}
        self._blamed: BaseException | None = None
        # What unrolling each loop that is worth it would add, by its counter.
        self._costs: dict[str, int] = {}

    def begin_attempt(self) -> None:
        self.has_changed, self._blamed = False, None
        self._costs.clear()

    def form(self, site: LoopSite) -> Form:
        # Nothing in a routine needs Python, and to unroll its loops would take many seconds.
        is_eager = self.is_eager and site[-1] is False
        return Form.UNROLLED if is_eager else self._forms.get(site, Form.KEPT)

    def blame(self, error: Exception, site: LoopSite, counter: str, can_unroll: bool) -> None:
        """Call it for each loop that the error leaves. The first whose form may matter is changed."""
        needed, form = current().shapes.needed, self.form(site)
        if (
            error is self._blamed
            or isinstance(error, EffectError | LimitError | Retrace)
            or form is Form.UNROLLED
        ):
            return
        if isinstance(error, PathMismatch) and form is Form.KEPT:
            self._change(site, Form.PEELED)
        elif can_unroll and (not needed or counter in needed):
            self._change(site, Form.UNROLLED)
        else:
            return
        self._blamed = error

    def consider(self, site: LoopSite, statements: Sequence[Statement]) -> None:
        """Unrolls a loop that only updates whole arrays, with no reduction of them, as Horner's rule does."""
        match statements:
            case [ForRange(counter, int(start), int(stop), body)] if self.form(site) is not Form.UNROLLED:
                cost = self._cost_of_trip(body)
            case _:
                return
        if cost is not None and cost * (stop - start) <= _WORTHWHILE_OPERATIONS:
            self._costs[counter] = cost * (stop - start)
            self._change(site, Form.UNROLLED)

    def _cost_of_trip(self, body: Sequence[Statement]) -> int | None:
        inner = [x for x in body if isinstance(x, ForRange)]
        if not all(isinstance(x, Made | Assign | Verify | ForRange) for x in body) or any(
            loop.symbol not in self._costs for loop in inner
        ):
            return None
        targets = [x for step in walk(tuple(body)) if isinstance(step, Assign) for x in step.targets]
        if not all(isinstance(target.operation, nodes.Read) for target in targets):
            return None
        arrays = {_variable(target) for target in targets if target.shape}
        if max((current().shapes.estimate(*target.shape) for target in targets), default=0) < FEWEST_ELEMENTS:
            return None
        changing: set[Node] = set()
        cost, is_carried = sum(self._costs[loop.symbol] for loop in inner), bool(inner)
        for step in (x for x in body if isinstance(x, Assign)):
            for node in ancestors(step.values):
                if _variable(node) in arrays or not changing.isdisjoint(node.inputs):
                    if isinstance(node.operation, nodes.Reduce | nodes.Standalone):
                        return None
                    changing.add(node)
                is_stage = isinstance(node.operation, nodes.Reduce | nodes.Concatenate | nodes.Update)
                cost += _STAGE_WEIGHT if is_stage else node.computes
            is_carried |= not changing.isdisjoint(step.values)
        return cost if is_carried else None

    def _change(self, site: LoopSite, form: Form) -> None:
        self._forms[site], self.has_changed = form, True


def _variable(node: Node) -> Variable | None:
    return node.operation.variable if isinstance(node.operation, nodes.Read) else None


def unrolled(items: Iterable[Any]) -> Iterator[Any]:
    """The items of a loop that Python runs while tracing, for as long as that is cheap."""
    return _within_budget(iter(items))


def _within_budget(items: Iterator[Any]) -> Iterator[Any]:
    builder, most = current().builder, current().part(LoopForms).most_operations
    before, repeated = builder.traced, builder.repeated
    for trip, item in enumerate(items):
        if max(builder.traced - before, (builder.repeated - repeated) // 4) > most or trip > _MOST_TRIPS:
            size = f"{most:,} operations" if trip <= _MOST_TRIPS else f"{_MOST_TRIPS:,} trips"
            raise LimitError(explain(f"a loop unrolls to more than {size}", UNROLLING_ADVICE))
        yield item
