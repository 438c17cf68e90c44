"""How a kernel reports an error: in three int64s that start as zeros."""

from __future__ import annotations

from dataclasses import dataclass, field

from looptc.codegen.kernel import CheckSite
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import BOOL, I64


@dataclass
class Faults:
    sites: list[CheckSite] = field(default_factory=list)

    def record(self, site: CheckSite, fault: Value, *details: Value) -> None:
        """The first fault of a call wins, whichever thread meets it."""
        self.sites.append(site)
        function = fault.function
        outcome = function.instruction(
            I64, f"cmpxchg {fault}, i64 0, i64 {len(self.sites)} monotonic monotonic"
        )
        with function.if_(function.instruction(BOOL, f"extractvalue {{i64, i1}} {outcome.name}, 1")):
            for slot, detail in enumerate(details, 1):
                fault.at(8 * slot).store(detail, align=8)


def has_failed(fault: Value) -> Value:
    return fault.function.instruction(I64, f"load atomic i64, {fault} monotonic, align 8").ne(0)
