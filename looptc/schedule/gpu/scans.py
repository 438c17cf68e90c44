"""Scans: a tile goes through shared memory, where each thread scans a run of it.

A group of threads takes one of many rows from tile to tile. Otherwise each tile is a block, and the blocks
hand the total on. A block takes neighbouring columns together.

    for i:                    for tile:
        s += x[i]      ->         for thread: scan a run of the tile, from zero
        y[i] = s                  scan the runs' totals
                                  for thread: add what came before, and store
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from looptc.ir.loops import Loop, blocks_in, loops_in, names_of
from looptc.schedule.gpu.bands import apart, long_loops, with_consumers, with_producers
from looptc.schedule.gpu.binding import bind_grid, bind_threads, fused, peel, spread
from looptc.schedule.gpu.rows import sweeps_in
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    PLENTY_OF_BLOCKS,
    GpuSurvey,
    Stream,
    is_short,
    lanes_along,
    power_of_two,
)
from looptc.schedule.legality.pinned import holds_pinned
from looptc.schedule.legality.running_totals import RunningTotal, running_totals
from looptc.symbolic.constraints import TYPICAL_SIZE
from looptc.symbolic.index import ZERO
from looptc.targets.gpu import SECTOR_BYTES, VECTOR_BYTES, WARP

# One thread is through fewer terms before a group has met at its barriers.
FEWEST_TERMS = 32
# Enough rows to fill a card with a warp for each, or with a thread for each if they lie side by side.
MANY_ROWS = 2048
_MANY_COLUMNS = 8192
# With fewer strips of columns than this, a long scan does better with several blocks for each column.
_FEWEST_STRIPS = 32
_LONGEST_IN_FEW_STRIPS = 4096
# The terms of a column that a thread keeps in registers.
_COLUMN_RUN = 16
# The groups that one thread scans at the levels above the first. A warp then stores one row of their totals,
# with no bank conflict.
_FAN_IN = WARP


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
    if band and min(survey.traffic(streams, row) for row in band) < along:
        if count >= _MANY_COLUMNS:
            return None
        if strips := survey.attempt(partial(_scan_columns, survey, band, loop)):
            return strips
    threads, each, is_chained = _tile_of(survey, loop, band)
    others = [x for x in long_loops(band[-1].body) if x is not loop] if band else []
    if others and is_chained:
        return survey.distribute(name, apart(band[-1].body, [loop]))[0]
    rows = fused(survey, names_of(band))
    tiles = survey.steps.scan(with_neighbours(survey, loop.name), _levels(threads, each))
    if not _set_consumers_apart(survey, tiles, rows):
        return None
    if rows and is_chained and len(body := survey.loop(rows[-1]).body) > 1:
        survey.distribute(rows[0], apart(body, [survey.loop(tiles)]))
        rows = names_of(survey.draft.path(tiles)[-1 - len(rows) : -1])
    together = 1 if is_chained or not rows else min(BLOCK_THREADS // threads, power_of_two(count))
    down: list[str] = []
    if rows:
        rows[-1], down = peel(survey, rows[-1], together)
    lanes = VECTOR_BYTES
    if others and survey.loop(tiles).extent == 1:
        # A row that is one tile is read once for its other loops too, which are then all dealt out alike.
        walks = [
            x for x in long_loops([*survey.siblings(tiles), *survey.loop(tiles).body]) if x.name != tiles
        ]
        lanes = min(
            (_lanes(survey, tiles, x, threads) for x in walks if survey.trips(x) > threads), default=1
        )
        _read_once(survey, survey.draft.path(tiles)[-2].name, tiles)
    _read_once(survey, tiles, tiles)
    _share_tile(survey, tiles, threads, lanes)
    beside = [tree for tree in survey.siblings(tiles) if tree.name != tiles] if others else []
    for sweep in sweeps_in(survey, beside):
        spread(survey, sweep.name, [threads], min(lanes, _lanes(survey, tiles, sweep, threads)))
    bind_threads(survey, down, "y")
    return bind_grid(survey, [*rows, tiles] if is_chained else rows) if rows or is_chained else tiles


def _scan_columns(survey: GpuSurvey, band: list[Loop], loop: Loop) -> str | None:
    """A block takes a strip of neighbouring columns from tile to tile. Each thread has a run of one."""
    steps, streams = survey.steps, survey.streams(loop)
    *outer, column = survey.by_contiguity(band, streams)
    count, narrowest = survey.trips(*band), min(s.element.dtype.itemsize for s in streams)
    width = power_of_two(count // PLENTY_OF_BLOCKS // 2, min(WARP, SECTOR_BYTES // narrowest), WARP)
    width = min(width, power_of_two(survey.trips(column)))
    length = survey.trips(loop) if loop.extent.constant else max(survey.trips(loop), TYPICAL_SIZE)
    is_enough = count // width >= _FEWEST_STRIPS or length <= _LONGEST_IN_FEW_STRIPS
    if not is_enough or len(long_loops(band[-1].body)) > 1 or holds_pinned(loop):
        return None
    height = min(BLOCK_THREADS // width, _FAN_IN)
    each = power_of_two(-(-length // height), most=max(1, _COLUMN_RUN // len(running_totals(loop))))
    survey.arrange(names_of([*outer, column]))
    tiles = steps.scan(loop.name, [height, each])
    strips, across = steps.split(column.name, width)
    cuts = apart(body := survey.loop(across).body, [survey.loop(tiles)])
    place = sum(cut <= body.index(survey.loop(tiles)) for cut in cuts)
    ends = [across]
    for cut in reversed(cuts):
        ends.insert(1, steps.fission(blocks_in([body[cut]])[0].name, across))
    across, tiles = names_of(survey.loop(ends.pop(place)).band[:2])
    steps.reorder(tiles, across)
    body = survey.loop(across).body
    sweeps = [tree for tree in body if isinstance(tree, Loop) and survey.dependence(tree.name) == "none"]
    for part in survey.distribute(across, apart(body, sweeps)):
        _, *inside = survey.loop(part).band
        down = []
        if inside and survey.dependence(inside[0].name) == "none":
            down = [peel(survey, inside[0].name, inside[0].extent.offset // height or 1)[0]]
        for inner in loops_in(survey.loop([part, *down][-1]).body):
            survey.tries(steps.unroll, inner.name)
        survey.arrange([*down, part])
        bind_threads(survey, [*down, part])
    for end in ends:
        steps.bind(end, "threadIdx.x")
    return bind_grid(survey, [*names_of(outer), strips])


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
    has_many_rows = survey.trips(*band) >= MANY_ROWS
    threads = power_of_two(length // 4, 4, WARP if has_many_rows else BLOCK_THREADS)
    is_one_tile = bool(loop.extent.constant) and length <= most_each * BLOCK_THREADS
    return threads, power_of_two(-(-length // threads), most=most_each), not (has_many_rows or is_one_tile)


def with_neighbours(survey: GpuSurvey, name: str) -> str:
    return with_producers(survey, with_consumers(survey, name))


def _with_other_rows(survey: GpuSurvey, name: str) -> str | None:
    """Merges the nests over the same rows, unless blocks would share a row that has other work along it."""
    name = with_neighbours(survey, name)
    if (loop := scan_in(survey, survey.loop(name))) is None:
        return None
    loop, band = survey.loop(with_neighbours(survey, loop.name)), survey.independent(name)
    return None if _tile_of(survey, loop, band)[2] and len(long_loops(band[-1].body)) > 1 else name


def scan_in(survey: GpuSurvey, loop: Loop) -> Loop | None:
    """The loop if it is a long scan, or else the only one in the rows that it goes through."""
    candidates = [x for x in [loop, *long_loops(loop.band[-1].body), *loop.band[1:]] if running_totals(x)]
    if not any(is_long_scan(survey, x) for x in candidates):
        return None
    band = survey.independent(loop.name)
    found = [x for x in (long_loops(band[-1].body) if band else [loop]) if is_long_scan(survey, x)]
    return found[0] if len(found) == 1 else None


def is_long_scan(survey: GpuSurvey, loop: Loop, short: int = FEWEST_TERMS) -> bool:
    if loop.is_pinned or is_short(loop, short):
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


def _read_once(survey: GpuSurvey, home: str, tiles: str) -> None:
    """What several loops in `home` read, such as the terms and the totals' consumers, stays in registers."""
    loop, first = survey.loop(home), {tiles: ZERO}
    inner = (
        replace(s, loops=tuple(x for x in s.loops if x is loop or x.name != tiles))
        for s in survey.streams(loop)
    )
    reads = [s for s in inner if not s.writes and len(s.loops) == 2 and s.moves_with(s.loops[1])]
    for buffer in dict.fromkeys(s.element.buffer for s in reads):
        own = [s for s in reads if s.element.buffer is buffer]
        places = {s.element.address.substitute(first | {s.loops[1].name: ZERO}) for s in own}
        if len({s.loops[1] for s in own}) > 1 and len(places) == 1 and all(map(_runs_forward, own)):
            readers = [block.name for block in loop.blocks if buffer in block.buffers]
            survey.tries(survey.steps.cache_read, readers, buffer.name, home)


def _runs_forward(stream: Stream) -> bool:
    """Whether a copy of what a tile reads lies as the tile does."""
    element, name = stream.element, stream.loops[1].name
    moving = [at for at in element.indices if name in at.variables]
    return not (element.is_gather or element.guard) and [at.slope(name) for at in moving] == [1]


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
