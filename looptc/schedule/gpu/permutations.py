"""Kernels in which a group of threads rearranges a tile in shared memory, as each step of a sort does.

for tile:                                 ->   blockIdx for tile:
    for t: count digits in a run                   threadIdx for t: count digits in a run
    for e: before[e] = s; s += counts[e]           the group scans the counts
    for t: for k: keys[place] = held[t, k]         threadIdx for t: for k: keys[place] = held[t, k]
"""

from __future__ import annotations

from looptc.ir.loops import Block, Loop, loops_in, names_of
from looptc.ir.statements import rounds_of
from looptc.schedule.gpu.bands import apart
from looptc.schedule.gpu.binding import bind_grid, bind_threads, fused, peel, spread, unroll_in_thread
from looptc.schedule.gpu.rows import sweeps_in
from looptc.schedule.gpu.scans import is_long_scan, scan_in_group
from looptc.schedule.gpu.survey import BLOCK_THREADS, GpuSurvey, power_of_two


def host_passes(survey: GpuSurvey, name: str) -> str | None:
    """Leaves to the host a sequence of passes over tiles, each of which takes the whole card."""
    block, home = _permutation_in(survey, survey.loop(name))
    if block is None or home is None or home.name == name:
        return None
    survey.hosted.add(name)
    return name


def permute_in_tiles(survey: GpuSurvey, name: str) -> str | None:
    band = survey.independent(name)
    block, home = _permutation_in(survey, band[0])
    if block is None or home is None:
        return None
    if home not in band:
        (stage,) = (tree for tree in band[-1].body if isinstance(tree, Loop) and home.name in tree.names)
        if cuts := apart(band[-1].body, [stage]):
            return survey.distribute(name, cuts)[0]
        # All the rows go through each pass together.
        survey.arrange([stage.name, *names_of(band)])
        return host_passes(survey, stage.name)
    writer = next((loop for loop in sweeps_in(survey, home.body) if block in loop.blocks), None)
    if writer is None or not (threads := writer.extent.constant) or threads > BLOCK_THREADS:
        return None
    scans = [loop.name for loop in loops_in(home.body) if is_long_scan(survey, loop, threads - 1)]
    rows = fused(survey, names_of(band)) if all(loop.extent.constant for loop in band) else names_of(band)
    together = min(BLOCK_THREADS // threads, power_of_two(survey.trips(survey.loop(rows[-1]))))
    rows[-1], down = peel(survey, rows[-1], together)
    for sweep in sweeps_in(survey, survey.loop([*rows, *down][-1]).body):
        for inner in reversed(loops_in(sweep.body)):
            unroll_in_thread(survey, inner)
        spread(survey, sweep.name, [threads])
    for loop_name in scans:
        scan_in_group(survey, loop_name, threads)
    bind_threads(survey, down, "y")
    return bind_grid(survey, rows)


def _permutation_in(survey: GpuSurvey, loop: Loop) -> tuple[Block, Loop] | tuple[None, None]:
    """A block that permutes a temporary of constant size, and the innermost loop that holds all its uses."""
    for block in loop.blocks:
        if block.result is not None and rounds_of(block.statement) is not None:
            around = (x for x in reversed(survey.draft.around(block)) if x.name in loop.names)
            home = next((x for x in around if survey.draft.is_local(block.result, x.name)), None)
            if home and block.result.shape[-1].constant and _is_refilled(home, block):
                return block, home
    return None, None


def _is_refilled(home: Loop, block: Block) -> bool:
    """A compaction's target has no other writer, and is too long for a tile."""
    return any(other is not block and other.result is block.result for other in home.blocks)
