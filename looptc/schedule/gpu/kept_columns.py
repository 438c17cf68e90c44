"""Kernels that keep each column in the registers of a few threads, for all the sweeps down it.

    for j:                                  ->   threadIdx.y for j:
        for i: s[j] += x[i, j]                       threadIdx.x for i: s[j] += x[i, j]
        for k: y[k, j] = x[k, j] / s[j]              threadIdx.x for k: y[k, j] = x[k, j] / s[j]

Every sweep is dealt out alike and written out in full, so the later ones find their loads already made.
"""

from __future__ import annotations

from collections.abc import Sequence

from looptc.ir.loops import Loop, names_of
from looptc.schedule.gpu.bands import long_loops
from looptc.schedule.gpu.binding import bind_grid, bind_threads, fused
from looptc.schedule.gpu.column_sums import words_of
from looptc.schedule.gpu.rows import sweeps_in
from looptc.schedule.gpu.survey import (
    LONGEST_UNROLLED,
    PLENTY_OF_THREADS,
    GpuSurvey,
    is_flat,
    is_static,
    power_of_two,
)
from looptc.targets.gpu import KEPT_COLUMN_WORDS, SECTOR_BYTES, WARP, WIDEST_COLUMN_GROUP


def keep_columns(survey: GpuSurvey, name: str) -> str | None:
    steps, band = survey.steps, survey.independent(name)
    sweeps = long_loops(band[-1].body)
    if len(sweeps) < 2 or sweeps != sweeps_in(survey, band[-1].body):
        return None
    if not all(is_static(sweep) and is_flat(sweep.band[-1]) for sweep in sweeps):
        return None
    walks = [
        (stream, sweep)
        for stream in survey.streams(band[0])
        for sweep in sweeps
        if sweep in stream.loops and stream.moves_with(sweep) and any(map(stream.moves_with, band))
    ]
    *_, column = order = survey.by_contiguity(band, [stream for stream, _ in walks])
    length = max(map(survey.points, sweeps))
    words = length * _words(column, sweeps)
    if length <= LONGEST_UNROLLED or not 0 < words <= WIDEST_COLUMN_GROUP * KEPT_COLUMN_WORDS:
        return None
    if not walks or any(
        survey.stride(stream, column) > stream.element.dtype.itemsize
        or min(survey.stride(stream, inner) for inner in sweep.band) < SECTOR_BYTES
        for stream, sweep in walks
    ):
        return None
    # Few columns get more threads each, while a warp's share of a row is still a whole sector.
    widest = WARP * min(stream.element.dtype.itemsize for stream, _ in walks) // SECTOR_BYTES
    wanted = min(widest, PLENTY_OF_THREADS // 2 // survey.trips(*band))
    group = power_of_two(max(wanted, -(-words // KEPT_COLUMN_WORDS)), most=WIDEST_COLUMN_GROUP)
    # Threads with this many registers pack a multiprocessor better in small blocks.
    width = survey.preferences.block_threads // 2 // group
    survey.arrange(names_of(order))
    # A quotient by a symbol is worth its cost only if one row would leave threads idle.
    is_fused = all(loop.extent.constant for loop in order[1:]) or survey.trips(column) < 2 * width
    *grid, across = fused(survey, names_of(order)) if is_fused else names_of(order)
    tiles, across = steps.split(across, width)
    for sweep in sweeps:
        *_, along = fused(survey, names_of(survey.loop(sweep.name).band))
        if group > 1:
            along, threads = steps.split(along, group)
            steps.reorder(threads, along)
            bind_threads(survey, [threads])
        steps.unroll(along)
    bind_threads(survey, [across], "y" if group > 1 else "x")
    return bind_grid(survey, [*grid, tiles])


def _words(column: Loop, sweeps: Sequence[Loop]) -> int:
    """The most registers, for each place in a column, that the earlier sweeps leave for the later ones."""
    walked = [
        {
            access.element.buffer
            for block in sweep.blocks
            for access in block.accesses
            if {sweep.name, column.name} <= access.element.variables
        }
        for sweep in sweeps
    ]
    passed = (set().union(*walked[:k]) & set().union(*walked[k:]) for k in range(1, len(sweeps)))
    return max(map(words_of, passed))
