"""Recurrences along rows: a thread takes each row in order, and the block passes them through shared memory.

    for i: for t:                  for tile of rows: for strip of t:
        s = a * s + x[i, t]   ->       copy the tile of x, in the order of memory
        y[i, t] = s                    threadIdx for i: for t: the recurrence, on the copies
                                       copy the tile of y back

A short row is one strip. A long one that can be regrouped is left to the rule for scans.
"""

from __future__ import annotations

from functools import partial

from looptc.ir.analysis.work import operations
from looptc.ir.loops import Loop, loops_in, names_of
from looptc.ir.statements import Element, loads
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.binding import bind_grid, fused, spread_tile, unroll_in_thread
from looptc.schedule.gpu.scans import FEWEST_TERMS, MANY_ROWS, is_long_scan, with_neighbours
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    PLENTY_OF_BLOCKS,
    SHARED_BUDGET,
    GpuSurvey,
    Stream,
    is_flat,
    is_short,
    power_of_two,
)
from looptc.schedule.gpu.tilings import has_odd_symbolic_rows
from looptc.schedule.legality.pinned import holds_pinned
from looptc.schedule.primitives.caching import is_recurrence
from looptc.targets.gpu import VECTOR_BYTES, WARP

# Where rows are many, a thread takes one this long. A small group would waste parts of its sectors.
_LONGEST_OF_MANY = 64
# The columns of a long row that pass through shared memory together: a cache line of float32.
_STRIP = 32
# A step that looks further back would fill the registers with columns that it does not use.
_FURTHEST_BACK = 8
# The steps whose operands a lone thread keeps in registers, if they are no larger and no heavier than this.
_AHEAD = 16
_MOST_AHEAD_BYTES = 256
_HEAVIEST_STEP = 32


def recur_along_rows(survey: GpuSurvey, name: str) -> str | None:
    band = survey.independent(name)
    longest = _LONGEST_OF_MANY if survey.trips(*band) >= MANY_ROWS else FEWEST_TERMS
    loops = [x for x in band[-1].body if isinstance(x, Loop) and survey.dependence(x.name) == "other"]
    scans = [x for x in loops if is_short(x, longest)] or [x for x in loops if not is_long_scan(survey, x)]
    if len(scans) != 1 or holds_pinned(band[0]) or survey.trips(*band) < WARP:
        return None
    (scan,), streams = scans, survey.streams(band[0])
    if not is_flat(scan) and any(scan in s.loops for s in streams):
        return None
    if survey.traffic(streams, scan) >= min(survey.traffic(streams, row) for row in band):
        return None
    is_long = not is_short(scan, longest)
    name = name if is_long else with_neighbours(survey, name)
    *outer, row = fused(survey, names_of(survey.independent(name)))
    if not _staged(survey, survey.loop(row)):
        return None
    if not all(is_short(x, longest) or x.name == scan.name for x in loops_in(survey.loop(row).body)):
        return None
    tile = _long_rows(survey, row, scan.name) if is_long else _short_rows(survey, row)
    return tile and bind_grid(survey, [*outer, tile])


def _short_rows(survey: GpuSurvey, row: str) -> str | None:
    streams = _staged(survey, survey.loop(row))
    most = _most_rows(sum(survey.trips(s.loops[1]) * s.element.dtype.itemsize for s in streams))
    if most < WARP:
        return None
    tile, row = survey.steps.split(row, threads := power_of_two(survey.trips(survey.loop(row)), WARP, most))
    for stream in streams:
        _stage(survey, stream, tile, row)
    _bind_tile(survey, tile, row, threads, together=False)
    return tile


def _long_rows(survey: GpuSurvey, row: str, scan: str) -> str | None:
    steps, streams, count = survey.steps, _staged(survey, survey.loop(row)), survey.trips(survey.loop(row))
    # Elements that are copied one by one need registers for their addresses.
    width = _STRIP // 2 if any(has_odd_symbolic_rows(s.element) for s in streams) else _STRIP
    most = _most_rows(width * sum(s.element.dtype.itemsize for s in streams))
    if most < WARP or any(survey.step(s.element, scan) not in (1, -1) for s in streams):
        return None
    tile, row = steps.split(row, threads := power_of_two(count // (4 * PLENTY_OF_BLOCKS), WARP, most))
    strips = _in_strips(survey, scan, width, max(streams, key=lambda stream: stream.writes).element)
    steps.reorder(strips, row)
    row = survey.loop(strips).body[0].name
    for stream in _staged(survey, survey.loop(row)):
        # A padded copy moves whole vectors, even where the steps start or end inside one.
        _stage(survey, stream, strips, row, multiple=VECTOR_BYTES // stream.element.dtype.itemsize)
    if any(survey.trips(x) > width + _FURTHEST_BACK for x in loops_in(survey.loop(row).body)):
        return None
    for copy in loop_names(survey.loop(strips).body):
        if copy != row and survey.trips(survey.loop(copy).band[-1]) > width:
            survey.attempt(partial(_cut_at_strip, survey, copy, width))
    _bind_tile(survey, strips, row, threads, together=True)
    for end in loop_names(survey.loop(tile).body):
        if end != strips:
            steps.bind(end, "threadIdx.x")
    if count < PLENTY_OF_BLOCKS * BLOCK_THREADS:
        # Too few warps are there to hide each other's waits for memory.
        survey.tries(steps.pipeline, strips, survey.preferences.stages)
    return tile


def _most_rows(size: int) -> int:
    """How many rows of so many bytes a block can take."""
    return min(power_of_two(SHARED_BUDGET // size + 1) // 2, BLOCK_THREADS)


def _bind_tile(survey: GpuSurvey, home: str, row: str, threads: int, together: bool) -> None:
    for copy in loop_names(survey.loop(home).body):
        if copy != row:
            spread_tile(survey, copy, [threads], together=together)
    for inner in filter(is_flat, loops_in(survey.loop(row).body)):
        # Rows of an even length need vectors to miss each other's banks.
        unroll_in_thread(survey, inner)
    survey.steps.bind(row, "threadIdx.x")


def load_ahead(survey: GpuSurvey, name: str) -> str | None:
    """A thread that takes a long recurrence alone loads a strip of terms before it waits for the first."""
    loop = survey.loop(name)
    if not is_flat(loop) or survey.trips(loop) < 4 * _AHEAD or survey.dependence(name) != "other":
        return None
    streams = _staged(survey, loop, 1)
    size = sum(max(4, s.element.dtype.itemsize) for s in streams)
    is_light = sum(map(operations, loop.blocks)) <= _HEAVIEST_STEP and _AHEAD * size <= _MOST_AHEAD_BYTES
    if not is_light or not streams or any(s.element.is_gather for s in streams):
        return None
    strips, inner = survey.steps.split(name, _AHEAD)
    for stream in _staged(survey, survey.loop(inner), 1):
        if not stream.writes or is_recurrence(stream.block):
            _stage(survey, stream, strips)
    for part in loops_in(survey.loop(strips).body):
        if survey.trips(part) > _AHEAD + _FURTHEST_BACK:
            return None
        survey.steps.unroll(part.name)
    return strips


def _staged(survey: GpuSurvey, loop: Loop, depth: int = 2) -> list[Stream]:
    """The accesses that move with all of `depth` loops. One copy serves a window, or a whole recurrence."""
    streams = [s for s in survey.streams(loop) if len(s.loops) == depth and all(map(s.moves_with, s.loops))]
    carried = {s.element.buffer: s for s in streams if s.writes and is_recurrence(s.block)}
    kept = (s for s in streams if carried.get(s.element.buffer, s) is s)
    return list({(s.block, s.element.buffer, s.writes): s for s in kept}.values())


def _in_strips(survey: GpuSurvey, name: str, width: int, element: Element) -> str:
    """Returns the loop over strips, which start at multiples of their width along the element's row."""
    first = element.indices[-1].substitute({name: survey.loop(name).start}).offset
    lead = (first if survey.step(element, name) == 1 else -1 - first) % width
    strips, inner = survey.steps.split(name, width)
    if not lead:
        return strips
    blocks = [block.name for block in survey.loop(strips).blocks]
    positions = [f"{strips} + ({inner} + {lead}) // {width}", f"({inner} + {lead}) % {width}"]
    return survey.steps.transform(strips, [(dict.fromkeys(blocks, positions), blocks)])[0]


def _cut_at_strip(survey: GpuSurvey, copy: str, width: int) -> list[str]:
    """What a recurrence reads of the strip before is copied apart, so that the rest goes in vectors."""
    columns = survey.loop(copy).band[-1]
    (source,) = loads(columns.blocks[0].statement)
    first = source.indices[-1].substitute({columns.name: columns.start}).offset
    survey.steps.cut(columns.name, str(columns.start + (-first % width or width)))
    depth, blocks = len(survey.draft.path(copy)) - 1, survey.loop(copy).blocks
    # Unlike `fission`, this gives each part loops that are no longer than it needs.
    return survey.steps.transform(copy, [({x.name: list(x.axes[depth:])}, [x.name]) for x in blocks])


def _stage(survey: GpuSurvey, stream: Stream, *homes: str, multiple: int | None = None) -> None:
    """Gives the access a copy in each of the loops, from the outside in."""
    block, array = stream.block.name, stream.element.buffer.name
    for home in homes:
        if stream.writes:
            survey.steps.cache_write(block, home)
        else:
            array = survey.steps.cache_read(block, array, home, multiple=multiple)
