"""Memory whose size is known only while the kernel runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import mul

from looptc.codegen.cpu.context import Context
from looptc.codegen.faults import Faults
from looptc.codegen.kernel import CheckSite
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F64, POINTER, VOID

_LARGEST_BLOCK = 2.0**60


def allocate(name: str, factors: Sequence[Value], context: Context, faults: Faults) -> Value:
    """A heap block of the factors' product in bytes. Without one, the function returns at once."""
    function = context.function
    factors = [factor.intrinsic("smax", 0) for factor in factors]
    fits = reduce(mul, (factor.convert("sitofp", F64) for factor in factors)) < _LARGEST_BLOCK
    size = fits.select(reduce(mul, factors).intrinsic("smax", 1), -1)
    block = function.call("malloc", POINTER, size)
    with function.if_(block.eq(0), rare=True):
        failure = MemoryError, f"there is not enough memory for `{name}`"
        faults.record(CheckSite(0, None, failure), context.fault)
        free(context, context.heap)
        function.return_()
    return block


def free(context: Context, blocks: Sequence[Value]) -> None:
    for block in blocks:
        context.function.call("free", VOID, block)
