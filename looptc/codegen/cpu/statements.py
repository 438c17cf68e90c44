"""Emits one block's statement for every copy and lane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from looptc.codegen.cpu import shuffles
from looptc.codegen.cpu.context import LANE, Context, Copy
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.expressions import combine, constant, evaluate
from looptc.codegen.llvm.builder import Function
from looptc.codegen.llvm.types import BOOL, I64
from looptc.codegen.llvm.values import Value
from looptc.ir.statements import Apply, Check, Element, Store
from looptc.ir.syntax import Run
from looptc.operations import REDUCTIONS
from looptc.shapes.index import Index


@dataclass(frozen=True)
class _Place:
    accessor: Accessor
    copy: Copy

    @property
    def function(self) -> Function:
        return self.accessor.function

    def index(self, index: Index) -> Value:
        return self.accessor.context.value(index.substitute(self.copy.positions))

    def load(self, element: Element, data: Sequence[Value]) -> Value:
        return self.accessor.load(element, self.copy, data)


def emit_store(run: Run, accessor: Accessor, contract: bool) -> None:
    store = run.statement
    assert isinstance(store, Store)
    places = [_Place(accessor, copy) for copy in accessor.context.copies]
    if store.reduction is None:
        accessor.store(store.target, {place.copy: evaluate([store.value], place)[0] for place in places})
        return
    for place in places:
        _emit_update(run, store, store.reduction, place, contract)


def _emit_update(run: Run, store: Store, reduction: str, place: _Place, contract: bool) -> None:
    context, copy, target, value = place.accessor.context, place.copy, store.target, store.value
    factors = [value]
    if contract and reduction == "sum" and target.dtype.kind == "f" and isinstance(value, Apply):
        factors = {"multiply": [*value.operands], "square": [*value.operands] * 2}.get(value.name, factors)
    operands = evaluate(factors, place)

    def updated(old: Value) -> Value:
        if len(operands) == 2:
            return operands[0].multiply_add(operands[1], old)
        return combine(reduction, target.dtype, old, operands[0])

    def in_active_lanes(old: Value) -> Value:
        return updated(old) if context.mask is None else context.mask.select(updated(old), old)

    if run in copy.accumulators:
        accumulator = copy.accumulators[run]
        accumulator.lanes.set(in_active_lanes(accumulator.lanes.get()))
        accumulator.touched.set(True)
    elif context.lanes > 1 and is_shared_by_lanes(target, copy):
        identity = constant(place.function, REDUCTIONS[reduction].identity(target.dtype))
        fold_into(store, [in_active_lanes(identity.splat(context.lanes))], place.accessor, copy)
    else:
        place.accessor.store(target, {copy: updated(place.load(target, ()))})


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


def emit_check(check: Check, site: int, context: Context) -> None:
    """Records the first bad subscript. The call goes on, since the gather itself clamps its subscripts."""
    function = context.function
    for copy in context.copies:
        place = _Place(Accessor(replace(context, copies=(copy,))), copy)
        subscripts, extent = evaluate([check.value], place)[0].splat(context.lanes), place.index(check.extent)
        bad = (subscripts < -extent) | (subscripts >= extent)
        bad = bad if context.mask is None else bad & context.mask
        with (
            function.if_(bad.any(), rare=True),
            function.for_(0, context.lanes) as lane,
            function.if_(bad.lane(lane)),
        ):
            swap = f"cmpxchg {context.fault}, i64 0, i64 {site + 1} monotonic monotonic"
            outcome = function.instruction(I64, swap)
            with function.if_(function.instruction(BOOL, f"extractvalue {{i64, i1}} {outcome.name}, 1")):
                context.fault.at(8).store(subscripts.lane(lane))
                context.fault.at(16).store(extent)
