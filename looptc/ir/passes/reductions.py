"""Reduction recognition: finds the updates that may run in any order.

for i: s = s + x[i]   ->   for i: s += x[i]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from looptc.graph.operations import REDUCTIONS
from looptc.ir.analysis.dependences import conflicts
from looptc.ir.loops import Block, LoopProgram
from looptc.ir.statements import (
    Apply,
    Buffer,
    Element,
    Expression,
    Number,
    Store,
    applied,
    is_same_element,
    loads,
)
from looptc.symbolic import budgets
from looptc.symbolic.index import Index

_BUDGET = 200_000
_REDUCTION_OF = {reduction.combine: name for name, reduction in REDUCTIONS.items()}


def recognise_reductions(program: LoopProgram) -> LoopProgram:
    users = program.users()

    def change(block: Block) -> list[Block]:
        store = block.statement
        if not isinstance(store, Store) or store.reduction:
            return [block]
        if isinstance(store.value, Number) and _is_sticky_flag(block, users[store.target.buffer]):
            return [replace(block, statement=replace(store, reduction="max" if store.value.value else "min"))]
        if not isinstance(store.value, Apply):
            return [block]
        keeps_order = program.strict_fp and store.target.dtype.kind == "f"
        # Where every loop moves the target, no order is at stake and the plain form is as good.
        repeats = not store.target.variables.issuperset(block.axes) or store.target.buffer.role == "temporary"
        keeps_order = keeps_order or _swap_shows(block, store.target, store.value)
        update = None if keeps_order or not repeats else as_update(store.target, store.value)
        if update is None:
            return [block]
        marked = replace(block, statement=update)
        if _is_product_term(update) and not _only_accumulates(marked, block, users[store.target.buffer]):
            # A reduction's multiply and add round once. These are elementwise, and give NumPy's bits.
            marked = replace(block, statement=replace(update, value=applied("positive", update.value)))
        return [marked]

    return program.with_blocks(change)


def keep_products_in_order(program: LoopProgram) -> LoopProgram:
    """In another order, a product of floats may overflow on the way."""

    def change(block: Block) -> list[Block]:
        store = block.statement
        if not (isinstance(store, Store) and store.reduction == "prod" and store.target.dtype.kind == "f"):
            return [block]
        product = applied("multiply", replace(store.target), store.value)
        return [replace(block, statement=Store(store.target, product))]

    return program.with_blocks(change)


def _is_sticky_flag(block: Block, users: Sequence[Block]) -> bool:
    """Whether it is `found = True` in a loop that does nothing else with `found`."""
    target = block.target
    assert target is not None
    depth = len(target.subscripts)
    if target.dtype.kind != "b" or target.buffer.role != "temporary" or depth >= len(block.axes):
        return False
    is_scalar = target.subscripts == tuple(map(Index.of, block.axes[:depth]))
    inside = (user for user in users if user.axes[: depth + 1] == block.axes[: depth + 1])
    return (
        is_scalar and all(user is block for user in inside) and any(len(user.axes) <= depth for user in users)
    )


def _is_product_term(update: Store) -> bool:
    is_product = isinstance(update.value, Apply) and update.value.name in ("multiply", "square")
    return is_product and update.reduction == "sum" and update.target.dtype.kind == "f"


def _only_accumulates(marked: Block, original: Block, users: Sequence[Block]) -> bool:
    """Whether some loop adds to one element again and again, and nothing looks at it between two of those."""
    target = marked.target
    assert target is not None
    moving = target.variables
    repeating = [depth for depth, axis in enumerate(marked.axes) if axis not in moving]
    if target.is_gather or not repeating:
        return target.is_gather or len(marked.axes) > len(target.subscripts)
    depth = repeating[-1]
    inside = [
        marked if x is original else x for x in users if x.axes[: depth + 1] == marked.axes[: depth + 1]
    ]
    others = [x for x in inside if not _updates_only(x, target.buffer)]

    def is_unseen() -> list[bool]:
        found = (
            conflict.within(depth).ordered(depth) for conflict in conflicts(others, [marked], target.buffer)
        )
        return [not any(x.second_access.reduction and x.first_access.reduction is None and x for x in found)]

    return bool((budgets.within_budget(_BUDGET, is_unseen) or [False])[0])


def _updates_only(block: Block, buffer: Buffer) -> bool:
    """Whether it uses the buffer only to add to it."""
    store = block.statement
    if not (isinstance(store, Store) and isinstance(store.value, Apply)):
        return False
    update = store if store.reduction else as_update(store.target, store.value)
    if update is None or update.reduction != "sum" or update.target.buffer is not buffer:
        return False
    return all(element.buffer is not buffer for element in loads(update))


def _swap_shows(block: Block, target: Element, value: Apply) -> bool:
    """Whether it is `x[i] = maximum(v, x[i])`, which as an update would give the other of 0.0 and -0.0.

    Where the innermost loop moves the target, the plain form runs in vector lanes too.
    """
    if value.name not in ("maximum", "minimum") or value.dtype.kind != "f":
        return False
    return not is_same_element(value.operands[0], target) and target.variables.issuperset(block.axes[-1:])


def as_update(target: Element, value: Apply) -> Store | None:
    is_target = partial(is_same_element, element=target)

    def negated(term: Expression) -> Expression:
        if isinstance(term, Apply) and term.name == "multiply":
            return replace(term, operands=(negated(term.operands[0]), term.operands[1]))
        return applied("negative", term)

    match value:
        case Apply("subtract", (old, term)) if is_target(old):
            return Store(target, negated(term), "sum")
        case Apply(name, (old, term)) | Apply(name, (term, old)) if name in _REDUCTION_OF:
            old, term = (old, term) if is_target(old) else (term, old)
            return Store(target, term, _REDUCTION_OF[name]) if is_target(old) else None
    return None
