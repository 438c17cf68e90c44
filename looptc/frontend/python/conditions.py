"""The truth of a value, as rewritten code asks for it."""

from __future__ import annotations

from typing import Any

from looptc.frontend.flow.branches import as_condition
from looptc.frontend.python.unrolling import LoopForms
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import SymbolicBool, is_run_time


def is_decidable(value: Any) -> bool:
    """Whether to ask Python for a number's value, so that the variant holds for that value alone."""
    return current().part(LoopForms).is_eager and not is_run_time(value)


def decided(test: Any) -> bool | SymbolicBool:
    condition = as_condition(test)
    return bool(condition) if is_decidable(condition) else condition
