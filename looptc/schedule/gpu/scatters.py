"""Scatters: threads update integers atomically, in bins of their block's own if the target is small.

for i: h[k[i]] += 1   ->   blockIdx for io:
                               threadIdx for ii: bins[k[io, ii]] += 1
                               threadIdx for e: h[e] += bins[e]

A long scatter has a copy of each bin for each lane, or as many as fit, so that lanes do not meet in a bank.
If the number of bins is symbolic, the kernel tests it, and updates the target itself if they do not fit.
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
from looptc.schedule.gpu.binding import MOST_PASSES, bind_grid, bind_threads, fused, peel, spread, spread_tile
from looptc.schedule.gpu.rows import can_share
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    PLENTY_OF_BLOCKS,
    PLENTY_OF_THREADS,
    SHARED_BUDGET,
    GpuSurvey,
    is_static,
    power_of_two,
)
from looptc.schedule.legality.scatters import scatters_in
from looptc.schedule.primitives.rfactor import bin_type
from looptc.schedule.primitives.scatters import term_of
from looptc.symbolic.index import Index
from looptc.targets.gpu import WARP

# One thread is through fewer updates before another kernel has started.
_FEWEST_UPDATES = 64
# Tables as large as the target are the quickest while it has at most this many elements for each update.
_DENSE_ELEMENTS = 2
# Going over the whole target still beats one thread up to this many.
_MOST_ELEMENTS_PER_UPDATE = 64
# One thread is through fewer updates before the many kernels of a sparse scatter have started.
_FEWEST_SPARSE_UPDATES = 512
# With this many columns, a thread for each keeps the card busy.
_ENOUGH_COLUMNS = PLENTY_OF_THREADS // 4
# A block with bins takes this many updates for each, so that adding them up is little of its work.
_UPDATES_PER_BIN = 32
# Copies of the bins pay for their start and their merge from this many updates for each.
_UPDATES_PER_COPY = 8
_LONGEST_CHUNK = 1 << 19
_UPDATES_PER_THREAD = 4
# Bins of a symbolic number get this much, which still lets a multiprocessor hold several blocks.
_SYMBOLIC_BINS_BYTES = 16 * 1024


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
        is_store = term_of(scatters[0], survey.draft.program.strict_fp) is None
        return None if outer and is_store else _unorder(survey, (outer or [name])[0], scatters[0])
    rows = [inner for inner in loops_in(loop.body) if not inner.is_pinned and inner in long_loops([inner])]
    # Threads cannot wait for each other inside a loop that data ends.
    is_counted = all(runs_once(inner) or not inner.is_pinned for inner in loops_in(loop.body))
    if is_counted and len(rows) == 1 and survey.trips(rows[0]) >= WARP // 2 and can_share(survey, rows[0]):
        return _share_rows(survey, outer, name, rows[0])
    return survey.attempt(lambda: _with_bins(survey, outer, name, scatters)) or _one_each(survey, outer, name)


def _unorder(survey: GpuSurvey, name: str, scatter: Block) -> str | None:
    assert scatter.target is not None
    size = prod(map(survey.estimate, scatter.target.moving_shape))
    updates, last = survey.points(survey.loop(name)), None
    if size > _DENSE_ELEMENTS * updates and updates >= _FEWEST_SPARSE_UPDATES:
        last = survey.attempt(lambda: survey.steps.unorder(name, sparse=True))
    if last is None and size <= _MOST_ELEMENTS_PER_UPDATE * updates:
        last = survey.steps.unorder(name)
    if last is not None:
        survey.attempt(lambda: _share_found_rows(survey, last))
    return last


def _share_found_rows(survey: GpuSurvey, name: str) -> str | None:
    """Where a table says which rows to write, a warp looks for each, and most may find none."""
    band, (*_, block) = survey.loop(name).band, survey.loop(name).blocks
    around = survey.draft.around(block)
    rows = names_of(takewhile(lambda inner: not inner.is_pinned, reversed(around)))[::-1]
    if not rows or name in rows or survey.trips(*map(survey.loop, rows)) < WARP // 2:
        return None
    row = survey.loop(fused(survey, rows)[-1])
    most = power_of_two(survey.trips(row) // MOST_PASSES, WARP, BLOCK_THREADS)
    *outer, name = fused(survey, names_of(band))
    return _share_rows(survey, outer, name, survey.loop(row.name), most)


def scatter_by_rows(survey: GpuSurvey, name: str) -> str | None:
    """The columns of a scatter of rows are independent, but too few for a thread to take each."""
    band = survey.independent(name)
    *_, inner = whole = band[0].band
    targets = [block.target for block in scatters_in(inner) if block.target]
    if len(whole) == len(band) or not targets or survey.trips(*band) >= _ENOUGH_COLUMNS:
        return None
    is_row = all(survey.step(target, band[-1].name) == 1 for target in targets)
    if not is_row or survey.trips(*whole[len(band) :]) < _FEWEST_UPDATES:
        return None
    order = names_of([*band[:-1], *whole[len(band) :], band[-1]])
    survey.arrange(order)
    return scatter_atomically(survey, survey.steps.fuse(*order))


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


def _share_rows(survey: GpuSurvey, outer: list[str], name: str, row: Loop, most: int = BLOCK_THREADS) -> str:
    across = power_of_two(survey.trips(row), most=most if is_static(row) else WARP)
    name, down = peel(survey, name, BLOCK_THREADS // across)
    spread(survey, row.name, [across])
    bind_threads(survey, down, "y")
    return bind_grid(survey, [*outer, name])


def _with_bins(survey: GpuSurvey, outer: list[str], name: str, scatters: list[Block]) -> str | None:
    extents = [_free_extents(survey, block, name) for block in scatters]
    bins = sum(prod(map(survey.estimate, shape)) for shape in extents)
    symbolic = [x for shape in extents for x in shape if x.constant is None]
    loop = survey.loop(name)
    is_counted = all(runs_once(x) or (x.extent.constant and not x.is_pinned) for x in loops_in(loop.body))
    most = _LONGEST_CHUNK * max(map(survey.points, loop.body)) if is_counted else None
    word = max(bin_type(block, most).itemsize for block in scatters)

    def size(up_to: int) -> int:
        return word * sum(prod(x.constant or up_to for x in shape) for shape in extents)

    up_to = power_of_two(max(map(survey.estimate, symbolic), default=1))
    while symbolic and size(2 * up_to) <= _SYMBOLIC_BINS_BYTES:
        up_to *= 2
    trips = survey.trips(loop)
    if size(up_to) > SHARED_BUDGET or trips < bins:
        return None
    share, room = trips // (4 * PLENTY_OF_BLOCKS), SHARED_BUDGET // size(up_to)
    # With a copy of each bin for each lane, no two lanes meet in a bank.
    copies = power_of_two(min(room, share // (bins * _UPDATES_PER_COPY)) + 1, 2, 2 * WARP) // 2
    copies = copies if all(_is_innermost(survey, block, name) for block in scatters) else 1
    threads = BLOCK_THREADS * (2 if copies * size(up_to) > _SYMBOLIC_BINS_BYTES else 1)
    wanted = min(bins * max(_UPDATES_PER_BIN, copies * _UPDATES_PER_COPY), max(bins, share))
    if copies > 1 and wanted > 2 * _UPDATES_PER_THREAD * threads:
        # Fewer passes would all be written out, and ptxas would load for all of them at once.
        wanted = max(wanted, 2 * MOST_PASSES * threads)
    chunks, name = survey.steps.split(
        name, power_of_two(wanted, threads * _UPDATES_PER_THREAD, _LONGEST_CHUNK)
    )
    survey.steps.rfactor(
        chunks, at_once=True, up_to=up_to if symbolic else None, copies=copies if copies > 1 else None
    )
    shape = [threads // copies, copies] if copies > 1 else [threads]
    for inner in loop_names(survey.loop(chunks).body):
        if inner == name:
            spread(survey, inner, shape)
        elif merging := loops_in(survey.loop(inner).band[-1].body):
            _merge_copies(survey, inner, merging[0].name, shape[0])
        else:
            spread_tile(survey, inner, shape)
    return bind_grid(survey, [*outer, chunks])


def _merge_copies(survey: GpuSurvey, name: str, copies: str, together: int) -> None:
    """A row of threads takes each bin, with a thread for each of its copies."""
    _, down = survey.steps.split(fused(survey, names_of(survey.loop(name).band))[-1], together)
    bind_threads(survey, [down, copies])


def _is_innermost(survey: GpuSurvey, block: Block, name: str) -> bool:
    return [loop.name for loop in survey.draft.around(block) if not runs_once(loop)][-1] == name


def _free_extents(survey: GpuSurvey, block: Block, name: str) -> list[Index]:
    assert block.target is not None
    pairs = zip(block.target.indices, block.target.buffer.shape, strict=False)
    return [extent for at, extent in pairs if at.variables & survey.loop(name).names]


def _one_each(survey: GpuSurvey, outer: list[str], name: str) -> str:
    chunks, name = survey.steps.split(name, BLOCK_THREADS * _UPDATES_PER_THREAD)
    spread(survey, name, [BLOCK_THREADS])
    return bind_grid(survey, [*outer, chunks])
