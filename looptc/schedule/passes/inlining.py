"""Inlines the user's named intermediates where storing them would cost more than computing them again.

for i: B[i] = A[i] + 1   ->   for j: C[j] = 2 * (A[j] + 1)
for j: C[j] = 2 * B[j]
"""

from __future__ import annotations

from looptc.fusion.policy import CPU_POLICY
from looptc.ir.analysis.work import operations
from looptc.ir.loops import Block
from looptc.schedule.analysis.survey import LoopSurvey
from looptc.schedule.primitives.inline import result_copies


def inline_cheap_blocks(survey: LoopSurvey, names: list[str]) -> None:
    for name in names:
        if name in survey.steps.blocks and _is_cheap(survey, survey.draft.block(name)):
            survey.tries(survey.steps.inline, name)


def inline_result_copies(survey: LoopSurvey) -> None:
    """A returned array whose copy has not merged with the loops that fill it is filled in the result."""
    tried: set[str] = set()
    # What a branch returns is copied twice.
    while names := [
        x.name for x in result_copies(survey.draft) if x.result and x.result.shape and x.name not in tried
    ]:
        tried.update(names)
        for name in names:
            survey.tries(survey.steps.inline, name)


def _is_cheap(survey: LoopSurvey, block: Block) -> bool:
    if block.target is None or block.reduction or block.target.buffer.role != "temporary":
        return False

    def iterations(one: Block) -> int:
        return survey.trips(*survey.draft.around(one))

    buffer = block.target.buffer
    reads = sum(
        iterations(user)
        for user in survey.draft.users(buffer)
        for access in user.accesses
        if access.element.buffer is buffer and not access.writes
    )
    repeats = reads / iterations(block) - 1
    # Rows that go through a stencil together share much of what is repeated, hence twice fusion's budget.
    return repeats * (operations(block) + len(block.accesses) - 1) <= 2 * CPU_POLICY.recompute_budget
