"""Rough counts of scalar instructions, for deciding what is worth vectors and threads."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from looptc.graph.operations import PRIMITIVES
from looptc.ir.loops import Block, Tree
from looptc.ir.statements import Apply, IndexValue, Invoke, Number, subexpressions
from looptc.symbolic.constraints import TYPICAL_SIZE
from looptc.symbolic.index import Index, product, total

# Work that takes about as long as handing some to a spinning thread and waiting for it.
THREADED_WORK = 1 << 17
# A guess for each element of an opaque call.
_CALL_WORK = 64

_counts: WeakKeyDictionary[Block, int] = WeakKeyDictionary()


def operations(block: Block) -> int:
    """Instructions in one iteration, without loads and stores."""
    if block not in _counts:
        parts = subexpressions(block.statement.value)
        count = sum(cost_of(part) for part in parts if isinstance(part, Apply))
        _counts[block] = count + (block.reduction is not None)
    return _counts[block]


def cost_of(operation: Apply) -> int:
    is_division = operation.name in ("floor_divide", "remainder") and operation.dtype.kind in "iu"
    if is_division and isinstance(divisor := operation.operands[1], Number):
        # A shift or a mask, or else a multiplication by the reciprocal.
        return 1 if int(divisor.value).bit_count() == 1 else 6
    return PRIMITIVES[operation.name].cost


def work(tree: Tree) -> Index:
    if isinstance(tree, Block):
        if isinstance(call := tree.statement, Invoke):
            if call.callee.is_rare:
                return Index.of(1)
            count = product(
                x.index
                for x in (call.value, *call.sizes)[: call.dimension_count]
                if isinstance(x, IndexValue)
            )
            return count.substitute(dict.fromkeys(tree.axes, Index.of(TYPICAL_SIZE))) * _CALL_WORK
        return Index.of(operations(tree) + len(tree.accesses))
    once = total(map(work, tree.body))
    if tree.kind == "for":
        return tree.extent * once
    return once.substitute({tree.name: Index.of(TYPICAL_SIZE)}) * (
        TYPICAL_SIZE if tree.kind == "while" else 1
    )
