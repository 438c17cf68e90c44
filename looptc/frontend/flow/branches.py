"""Traces both sides of a branch, and joins their values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.flow.births import unchanged_containers
from looptc.frontend.flow.carriers import merge
from looptc.frontend.flow.fields import Fields, restored
from looptc.frontend.flow.jumps import PendingJumps, skip_rest_after_jumps
from looptc.frontend.flow.optional import Maybe, present
from looptc.frontend.flow.paths import Path, Values, end_path
from looptc.frontend.flow.state import Rules
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection, Moves
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.labels import Label
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.recursion import count_branch
from looptc.frontend.tracer.scalars import SymbolicBool, SymbolicNumber, python_bool
from looptc.frontend.tracer.truth import Truth
from looptc.graph.dtypes import BOOL
from looptc.graph.recorder import DeadEnd, Scope


def as_condition(value: Any) -> bool | SymbolicBool:
    """`bool(value)`, left to run time if it must be."""
    if isinstance(value, SymbolicBool):
        return python_bool(value.truth)
    if isinstance(value, SymbolicNumber):
        return as_condition(operator.ne(value, 0))
    if type(value) is Maybe and not isinstance(value.value, np.ndarray | Collection):
        is_true = as_condition(value.value)
        return is_true is not False and as_condition(
            operator.and_(SymbolicBool(~value.is_none.truth), is_true)
        )
    value = present(value)
    if type(value) is Label:
        return as_condition(value.satisfies(bool))
    if isinstance(value, Collection):
        return as_condition(value.length() > 0)
    if not isinstance(value, Tracer):
        return bool(value)
    value = value.widest() if isinstance(value, Mixed) else value
    builder = current().builder
    if not all(builder.shapes.presume(dim, "==", 1) for dim in value.dims):
        cause = f"the truth value of an array of shape {builder.shapes.show_shape(value.dims)} is ambiguous"
        raise ShapeError(explain(cause, "Use `.any()` or `.all()`, or choose by element with `np.where`."))
    if value.origin in (Provenance.INDEX, Provenance.CAPTURED):
        return bool(value)
    node = builder.reshape(builder.conform(value.node, (1,) * value.ndim), ())
    if node.dtype != BOOL:
        node = builder.apply("not_equal", node, 0)
    return SymbolicBool(Truth(node))


@dataclass(frozen=True)
class Side:
    """One side of a branch, traced but not yet added. It has no `path` if it never reaches its end."""

    scope: Scope
    path: Path | None
    assigns_fields: bool


class Fork:
    """A branch whose sides are being traced."""

    def __init__(self, truth: Truth, if_true: Callable[[], Values], if_false: Callable[[], Values]) -> None:
        context = current()
        count_branch()
        self._truth = truth
        self._jumps, self._failures = len(context.part(PendingJumps)), context.builder.failures
        moves, earlier = context.part(Moves), len(context.part(Moves))
        first = _trace_side(truth, True, if_true)
        # What one side has moved is still there for the other.
        moved = moves[earlier:]
        for collection in moved:
            collection.is_moved = False
        self.sides = first, _trace_side(truth, False, if_false)
        for collection in moved:
            collection.is_moved = True

    def join(self, rules: Rules) -> Values:
        builder, truth, (first, second) = current().builder, self._truth, self.sides
        if first.path and not second.path:
            builder.has_statements = True
            builder.resume(first.scope, lambda rest: truth.branch(rest, second.scope.statements()))
            return restored(first.path.values)
        if second.path and not first.path:
            builder.has_statements = True
            builder.resume(second.scope, lambda rest: truth.branch(first.scope.statements(), rest))
            return restored(second.path.values)
        paths = [side.path for side in self.sides if side.path]
        carriers, sharing = merge(paths, rules, may_fail=builder.failures > self._failures)
        builder.attach(
            lambda: truth.branch(first.scope.statements(), second.scope.statements()),
            first.scope,
            second.scope,
        )
        if not paths:
            raise DeadEnd
        skip_rest_after_jumps(self._jumps)
        return restored(carriers.load(sharing))


def branch(
    condition: Any, if_true: Callable[[], Values], if_false: Callable[[], Values], rules: Rules
) -> Values:
    decided = as_condition(condition)
    if isinstance(decided, SymbolicBool):
        return Fork(decided.truth, if_true, if_false).join(rules)
    return if_true() if decided else if_false()


def _trace_side(truth: Truth, outcome: bool, body: Callable[[], Values]) -> Side:
    path, fields = None, current().part(Fields)
    count, assignments = len(fields.holders), fields.assignments
    before = fields.added_to({}, count)
    with (
        current().builder.nested(truth.if_true if outcome else truth.if_false) as scope,
        unchanged_containers(),
        suppress(DeadEnd),
    ):
        scope.forks += ((truth.data, outcome),)
        path = end_path(fields.added_to(body(), count))
    restored(before)
    return Side(scope, path, fields.assignments > assignments)
