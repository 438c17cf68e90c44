"""Finishes the loops that one thread runs alone: short ones are written out, and long sums are blocked.

A blocked sum adds its terms in short chains, level upon level, which is as accurate as adding pairwise.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from looptc.ir.analysis.work import work
from looptc.ir.loops import Loop, Marks, Tree, paths
from looptc.schedule.analysis.survey import even_factor, is_sum_over
from looptc.schedule.gpu.survey import GpuSurvey, holds_bound, is_short
from looptc.schedule.legality.pinned import holds_pinned, loops_in

# Additions into one accumulator. NumPy's pairwise sum makes 16, and a BLAS 256 to 512.
_LONGEST_CHAIN = 64
# A loop of symbolic extent is blocked as if it were this long.
_SYMBOLIC_EXTENT = 1 << 12
# An innermost loop up to this long is written out, so that what it reads and writes can stay in registers.
_LONGEST_UNROLLED = 16
_UNROLLED_WORK = 400


def finish_serial_loops(survey: GpuSurvey) -> None:
    for name in reversed(_serial_loops(survey)):
        survey.attempt(partial(_block_sums, survey, name))
    for name in reversed(_serial_loops(survey)):
        loop = survey.loop(name)
        is_plain = all(inner.marks.unrolled for inner in loops_in(loop.body))
        if is_plain and is_short(loop, _LONGEST_UNROLLED) and survey.estimate(work(loop)) <= _UNROLLED_WORK:
            survey.tries(survey.steps.unroll, name)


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
    chains = [_chain(block, around) for around, block in paths(loop.body) if is_sum_over(block, loop)]
    extent, inside = loop.extent.constant or _SYMBOLIC_EXTENT, max(chains, default=0)
    if extent * inside <= 2 * _LONGEST_CHAIN or holds_pinned(loop) or survey.dependence(name) != "reduction":
        return None
    while extent * inside > 2 * _LONGEST_CHAIN:
        size = even_factor(survey.loop(name).extent, max(1, _LONGEST_CHAIN // inside))
        if size > 1:
            name = survey.steps.split(name, size)[0]
        survey.steps.rfactor(name, at_once=True)
        extent, inside = -(-extent // size), 1
    return name


def _chain(block: Tree, loops: Sequence[Loop]) -> int:
    """How many additions the loops make into one accumulator."""
    length = 1
    for loop in loops:
        if is_sum_over(block, loop):
            length *= loop.extent.constant or _LONGEST_CHAIN
    return length
