"""Predicated kernels, which let the host queue a loop's steps without knowing whether the loop has ended.

while r > tol:      ->   repeat until the host sees `stop`:
    step()                   if not stop: stop = not r > tol
                             if not stop: step()

What the host would have read back stays in the status buffer: the loop's counter, and each value that a
branch or a subscript takes from data. Only kernels of one block write there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from looptc.codegen.gpu.context import KernelContext
from looptc.codegen.gpu.plan import STOP_SLOT
from looptc.codegen.gpu.threads import ThreadGroup
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I64
from looptc.ir.syntax import Condition


@dataclass(frozen=True)
class Predicate:
    """A kernel runs if the loop has not stopped, and each condition has the truth that is given with it.

    The `resident` variables are in the slots of the status after the one that says the loop has stopped.
    """

    resident: tuple[str, ...] = ()
    conditions: tuple[tuple[Condition, bool], ...] = ()

    @property
    def variables(self) -> frozenset[str]:
        bounds = (bound for condition, _ in self.conditions for case in condition for bound in case)
        return frozenset().union(*(bound.variables for bound in bounds))

    def with_variable(self, name: str) -> Predicate:
        return replace(self, resident=(*self.resident, name))

    def where(self, condition: Condition, truth: bool) -> Predicate:
        return replace(self, conditions=(*self.conditions, (condition, truth)))

    def slot(self, name: str) -> int:
        return STOP_SLOT + 1 + self.resident.index(name)

    def emit(self, status: Value, context: KernelContext, writers: ThreadGroup | None) -> None:
        """Starts a kernel, and adds the variables to the context. `writers` is a block that sets slots."""
        function = status.function
        stop, *loaded = (
            status.at(I64.bits // 8 * slot).load(I64, align=8)
            for slot in (STOP_SLOT, *map(self.slot, self.resident))
        )
        context.values.update(zip(self.resident, loaded, strict=True))
        if writers is not None:
            writers.wait()
        function.return_if(stop.ne(0))
        # A condition means nothing unless those around it hold, so the order matters.
        for condition, truth in self.conditions:
            taken = context.test(condition)
            function.return_if(~taken if truth else taken)
