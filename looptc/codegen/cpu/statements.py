"""Emits one block's statement for every copy and lane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

import numpy as np

from looptc.codegen.cpu.context import LANE, Context, Copy
from looptc.codegen.cpu.heap import free, give_up, resize
from looptc.codegen.cpu.library_calls import emit_invoke
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.expressions import combine, constant, evaluate, update_factors, updated
from looptc.codegen.faults import Faults, has_failed
from looptc.codegen.kernel import CheckSite
from looptc.codegen.llvm import shuffles
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I32, I64, POINTER, VOID
from looptc.graph.operations import neutral
from looptc.ir.statements import (
    Apply,
    Check,
    Define,
    Element,
    Exit,
    Expression,
    HandOver,
    IndexValue,
    Invoke,
    Number,
    Prefetch,
    Raise,
    Resize,
    Store,
)
from looptc.ir.syntax import Run
from looptc.symbolic.index import Index
from looptc.targets.cpu import CACHE_LINE


def emit_store(run: Run, accessor: Accessor, contract: bool) -> None:
    store = run.statement
    assert isinstance(store, Store)
    copies, target = accessor.context.copies, store.target
    accessor.expect(store)
    if store.reduction is None:
        is_choice = isinstance(store.value, Apply) and store.value.name in ("where", "maximum", "minimum")
        values = {copy: evaluate([store.value], accessor, copy)[0] for copy in copies}
        accessor.store(target, values, is_choice)
        return
    # Copies with targets of their own are all read before any is written, since two may be one row twice.
    targets = {(c.memory[target.buffer].pointer.name, target.address.substitute(c.positions)) for c in copies}
    are_apart = len(targets) == len(copies) and not _may_meet(run, accessor.context)
    for together in [copies] if are_apart else [(copy,) for copy in copies]:
        updates = {copy: _update(run, store, accessor, copy, contract) for copy in together}
        if values := {copy: value for copy, value in updates.items() if value is not None}:
            accessor.store(target, values)


def _may_meet(run: Run, context: Context) -> bool:
    """Whether the target differs from copy to copy only because an inner loop of one iteration is gone.

    Then the copies sum into that loop's elements, and `y[i // 2]` can be one element for two of them.
    """
    assert isinstance(run.statement, Store) and run.block.target is not None
    brought_in = run.statement.target.variables - run.block.target.variables
    return any(len({copy.positions.get(name) for copy in context.copies}) > 1 for name in brought_in)


def _update(run: Run, store: Store, accessor: Accessor, copy: Copy, contract: bool) -> Value | None:
    """The target's new value, or None if that has been dealt with here."""
    context, target = accessor.context, store.target
    factors = evaluate(update_factors(store, contract), accessor, copy)

    def in_active_lanes(old: Value) -> Value:
        new = updated(store, old, factors)
        return new if context.mask is None else context.mask.select(new, old)

    if run in copy.accumulators:
        accumulator = copy.accumulators[run]
        accumulator.lanes.set(in_active_lanes(accumulator.lanes.get()))
        accumulator.touched.set(True)
    elif context.lanes > 1 and is_shared_by_lanes(target, copy):
        identity = constant(accessor.function, neutral(store.reduction or "", target.dtype))
        fold_into(store, [in_active_lanes(identity.splat(context.lanes))], accessor, copy)
    else:
        return updated(store, accessor.load(target, copy), factors)
    return None


def is_shared_by_lanes(target: Element, copy: Copy) -> bool:
    varies = LANE in target.address.substitute(copy.positions).variables
    return not varies and copy.memory[target.buffer].lanes == 1


def fold_into(store: Store, vectors: Sequence[Value], accessor: Accessor, copy: Copy) -> None:
    """Updates a reduction's target with all lanes of the vectors."""

    def merge(left: Value, right: Value) -> Value:
        assert store.reduction is not None
        return combine(store.reduction, store.target.dtype, left, right)

    total = shuffles.fold(vectors, merge)
    accessor.store(store.target, {copy: merge(accessor.load(store.target, copy), total)})


def value_of(expression: Expression, context: Context, copy: Copy) -> Value:
    return evaluate([expression], Accessor(replace(context, copies=(copy,))), copy)[0]


def position_of(expression: Expression, context: Context, copy: Copy) -> Value:
    """The value of a "let". Mostly that is a subscript which wrapping and clamping leave alone."""
    match expression:
        case Apply(
            "minimum",
            (
                Apply("maximum", (Apply("where", (Apply("less", (tested, Number(0))), _, plain)), Number(0))),
                last,
            ),
        ) if tested is plain and context.lanes == 1 and expression.dtype == np.int64:
            subscript, limit = (value_of(part, context, copy) for part in (plain, last))
            position = context.function.variable(I64, subscript)
            with context.function.if_(subscript.compare("uge", limit + 1), rare=True):
                position.set(value_of(expression, context, copy))
            return position.get()
    return value_of(expression, context, copy)


def emit_effect(run: Run, context: Context, faults: Faults) -> None:
    """Any statement but a store."""
    function = context.function

    def active(flags: Value) -> Value:
        return flags if context.mask is None else flags & context.mask

    for copy in context.copies:
        match run.statement:
            case Check(value, extent, axis):
                subscripts = value_of(value, context, copy).splat(context.lanes)
                limit = context.value(extent.substitute(copy.positions))
                bad = active((subscripts < -limit) | (subscripts >= limit))
                # A scalar's first test is that of `position_of`, so that LLVM makes one branch of the two.
                suspect = bad.any() if context.lanes > 1 else subscripts.compare("uge", limit)
                with function.if_(suspect, rare=True), function.if_(bad.any()):
                    with function.for_(0, context.lanes) as lane, function.if_(bad.lane(lane)):
                        site = CheckSite(axis, run.block.where)
                        faults.record(site, context.fault, subscripts.lane(lane), limit.lane(lane))
                    give_up(context)
            case Raise(value, error, message):
                # The failure is rare, but a test that if-conversion has joined to it may be a coin toss.
                is_joined = isinstance(value, Apply) and value.name == "bitwise_and"
                with function.if_(active(value_of(value, context, copy)).any(), rare=True, whole=is_joined):
                    faults.record(CheckSite(0, run.block.where, (error, message)), context.fault)
                    give_up(context)
            case Exit(value, loop):
                leave, outliving = context.exits[loop]
                with function.if_(condition := value_of(value, context, copy)):
                    free(context, context.heap[outliving:])
                leave.when(condition)
            case Resize(_, buffer, shape, keeps):
                extents = [value_of(extent, context, copy) for extent in shape]
                resize(buffer, copy.memory[buffer].pointer, extents, keeps, context, faults)
            case Prefetch(IndexValue(offset), buffer):
                first = context.value(offset.substitute(copy.positions).substitute({LANE: Index.of(0)}))
                for line in range(0, context.lanes * buffer.dtype.itemsize, CACHE_LINE):
                    # A read of data, into L2.
                    options = (function.constant(I32, option) for option in (0, 2, 1))
                    function.call(
                        "llvm.prefetch.p0", VOID, copy.memory[buffer].pointer.at(first).at(line), *options
                    )
            case HandOver(Element(buffer=result), buffer):
                header = copy.memory[buffer].pointer
                with function.if_(~has_failed(context.fault)):
                    copy.memory[result].pointer.store(header.load(POINTER))
                    header.store(function.constant(POINTER, 0))
            case Invoke() as call:
                emit_invoke(call, run.block.where, replace(context, copies=(copy,)), faults)
            case Define():
                pass  # The "let" or the "if" around it has evaluated it.
            case Store() | HandOver():
                raise AssertionError(f"{run.statement} is not emitted as an effect")
            case unknown:
                assert_never(unknown)
