"""Reductions in two stages: blocks make partial results, and a second kernel combines them.

for i: s += x[i]   ->   blockIdx for io: for ii: p[io] += x[io, ii]
                        for io: s += p[io]
"""

from __future__ import annotations

from looptc.ir.loops import Loop, blocks_in, names_of
from looptc.schedule.analysis.survey import even_factor
from looptc.schedule.gpu.bands import hoist_independent, join, long_loops, start_late
from looptc.schedule.gpu.binding import fused
from looptc.schedule.gpu.rows import ELEMENTS_PER_THREAD, can_share
from looptc.schedule.gpu.survey import BLOCK_THREADS, PLENTY_OF_BLOCKS, GpuSurvey, power_of_two
from looptc.targets.gpu import WARP

CHUNK = BLOCK_THREADS * ELEMENTS_PER_THREAD
# One block gets through this many terms in the time that a second kernel takes to start.
LONGEST_IN_ONE_BLOCK = 4 * CHUNK
# A block that sums down the columns takes this many rows at least, so its own results are little traffic.
_FEWEST_ROWS = 16
# The partial results of one launch, which are then far more blocks than a card runs at once.
_PARTIAL_BYTES = 1 << 20


def partial_results(survey: GpuSurvey, name: str) -> None:
    """Makes the loop's iterations independent. What combines their results follows, with its start."""
    reducers = survey.reducers(survey.loop(name))
    survey.steps.rfactor(name)
    survey.merges.update(block.name for block in reducers)
    start_late(survey, name, reducers)


def reduce_in_chunks(survey: GpuSurvey, name: str) -> str | None:
    """Gives partial results to a reduction that the host would otherwise drive. Returns its new loop."""
    loop = survey.loop(name)
    reduced = survey.reduced(name)
    if not reduced or not survey.merges.isdisjoint(block.name for block in loop.blocks):
        return None
    has_columns = not can_share(survey, loop)
    is_static = all(inner.extent.constant is not None for inner in reduced)
    if is_static and survey.points(loop) <= LONGEST_IN_ONE_BLOCK and not has_columns:
        return None
    if has_columns and survey.trips(*reduced) < 2 * _FEWEST_ROWS:
        return None
    name = fused(survey, names_of(reduced))[0]
    loop = survey.loop(name)
    inside = max(map(survey.points, long_loops(loop.body)), default=1)
    if has_columns:
        rows = power_of_two(survey.trips(loop) // (4 * PLENTY_OF_BLOCKS), _FEWEST_ROWS)
        name = survey.steps.split(name, even_factor(loop.extent, rows))[0]
    elif inside < WARP:
        name = survey.steps.split(name, max(BLOCK_THREADS, CHUNK // power_of_two(inside)))[0]
    rounds, name = survey.in_rounds(name, _PARTIAL_BYTES, 8 * PLENTY_OF_BLOCKS)
    survey.hosted.update([rounds] if rounds else [])
    before = {tree.name for tree in survey.siblings(name)}
    partial_results(survey, name)
    if has_columns:
        _join_merges(survey, name, before)
    return name


def _join_merges(survey: GpuSurvey, name: str, before: set[str]) -> None:
    """One kernel starts the results, combines the partial ones and uses them."""
    for tree in survey.siblings(name):
        if isinstance(tree, Loop) and tree.name not in before:
            hoist_independent(survey, tree.name)
    siblings = survey.siblings(name)
    later = siblings[siblings.index(survey.loop(name)) + 1 :]
    results = {b.target.buffer for b in blocks_in(later) if b.target and b.name in survey.merges}
    run = []
    for tree in later:
        if not isinstance(tree, Loop) or tree.marks.bound or tree.buffers.isdisjoint(results):
            break
        run.append(tree.name)
    join(survey, run)
