"""Scans: a tile goes through shared memory, where each thread scans a run of it.

A group of threads takes one of many rows from tile to tile. Otherwise each tile is a block, and the blocks
hand the total on.

    for i:                    for tile:
        s += x[i]      ->         for thread: scan a run of the tile, from zero
        y[i] = s                  scan the runs' totals
                                  for thread: add what came before, and store
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from looptc.ir.loops import Loop, loops_in, names_of
from looptc.schedule.gpu.bands import apart, long_loops, with_consumers, with_producers
from looptc.schedule.gpu.binding import bind_grid, bind_threads, fused, peel, spread
from looptc.schedule.gpu.rows import sweeps_in
from looptc.schedule.gpu.survey import BLOCK_THREADS, GpuSurvey, is_short, lanes_along, power_of_two
from looptc.schedule.legality.pinned import holds_pinned
from looptc.schedule.legality.running_totals import RunningTotal, running_totals
from looptc.targets.gpu import VECTOR_BYTES, WARP

# One thread is through fewer terms before a group has met at its barriers.
_FEWEST_TERMS = 32
# Enough rows to fill a card with a warp for each, or with a thread for each if they lie side by side.
_MANY_ROWS = 2048
_MANY_COLUMNS = 8192
# The groups that one thread scans at the levels above the first.
_FAN_IN = 16


def scan_in_tiles(survey: GpuSurvey, name: str) -> str | None:
    if scan_in(survey, survey.loop(name)) is None:
        return None
    if len(survey.independent(name)) == 1:
        name = survey.attempt(partial(_with_other_rows, survey, name)) or name
    band, loop = survey.independent(name), scan_in(survey, survey.loop(name))
    if loop is None:
        return None
    count, streams = survey.trips(*band), survey.streams(survey.loop(name))
    along = survey.traffic(streams, loop)
    if count >= _MANY_COLUMNS and min(survey.traffic(streams, row) for row in band) < along:
        return None
    threads, each, is_chained = _tile_of(survey, loop, band)
    others = [x for x in long_loops(band[-1].body) if x is not loop] if band else []
    if others and is_chained:
        return survey.distribute(name, apart(band[-1].body, [loop]))[0]
    rows = fused(survey, names_of(band))
    tiles = survey.steps.scan(_with_neighbours(survey, loop.name), _levels(threads, each))
    if not _set_consumers_apart(survey, tiles, rows):
        return None
    if rows and is_chained and len(body := survey.loop(rows[-1]).body) > 1:
        survey.distribute(rows[0], apart(body, [survey.loop(tiles)]))
        rows = names_of(survey.draft.path(tiles)[-1 - len(rows) : -1])
    together = 1 if is_chained or not rows else min(BLOCK_THREADS // threads, power_of_two(count))
    down: list[str] = []
    if rows:
        rows[-1], down = peel(survey, rows[-1], together)
    _share_tile(survey, tiles, threads)
    beside = [tree for tree in survey.siblings(tiles) if tree.name != tiles] if others else []
    for sweep in sweeps_in(survey, beside):
        spread(survey, sweep.name, [threads], _lanes(survey, tiles, sweep, threads))
    bind_threads(survey, down, "y")
    return bind_grid(survey, [*rows, tiles] if is_chained else rows) if rows or is_chained else tiles


def scan_in_group(survey: GpuSurvey, name: str, threads: int) -> None:
    """A loop of constant extent is one tile. Its threads take it in turn, as they do the loops beside it."""
    each = -(-survey.trips(survey.loop(name)) // threads)
    _share_tile(survey, survey.steps.scan(name, _levels(threads, each)), threads, most_lanes=1)


def _levels(threads: int, each: int) -> list[int]:
    return [threads // _FAN_IN, _FAN_IN, each] if threads > _FAN_IN else [threads, each]


def _tile_of(survey: GpuSurvey, loop: Loop, band: Sequence[Loop]) -> tuple[int, int, bool]:
    """A tile's threads, the terms of each, and whether the tiles are blocks that hand the total on."""
    size = sum(max(4, one.total.dtype.itemsize) for one in running_totals(loop))
    most_each = max(1, power_of_two(survey.preferences.scan_bytes // size + 1) // 2)
    length = loop.extent.constant or max(survey.trips(loop), most_each * WARP if band else 1 << 30)
    has_many_rows = survey.trips(*band) >= _MANY_ROWS
    threads = power_of_two(length // 4, 4, WARP if has_many_rows else BLOCK_THREADS)
    is_one_tile = bool(loop.extent.constant) and length <= most_each * BLOCK_THREADS
    return threads, power_of_two(-(-length // threads), most=most_each), not (has_many_rows or is_one_tile)


def _with_neighbours(survey: GpuSurvey, name: str) -> str:
    return with_producers(survey, with_consumers(survey, name))


def _with_other_rows(survey: GpuSurvey, name: str) -> str | None:
    """Merges the nests over the same rows, unless blocks would share a row that has other work along it."""
    name = _with_neighbours(survey, name)
    if (loop := scan_in(survey, survey.loop(name))) is None:
        return None
    loop, band = survey.loop(_with_neighbours(survey, loop.name)), survey.independent(name)
    return None if _tile_of(survey, loop, band)[2] and len(long_loops(band[-1].body)) > 1 else name


def scan_in(survey: GpuSurvey, loop: Loop) -> Loop | None:
    """The loop if it is a long scan, or else the only one in the rows that it goes through."""
    candidates = [x for x in [loop, *long_loops(loop.band[-1].body), *loop.band[1:]] if running_totals(x)]
    if not any(is_long_scan(survey, x) for x in candidates):
        return None
    band = survey.independent(loop.name)
    found = [x for x in (long_loops(band[-1].body) if band else [loop]) if is_long_scan(survey, x)]
    return found[0] if len(found) == 1 else None


def is_long_scan(survey: GpuSurvey, loop: Loop) -> bool:
    if loop.is_pinned or is_short(loop, _FEWEST_TERMS):
        return False
    if any(not (inner.kind in ("let", "if") or is_short(inner)) for inner in loops_in(loop.body)):
        return False
    totals = running_totals(loop)
    return bool(totals) and all(map(_may_regroup, totals)) and survey.dependence(loop.name) == "other"


def _may_regroup(one: RunningTotal) -> bool:
    """A float16 rounds too coarsely, and a group's product can overflow where the running one does not."""
    dtype = one.total.dtype
    return dtype.kind in "iu" or (dtype.itemsize > 2 and one.reduction != "prod")


def _set_consumers_apart(survey: GpuSurvey, tiles: str, rows: Sequence[str]) -> bool:
    """What scatters by the totals gets a nest of its own. Returns whether the rest is independent."""
    last = survey.loop(tiles).body[-1]
    if isinstance(last, Loop) and holds_pinned(last) and survey.dependence(last.name) != "none":
        first = next(tree for tree in last.body if isinstance(tree, Loop) or tree.target is None)
        block = first.blocks[0] if isinstance(first, Loop) else first
        survey.steps.fission(block.name, rows[0] if rows else tiles)
    inner = (tree for tree in survey.loop(tiles).body if isinstance(tree, Loop))
    return all(survey.dependence(loop.name) == "none" for loop in inner)


def _share_tile(survey: GpuSurvey, tiles: str, threads: int, most_lanes: int = VECTOR_BYTES) -> None:
    """Loops over the whole tile are dealt out alike, so what one leaves for another stays in registers."""
    loops = [tree for tree in survey.loop(tiles).body if isinstance(tree, Loop)]
    long = [loop for loop in loops if loop.extent.offset > threads]
    lanes = min((_lanes(survey, tiles, loop, threads) for loop in long), default=1)
    for loop in loops:
        if loop in long:
            spread(survey, loop.name, [threads], min(lanes, most_lanes))
            continue
        for inner in loops_in(loop.body):
            survey.tries(survey.steps.unroll, inner.name)
        survey.steps.bind(loop.name, "threadIdx.x")


def _lanes(survey: GpuSurvey, tiles: str, loop: Loop, threads: int) -> int:
    streams = [s for s in survey.streams(loop) if not survey.draft.is_local(s.element.buffer, tiles)]
    most = 1 if holds_pinned(loop) or long_loops(loop.body) else power_of_two(survey.trips(loop) // threads)
    return min(most, lanes_along(loop, streams) if streams else VECTOR_BYTES // 4)
