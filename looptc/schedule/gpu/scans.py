"""Scans: a tile goes through shared memory, where each thread scans a run of it.

A group of threads takes one of many rows from tile to tile. Otherwise each tile is a block, and the blocks
hand the total on.
"""

from __future__ import annotations

from collections.abc import Sequence

from looptc.ir.loops import Loop
from looptc.schedule.gpu.bands import apart, long_loops, with_producers
from looptc.schedule.gpu.binding import bind_grid, fused, peel, spread
from looptc.schedule.gpu.survey import BLOCK_THREADS, GpuSurvey, is_short, lanes_along, names_of, power_of_two
from looptc.schedule.legality.pinned import holds_pinned, loops_in
from looptc.schedule.legality.running_totals import running_totals
from looptc.targets.gpu import WARP

# One thread is through fewer terms before a group has met at its barriers.
_FEWEST_TERMS = 32
# Enough rows to fill a card with a warp for each, or with a thread for each if they lie side by side.
_MANY_ROWS = 2048
_MANY_COLUMNS = 8192
# The groups that one thread scans at the levels above the first.
_FAN_IN = 16


def scan_in_tiles(survey: GpuSurvey, name: str) -> str | None:
    band = survey.independent(name)
    loops = long_loops(band[-1].body) if band else [survey.loop(name)]
    if len(loops) != 1 or not _is_long_scan(survey, loops[0]):
        return None
    (loop,), count = loops, survey.trips(*band)
    streams = survey.streams(survey.loop(name))
    if count >= _MANY_COLUMNS and min(survey.traffic(streams, a) for a in band) < survey.traffic(
        streams, loop
    ):
        return None
    size = sum(max(4, one.total.dtype.itemsize) for one in running_totals(loop))
    most_each = max(1, power_of_two(survey.preferences.scan_bytes // size + 1) // 2)
    length = loop.extent.constant or max(survey.trips(loop), most_each * WARP if band else 1 << 30)
    is_chained = count < _MANY_ROWS and (not loop.extent.constant or length > most_each * BLOCK_THREADS)
    threads = power_of_two(length // 4, 4, WARP if count >= _MANY_ROWS else BLOCK_THREADS)
    each = power_of_two(-(-length // threads), most=most_each)
    groups = [threads // _FAN_IN, _FAN_IN] if threads > _FAN_IN else [threads]
    rows = fused(survey, names_of(band))
    tiles = survey.steps.scan(with_producers(survey, loop.name), [*groups, each])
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
    for inner in down:
        survey.steps.bind(inner, "threadIdx.y")
    return bind_grid(survey, [*rows, tiles] if is_chained else rows) if rows or is_chained else tiles


def _is_long_scan(survey: GpuSurvey, loop: Loop) -> bool:
    if loop.is_pinned or is_short(loop, _FEWEST_TERMS):
        return False
    if any(not (inner.kind in ("let", "if") or is_short(inner)) for inner in loops_in(loop.body)):
        return False
    totals = running_totals(loop)
    # NumPy's running float16 is rounded so coarsely that another order gives another answer.
    is_fine = all(one.total.dtype.itemsize > 2 or one.total.dtype.kind in "iu" for one in totals)
    return bool(totals) and is_fine and survey.dependence(loop.name) == "other"


def _set_consumers_apart(survey: GpuSurvey, tiles: str, rows: Sequence[str]) -> bool:
    """What scatters by the totals gets a nest of its own. Returns whether the rest is independent."""
    last = survey.loop(tiles).body[-1]
    if isinstance(last, Loop) and holds_pinned(last) and survey.dependence(last.name) != "none":
        first = next(tree for tree in last.body if isinstance(tree, Loop) or tree.target is None)
        block = first.blocks[0] if isinstance(first, Loop) else first
        survey.steps.fission(block.name, rows[0] if rows else tiles)
    inner = (tree for tree in survey.loop(tiles).body if isinstance(tree, Loop))
    return all(survey.dependence(loop.name) == "none" for loop in inner)


def _share_tile(survey: GpuSurvey, tiles: str, threads: int) -> None:
    for loop in [tree for tree in survey.loop(tiles).body if isinstance(tree, Loop)]:
        if loop.extent.offset <= threads:
            for inner in loops_in(loop.body):
                survey.tries(survey.steps.unroll, inner.name)
            survey.steps.bind(loop.name, "threadIdx.x")
        else:
            streams = [s for s in survey.streams(loop) if not survey.draft.is_local(s.element.buffer, tiles)]
            lanes = 1 if holds_pinned(loop) else lanes_along(loop, streams)
            spread(survey, loop.name, [threads], min(lanes, loop.extent.offset // threads))
