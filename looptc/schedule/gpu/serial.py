"""Finishes the loops that one thread runs alone: short ones are unrolled, and long sums are blocked.

for k in range(4096):        for ko in range(64):
    s += x[k]           ->       t = 0
                                 for ki in range(64): t += x[64 * ko + ki]
                                 s += t
"""

from __future__ import annotations

from functools import partial

from looptc.ir.analysis.work import work
from looptc.ir.loops import Loop, Marks, loops_in, paths
from looptc.schedule.analysis.survey import is_sum_over
from looptc.schedule.gpu.recurrences import load_ahead
from looptc.schedule.gpu.survey import LONGEST_UNROLLED, SHORT_LOOP, GpuSurvey, holds_bound, is_flat, is_short
from looptc.schedule.passes.sums import BlockedSum, chain_length, may_block

# Additions into one accumulator. NumPy's pairwise sum makes 16, and a BLAS 256 to 512.
_LONGEST_CHAIN = 64
# A loop of symbolic extent is blocked as if it were this long.
_SYMBOLIC_EXTENT = 1 << 12
_UNROLLED_WORK = 400


def finish_serial_loops(survey: GpuSurvey) -> None:
    before = _serial_loops(survey)
    for name in reversed(before):
        survey.attempt(partial(_block_sums, survey, name))
    for name in _serial_loops(survey):
        if any(outer.marks.bound for outer in survey.draft.path(name)):
            survey.attempt(partial(load_ahead, survey, name))
    for name in reversed(_serial_loops(survey)):
        loop = survey.loop(name)
        is_plain = all(
            inner.marks.unrolled or inner.marks.jam == inner.extent for inner in loops_in(loop.body)
        )
        # A chain of a sum whose body is unrolled has loads enough in flight. More would crowd the registers.
        if name not in before and any(inner.marks.unrolled for inner in loops_in(loop.body)):
            continue
        if is_plain and is_short(loop, LONGEST_UNROLLED) and survey.estimate(work(loop)) <= _UNROLLED_WORK:
            _write_out(survey, loop)


def _write_out(survey: GpuSurvey, loop: Loop) -> None:
    """Iterations that go through the body together move their neighbouring elements as vectors."""
    count, steps = loop.extent.offset, (survey.step(s.element, loop.name) for s in survey.streams(loop))
    is_along = count > 1 and is_flat(loop) and any(step and 0 < step <= SHORT_LOOP for step in steps)
    if not (is_along and survey.tries(survey.steps.unroll, loop.name, jam=count)):
        survey.tries(survey.steps.unroll, loop.name)


def _serial_loops(survey: GpuSurvey) -> list[str]:
    return [
        loop.name
        for loop in loops_in(survey.draft.program.trees)
        if loop.marks == Marks()
        and not loop.is_pinned
        and not holds_bound(loop)
        and survey.tiled.isdisjoint(block.name for block in loop.blocks)
    ]


def _block_sums(survey: GpuSurvey, name: str) -> str | None:
    loop = survey.loop(name)
    sums = ((block, around) for around, block in paths(loop.body) if is_sum_over(block, loop))
    inside = max((chain_length(*pair, _LONGEST_CHAIN) for pair in sums), default=0)
    blocked = BlockedSum(survey, name, loop.extent.constant or _SYMBOLIC_EXTENT, inside, _LONGEST_CHAIN)
    if not (blocked.is_too_long and may_block(survey, loop)):
        return None
    while blocked.is_too_long:
        blocked.split()
        survey.steps.rfactor(blocked.name, at_once=True)
    return blocked.name
