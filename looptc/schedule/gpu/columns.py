"""Reductions whose neighbouring results belong to neighbouring threads: column sums, and all pairs.

    for j: for i: s[j] += x[i, j]   ->   threadIdx.x for j:
                                             threadIdx.y for io: for ii: s[j] += x[io, ii, j]

The block's rows of threads each take a share of the terms, and meet in shared memory.
"""

from __future__ import annotations

from functools import partial

from looptc.ir.loops import Loop, names_of
from looptc.schedule.gpu.bands import long_loops, start_late
from looptc.schedule.gpu.binding import bind_grid, fused, peel, spread
from looptc.schedule.gpu.partials import partial_results
from looptc.schedule.gpu.rows import ELEMENTS_PER_THREAD
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    PLENTY_OF_THREADS,
    GpuSurvey,
    is_short,
    lanes_along,
    power_of_two,
)
from looptc.targets.gpu import WARP

# A second kernel costs about as much as this many more terms in each thread.
_TERMS_PER_LAUNCH = 32
_TERMS_IN_FLIGHT = 4


def reduce_columns(survey: GpuSurvey, name: str) -> str | None:
    """For a nest with one reduction. If that is long, the nest that combines its parts is left to do."""
    steps, band = survey.steps, survey.independent(name)
    sweeps = long_loops(band[-1].body)
    if len(sweeps) != 1 or not (reduced := survey.reduced(sweeps[0].name)):
        return None
    streams = survey.streams(band[0])
    *outer, column = survey.by_contiguity(band, [s for s in streams if sweeps[0] in s.loops])
    survey.arrange(names_of([*outer, column]))
    if (
        outer
        and is_short(column, WARP // 2)
        and len(one := fused(survey, names_of([outer[-1], column]))) == 1
    ):
        # A few columns would not fill a cache line, so the rule applies again to the longer loop.
        return one[0]
    lanes = (
        1
        if long_loops(reduced[-1].body)
        else lanes_along(column, [s for s in streams if sweeps[0] in s.loops])
    )
    terms = fused(survey, names_of(reduced))[0]
    length, results = survey.trips(survey.loop(terms)), survey.trips(*band)
    across = power_of_two(-(-survey.trips(column) // lanes), most=survey.preferences.column_words // lanes)
    down = min(BLOCK_THREADS // across, power_of_two(length // _TERMS_IN_FLIGHT, 2))
    each = max(
        ELEMENTS_PER_THREAD // lanes, power_of_two(results * length // lanes // (2 * PLENTY_OF_THREADS))
    )
    grid = names_of(outer)
    is_final = not survey.merges.isdisjoint(block.name for block in sweeps[0].blocks)
    if length > down * (each + _TERMS_PER_LAUNCH) and not is_final:
        chunks, terms = steps.split(terms, down * each)
        partial_results(survey, chunks)
        grid.insert(0, chunks)
        survey.arrange([*grid, column.name])
    tiles, columns = steps.split(column.name, across * lanes)
    _reduce_in_block(survey, columns, terms, [down, across], lanes)
    return bind_grid(survey, [*grid, tiles])


def _reduce_in_block(survey: GpuSurvey, columns: str, terms: str, shape: list[int], lanes: int) -> None:
    steps = survey.steps
    tile = survey.draft.path(columns)[-2].name
    passes, down = steps.split(terms, shape[0])
    steps.reorder(down, passes)
    reducers = survey.reducers(survey.loop(down))
    steps.rfactor(down)
    start_late(survey, down, reducers)
    steps.reorder(down, columns)
    for block in survey.reducers(survey.loop(passes)):
        steps.cache_write(block.name, at=columns)
    across, vector = peel(survey, columns, lanes)
    survey.attempt(partial(_unroll_some, survey, passes))
    for inner in vector:
        steps.vectorize(inner, lanes)
    steps.bind(down, "threadIdx.y")
    steps.bind(across, "threadIdx.x")
    for tree in survey.loop(tile).body:
        if isinstance(tree, Loop) and tree.name != down:
            spread(survey, tree.name, [max(1, survey.trips(tree) // shape[1]), shape[1]])


def _unroll_some(survey: GpuSurvey, passes: str) -> str | None:
    if long_loops(survey.loop(passes).body):
        return None
    inner = survey.steps.split(passes, _TERMS_IN_FLIGHT)[1]
    survey.steps.unroll(inner)
    return inner
