"""How a kernel reports an error: in three int64s that start as zeros."""

from __future__ import annotations

from dataclasses import dataclass, field

from looptc.codegen.kernel import CheckSite
from looptc.codegen.llvm.builder import Value


@dataclass
class Faults:
    sites: list[CheckSite] = field(default_factory=list)

    def record(self, site: CheckSite, fault: Value, *details: Value) -> None:
        """The first fault of a call wins, whichever thread meets it."""
        self.sites.append(site)
        with fault.function.if_(fault.replace_atomic(0, len(self.sites), "monotonic")):
            for slot, detail in enumerate(details, 1):
                fault.at(8 * slot).store(detail, align=8)


def has_failed(fault: Value) -> Value:
    return fault.load_atomic("monotonic").ne(0)
