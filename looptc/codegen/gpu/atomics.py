"""Atomic updates of integers, for the elements that several threads may update at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I32
from looptc.ir.analysis.cooperation import can_be_atomic
from looptc.ir.analysis.dependences import carried
from looptc.ir.loops import Loop, Tree, paths
from looptc.ir.statements import Buffer, DType

_OPERATIONS = {"sum": "add", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}


def contended_blocks(trees: Sequence[Tree], locals_of: Callable[[Loop], set[Buffer]]) -> set[str]:
    """The updates of one element by different iterations of a bound loop."""
    found: set[str] = set()
    for outer, loop in paths(trees):
        if isinstance(loop, Loop) and loop.marks.bound and not loop.marks.parallel:
            updates = [b for b in loop.blocks if b.target and can_be_atomic(b.statement)]
            for buffer in {b.target.buffer for b in updates if b.target} - locals_of(loop):
                clashes = list(carried(loop.blocks, len(outer), buffer))
                if clashes and all(clash.is_reduction for clash in clashes):
                    found.update(b.name for b in updates if b.result is buffer)
    return found


def update_atomically(pointer: Value, reduction: str, dtype: DType, value: Value, is_shared: bool) -> None:
    """Nothing reads the result before a barrier or the kernel's end, so no order is asked for."""
    operation = _OPERATIONS.get(reduction, f"{'u' * (dtype.kind == 'u')}{reduction}")

    def update(at: Value, operand: Value) -> Value:
        scope, size = "block" if is_shared else "device", operand.type.bits // 8
        text = f'atomicrmw {operation} {at}, {operand} syncscope("{scope}") monotonic, align {size}'
        return pointer.function.instruction(operand.type, text)

    if not (is_shared and operation == "add" and dtype.itemsize == 8):
        update(pointer, value)
        return
    # Shared memory adds 64 bits only in a loop of compare-and-swap. The high half seldom changes.
    low, high = value.convert("trunc", I32), (value >> 32).convert("trunc", I32)
    high += (update(pointer, low) + low).compare("ult", low).convert("zext", I32)
    with pointer.function.if_(high.ne(0)):
        update(pointer.at(4), high)
