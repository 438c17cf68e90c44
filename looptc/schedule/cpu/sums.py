"""Chooses which sums to block on a CPU, and how long their chains are.

A float32 sum adds its chains' totals in float64. Any other adds them in short chains too.
"""

from __future__ import annotations

from itertools import takewhile

from looptc.ir.loops import Block, Loop
from looptc.ir.statements import loads
from looptc.schedule.analysis.survey import is_sum_over, loop_names
from looptc.schedule.cpu.blocking import LONGEST_TILE_SUM
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.cpu.vectorisation import use_vectors
from looptc.schedule.passes.sums import BlockedSum, chain_length, may_block

# Additions into one accumulator. NumPy's pairwise sum makes 16.
_LONGEST_CHAIN = 32
# Totals are added seldom, so a short chain of them, and float64 above it, costs nothing.
_LONGEST_CHAIN_OF_TOTALS = 8
# A symbolic extent is blocked as if it were this long.
_SYMBOLIC_EXTENT = 1 << 21


def block_sums(survey: Survey, name: str) -> None:
    for inner in loop_names(survey.loop(name).body):
        block_sums(survey, inner)
    survey.attempt(lambda: _block(survey, name))


def _block(survey: Survey, name: str) -> str | None:
    steps, (*outer, loop) = survey.steps, survey.draft.path(name)
    if name in survey.rounds or not _sums_over(survey, loop) or not may_block(survey, loop):
        return None
    in_lanes = any(other.marks.lanes > 1 for other in outer)
    tiled = any(other.marks.jam > 1 for other in outer) and _reuses_across_lanes(outer, loop)
    limit = LONGEST_TILE_SUM if tiled else _LONGEST_CHAIN
    if not tiled and all(
        survey.can_widen(block) and _adds_totals(survey, block, loop) for block in _sums_over(survey, loop)
    ):
        limit = _LONGEST_CHAIN_OF_TOTALS
    in_lanes |= loop.marks.lanes > 1
    extent = _SYMBOLIC_EXTENT if loop.extent.constant is None else loop.extent.offset
    inside = max(_chain(survey, block, len(outer) + 1) for block in _sums_over(survey, loop))
    blocked = BlockedSum(survey, name, extent, inside, limit)
    while blocked.is_too_long:
        totals = [
            block
            for block in _sums_over(survey, loop)
            if survey.can_widen(block) and block.name in survey.merges
        ]
        for block in () if tiled else totals:
            steps.widen(block.name)
            survey.accurate.add(block.name)
        if not (sums := _sums_over(survey, survey.loop(name))):
            break
        blocked.split()
        name = blocked.name
        known = set(loop_names(survey.loop(name).body))
        steps.rfactor(name, at_once=True)
        # The block that adds up the partial results takes over the name.
        survey.merges.update(block.name for block in sums)
        for new in [new for new in loop_names(survey.loop(name).body) if new not in known]:
            (_unroll_if_short if in_lanes else use_vectors)(survey, new)
        loop = survey.loop(name)
    return name


def _reuses_across_lanes(outer: list[Loop], loop: Loop) -> bool:
    """Whether all lanes share an operand of the sum, as they do in a contraction's register tile."""
    reads = [read.variables for block in loop.blocks for read in loads(block.statement)]
    lanes = [other.name for other in outer if other.marks.lanes > 1]
    return any(name not in read and not loop.names.isdisjoint(read) for name in lanes for read in reads)


def _adds_totals(survey: Survey, block: Block, loop: Loop) -> bool:
    inner = survey.draft.around(block)[block.axes.index(loop.name) + 1 :]
    return block.name in survey.merges or any(o.marks.lanes > 1 and is_sum_over(block, o) for o in inner)


def _unroll_if_short(survey: Survey, name: str) -> None:
    """A partial result stays in registers only if its subscripts are constants."""
    loop = survey.loop(name)
    if loop.extent.constant is not None and loop.extent.offset <= 4 and len(loop.names) == 1:
        survey.steps.unroll(name)


def _sums_over(survey: Survey, loop: Loop) -> list[Block]:
    return [block for block in loop.blocks if is_sum_over(block, loop) and block.name not in survey.accurate]


def _chain(survey: Survey, block: Block, depth: int) -> int:
    """That of the loops below `depth`. A vector loop has its own accumulators, and adds their total once."""
    loops = survey.draft.path(block.axes[-1])[depth:]
    scalar = takewhile(lambda loop: loop.marks.lanes == 1 or not is_sum_over(block, loop), loops)
    return chain_length(block, list(scalar), _LONGEST_CHAIN)
