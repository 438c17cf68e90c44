"""Scatters: threads update integers atomically, in bins of their block's own if the target is small.

for i: h[k[i]] += 1   ->   blockIdx for io:
                               threadIdx for ii: bins[k[io, ii]] += 1
                               threadIdx for e: h[e] += bins[e]

A plain store, or a sum of floats, is first rewritten as updates of integers.
"""

from __future__ import annotations

from itertools import takewhile
from math import prod

from looptc.ir.analysis.cooperation import can_be_atomic
from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import Block, Loop, loops_in, names_of
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.bands import long_loops, with_producers
from looptc.schedule.gpu.binding import bind_grid, bind_threads, fused, peel, spread, spread_tile
from looptc.schedule.gpu.rows import can_share
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    PLENTY_OF_BLOCKS,
    SHARED_BUDGET,
    GpuSurvey,
    is_static,
    power_of_two,
)
from looptc.schedule.legality.scatters import scatters_in
from looptc.symbolic.index import Index
from looptc.targets.gpu import WARP

# One thread is through fewer updates before another kernel has started.
_FEWEST_UPDATES = 64
# A rewrite goes over the whole target, which pays if that has at most this many elements for each update.
_MOST_ELEMENTS_PER_UPDATE = 64
# A block with bins takes this many updates for each, so that adding them up is little of its work.
_UPDATES_PER_BIN = 32
_UPDATES_PER_THREAD = 4


def scatter_atomically(survey: GpuSurvey, name: str) -> str | None:
    loop = survey.loop(name)
    scatters = [b for b in scatters_in(loop) if b.target and b.target.buffer not in survey.locals_of(loop)]
    if not scatters or not _is_long(survey, loop):
        return None
    loop = survey.loop(with_producers(survey, name))
    scatters = [survey.draft.block(block.name) for block in scatters]
    band = list(takewhile(lambda inner: set(scatters) <= set(scatters_in(inner)), loop.band))
    *outer, name = fused(survey, names_of(band))
    loop = survey.loop(name)
    scatters = [survey.draft.block(block.name) for block in scatters]
    if not all(can_be_atomic(block.statement) for block in scatters):
        size = sum(prod(map(survey.estimate, b.target.buffer.shape)) for b in scatters if b.target)
        is_store = scatters[0].reduction is None
        if size > _MOST_ELEMENTS_PER_UPDATE * survey.points(band[0]) or (outer and is_store):
            return None
        survey.steps.unorder((outer or [name])[0])
        return name
    rows = [inner for inner in loops_in(loop.body) if not inner.is_pinned and inner in long_loops([inner])]
    # Threads cannot wait for each other inside a loop that data ends.
    is_counted = all(runs_once(inner) or not inner.is_pinned for inner in loops_in(loop.body))
    if is_counted and len(rows) == 1 and survey.trips(rows[0]) >= WARP // 2 and can_share(survey, rows[0]):
        return _share_rows(survey, outer, name, rows[0])
    return survey.attempt(lambda: _with_bins(survey, outer, name, scatters)) or _one_each(survey, outer, name)


def host_scatters(survey: GpuSurvey, name: str) -> str | None:
    """A few independent scatters go one after another, each on the whole card."""
    band = survey.independent(name)
    count = survey.trips(*band)
    for inner in long_loops(band[-1].body):
        is_long = not inner.is_pinned and survey.trips(inner) > _FEWEST_UPDATES * count
        if is_long and scatters_in(inner) and survey.dependence(inner.name) == "reduction":
            survey.hosted.update(names_of(band))
            return name
    return None


def _is_long(survey: GpuSurvey, loop: Loop) -> bool:
    counted = [inner for inner in loop.band if not inner.is_pinned]
    return not all(inner.extent.constant for inner in counted) or survey.trips(*counted) >= _FEWEST_UPDATES


def _share_rows(survey: GpuSurvey, outer: list[str], name: str, row: Loop) -> str:
    across = power_of_two(survey.trips(row), most=BLOCK_THREADS if is_static(row) else WARP)
    name, down = peel(survey, name, BLOCK_THREADS // across)
    spread(survey, row.name, [across])
    bind_threads(survey, down, "y")
    return bind_grid(survey, [*outer, name])


def _with_bins(survey: GpuSurvey, outer: list[str], name: str, scatters: list[Block]) -> str | None:
    sizes = [block.target.buffer for block in scatters if block.target]
    bins = sum(prod(x.offset for x in _free_extents(survey, block, name)) for block in scatters)
    size = bins * max(buffer.dtype.itemsize for buffer in sizes)
    is_known = all(x.constant for block in scatters for x in _free_extents(survey, block, name))
    if not is_known or size > SHARED_BUDGET:
        return None
    trips = survey.trips(survey.loop(name))
    wanted = min(bins * _UPDATES_PER_BIN, max(bins, trips // (4 * PLENTY_OF_BLOCKS)))
    chunks, name = survey.steps.split(name, power_of_two(wanted, BLOCK_THREADS * _UPDATES_PER_THREAD))
    survey.steps.rfactor(chunks, at_once=True)
    for inner in loop_names(survey.loop(chunks).body):
        if inner == name:
            spread(survey, inner, [BLOCK_THREADS])
        else:
            spread_tile(survey, inner, [BLOCK_THREADS])
    return bind_grid(survey, [*outer, chunks])


def _free_extents(survey: GpuSurvey, block: Block, name: str) -> list[Index]:
    assert block.target is not None
    pairs = zip(block.target.indices, block.target.buffer.shape, strict=False)
    return [extent for at, extent in pairs if at.variables & survey.loop(name).names]


def _one_each(survey: GpuSurvey, outer: list[str], name: str) -> str:
    chunks, name = survey.steps.split(name, BLOCK_THREADS * _UPDATES_PER_THREAD)
    spread(survey, name, [BLOCK_THREADS])
    return bind_grid(survey, [*outer, chunks])
