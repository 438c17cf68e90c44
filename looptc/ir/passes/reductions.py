"""Reduction recognition: finds the updates that may run in any order.

for i: s = s + x[i]   ->   for i: s += x[i]
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from looptc.graph.operations import REDUCTIONS
from looptc.ir.loops import Block, LoopProgram, map_blocks
from looptc.ir.statements import Apply, Element, Expression, Store, is_same_element

_REDUCTION_OF = {reduction.combine: name for name, reduction in REDUCTIONS.items()}


def recognise_reductions(program: LoopProgram) -> LoopProgram:
    def change(block: Block) -> list[Block]:
        store = block.statement
        if not isinstance(store, Store) or store.reduction or not isinstance(store.value, Apply):
            return [block]
        keeps_order = program.strict_fp and store.target.dtype.kind == "f"
        # Where every loop moves the target, no order is at stake and the plain form is as good.
        repeats = not store.target.variables.issuperset(block.axes) or store.target.buffer.role == "temporary"
        keeps_order = keeps_order or _swap_shows(block, store.target, store.value)
        update = None if keeps_order or not repeats else as_update(store.target, store.value)
        return [block if update is None else replace(block, statement=update)]

    return replace(program, nests=tuple(map_blocks(nest, change) for nest in program.nests))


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
        return Apply("negative", (term,), term.dtype)

    match value:
        case Apply("multiply_add", (left, right, old)) if is_target(old):
            return Store(target, Apply("multiply", (left, right), value.dtype), "sum")
        case Apply("subtract", (old, term)) if is_target(old):
            return Store(target, negated(term), "sum")
        case Apply(name, (old, term)) | Apply(name, (term, old)) if name in _REDUCTION_OF:
            old, term = (old, term) if is_target(old) else (term, old)
            return Store(target, term, _REDUCTION_OF[name]) if is_target(old) else None
    return None
