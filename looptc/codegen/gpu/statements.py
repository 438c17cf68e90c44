"""Emits one block's statement for every copy."""

from __future__ import annotations

from collections.abc import Iterable
from typing import assert_never

from looptc.codegen.expressions import evaluate, update_factors, updated
from looptc.codegen.faults import Faults
from looptc.codegen.gpu.context import ThreadCopy
from looptc.codegen.gpu.memory import ThreadAccessor
from looptc.codegen.kernel import CheckSite
from looptc.codegen.llvm.builder import Value
from looptc.ir.statements import (
    Apply,
    Check,
    Define,
    Element,
    Exit,
    Expression,
    HandOver,
    Holds,
    Invoke,
    Number,
    Prefetch,
    Raise,
    Resize,
    Store,
    elements,
    loads,
)
from looptc.ir.syntax import Run


def value_of(expression: Expression, accessor: ThreadAccessor, copy: ThreadCopy) -> Value:
    return evaluate([expression], accessor, copy)[0]


def emit_store(store: Store, accessor: ThreadAccessor, contract: bool) -> None:
    """The caller flushes it."""
    copies = accessor.context.copies
    source = _copied(store.value) if accessor.context.is_fetching else None
    if source is not None and accessor.copy_later(store.target, source):
        return
    read = elements(store) if store.reduction else loads(store)
    accessor.gather((element, copy) for element in read for copy in copies)
    for copy in copies:
        if store.reduction is None:
            value = value_of(store.value, accessor, copy)
        else:
            factors = evaluate(update_factors(store, contract), accessor, copy)
            value = updated(store, accessor.load(store.target, copy), factors)
        accessor.store(store.target, copy, value)


def is_continued(store: Store, later: Iterable[Store]) -> bool:
    """Whether the array's next use sets another field of the same item, so that the two can move as one."""
    target = store.target
    if not target.indices or target.indices[-1].variables:
        return False
    for other in later:
        if any(read.buffer is target.buffer for read in loads(other)):
            return False
        if other.target.buffer is target.buffer:
            *item, field = other.target.indices
            return not (other.reduction or field.variables) and item == target.indices[:-1]
    return False


def emit_atomic_update(store: Store, accessor: ThreadAccessor) -> None:
    context, target = accessor.context, store.target
    assert store.reduction is not None
    accessor.gather((element, copy) for element in loads(store) for copy in context.copies)
    for copy in context.copies:
        accessor.update_atomically(target, copy, store.reduction, value_of(store.value, accessor, copy))


def _copied(value: Expression) -> Element | None:
    """The element that the value is, but for zeros where its guard fails."""
    match value:
        case Apply("where", (Holds(guard), Element() as source, Number(other))) if guard == source.guard:
            return None if source.is_gather or any(other.tobytes()) else source
    return value if isinstance(value, Element) and not value.is_gather else None


def emit_effect(run: Run, accessor: ThreadAccessor, faults: Faults, status: Value | None) -> None:
    """A check or an exit. The host manages memory, and a GPU has no use for a prefetch."""
    context, function = accessor.context, accessor.function
    for copy in context.copies:
        match run.statement:
            case Check(value, extent, axis):
                # The kernel goes on after a bad subscript, since the access itself is clamped.
                subscript, limit = value_of(value, accessor, copy), accessor.index(extent, copy)
                with function.if_((subscript < -limit) | (subscript >= limit), rare=True):
                    assert status is not None
                    faults.record(CheckSite(axis, run.block.where), status, subscript, limit)
            case Raise(value, error, message):
                with function.if_(value_of(value, accessor, copy), rare=True):
                    assert status is not None
                    faults.record(CheckSite(0, run.block.where, (error, message)), status)
            case Exit(value, loop):
                context.exits[loop].when(value_of(value, accessor, copy))
            case Store() | Define() | Resize() | HandOver() | Prefetch() | Invoke():
                pass  # A store and a definition are emitted elsewhere, and the host does the rest.
            case unknown:
                assert_never(unknown)
