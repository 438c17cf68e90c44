"""Memory whose size is known only while the kernel runs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce
from operator import mul

from looptc.codegen.cpu.context import Context
from looptc.codegen.faults import Faults
from looptc.codegen.kernel import CheckSite
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F64, I64, POINTER, VOID
from looptc.ir.statements import Buffer
from looptc.symbolic.index import Index

_LARGEST_BLOCK = 2.0**60
_FIRST_ROWS = 4
# A larger local, or one of symbolic size, lives in the thread's scratch, so that no stack overflows.
_LARGEST_STACK_BUFFER = 2048


def fits_the_stack(size: Index) -> bool:
    return size.constant is not None and size.offset <= _LARGEST_STACK_BUFFER


def allocate(
    name: str, factors: Sequence[Value], context: Context, faults: Faults, old: Value | None = None
) -> Value:
    """A heap block of the factors' product in bytes, with the contents of the `old` one that it replaces.

    Without one, the function returns at once.
    """
    function = context.function
    factors = [factor.intrinsic("smax", 0) for factor in factors]
    fits = reduce(mul, (factor.convert("sitofp", F64) for factor in factors)) < _LARGEST_BLOCK
    size = fits.select(reduce(mul, factors).intrinsic("smax", 1), -1)
    if old is None:
        # LLVM would take a read of what `np.empty` left in the block for undefined behaviour.
        function.module.declarations["malloc"] = "declare noalias ptr @malloc(i64) nobuiltin"
        block = function.call("malloc", POINTER, size)
    else:
        block = function.call("realloc", POINTER, old, size)
    with function.if_(block.eq(0), rare=True):
        failure = MemoryError, f"there is not enough memory for `{name}`"
        faults.record(CheckSite(0, None, failure), context.fault)
        give_up(context)
    return block


def resize(
    buffer: Buffer, header: Value, extents: Sequence[Value], keeps: bool, context: Context, faults: Faults
) -> None:
    """Carries out a `Resize`."""
    function, room = context.function, header.at(8).load(I64)
    with function.if_(extents[0] > room, rare=True) if keeps else nullcontext():
        factors = [function.constant(I64, buffer.dtype.itemsize), *extents]
        if keeps:
            factors[1] = extents[0].intrinsic("smax", room * 2 + _FIRST_ROWS)
        block = allocate(buffer.name, factors, context, faults, header.load(POINTER) if keeps else None)
        free(context, [] if keeps else [header.load(POINTER)])
        for slot, field in enumerate((block, *factors[1:])):
            header.at(8 * slot).store(field)


def free(context: Context, blocks: Sequence[Value]) -> None:
    for block in blocks:
        context.function.call("free", VOID, block)


def give_up(context: Context) -> None:
    """Ends this function's part of a call that has failed."""
    free(context, context.heap)
    context.function.return_()
