"""Kernels in which each thread works alone, on a few neighbouring results.

for i: y[i] = f(x[i])   ->   blockIdx for io:
                                 threadIdx for t: y[4 at t] = f(x[4 at t])
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from math import gcd

from looptc.ir.analysis.work import operations
from looptc.ir.loops import Loop, names_of
from looptc.ir.statements import Holds, subexpressions
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.bands import long_loops
from looptc.schedule.gpu.binding import (
    aligned_lanes,
    bind_grid,
    bind_threads,
    fused,
    in_aligned_vectors,
    peel,
    write_out,
)
from looptc.schedule.gpu.survey import (
    PLENTY_OF_BLOCKS,
    PLENTY_OF_THREADS,
    SHORT_LOOP,
    GpuSurvey,
    Stream,
    is_flat,
    is_short,
    lanes_along,
    power_of_two,
)
from looptc.schedule.legality.pinned import holds_pinned
from looptc.targets.gpu import SECTOR_BYTES, WARP

# Instructions in all the copies of a thread's body. More would crowd the registers and the instruction cache.
_BODY_BUDGET = 1200
# The bytes of a temporary of which a thread can hold one for each of several results.
_LARGEST_LOCAL = 32
# Rows share a broadcast operand until it is this small a part of the traffic, or they are this many.
_STREAMED_PER_BROADCAST = 8
_MOST_ROWS = 8
# Beside vectors that start anywhere, the operand is read an element at a time, so more rows share it.
_MOST_ODD_ROWS = 32
# A thread has at most this many accesses to one array on their way from memory.
_MOST_PASSES = 4
# A row that leaves more than this part of its blocks' threads idle is fused with the loop around it.
_MOST_IDLE = 1 / 16


def map_to_threads(survey: GpuSurvey, name: str) -> str | None:
    if not (band := survey.independent(name)):
        return None
    inner = band[-2:]
    if len(band) > 2 and survey.trips(*inner) < 2 * WARP and not all(loop.extent.constant for loop in inner):
        # A block spans two loops, which here would leave most of its threads idle.
        name = fused(survey, names_of(band))[0]
    aligned = survey.attempt(lambda: _map_aligned(survey, name))
    return aligned or survey.attempt(lambda: _map(survey, name, True)) or _map(survey, name, False)


def _map_aligned(survey: GpuSurvey, name: str) -> str | None:
    """For long rows that start anywhere. The first threads of each row also take its head and tail."""
    *outer, row = survey.independent(name)
    steps, streams = survey.steps, [s for s in survey.streams(row) if s.moves_with(row)]
    if not 1 <= len(outer) <= 2 or not is_flat(row) or lanes_along(row, streams) > 1:
        return None
    start_alike = aligned_lanes(survey, row, streams) > 1
    moving = [stream for stream in streams if start_alike or stream.moves_with(outer[-1])]
    if (lanes := aligned_lanes(survey, row, moving)) == 1:
        return None
    grid, repeated = names_of(outer), [stream for stream in streams if stream not in moving]
    if repeated:
        # Rows that are `lanes` apart start alike, so a thread keeps its few elements of a bias for many.
        count = min(_MOST_ODD_ROWS, survey.trips(*outer, row) // lanes // PLENTY_OF_THREADS)
        if count < _MOST_PASSES or survey.trips(outer[-1]) < count * lanes:
            return None
        turns, phase = steps.split(grid.pop(), lanes)
        tile, rows = steps.split(turns, power_of_two(count + 1) // 2)
        grid += [tile, phase]
        survey.arrange([*grid, row.name, rows])
    ((ends, vectors),) = in_aligned_vectors(survey, [row.name], moving[0].element.buffer, lanes)
    if repeated:
        _, vector, down = names_of(survey.loop(vectors).band)
        for stream in repeated:
            steps.cache_read(stream.block.name, stream.element.buffer.name, vector)
        steps.unroll(down, jam=_MOST_PASSES)
        # Each element of those rows' ends has a thread of its own.
        down = steps.merge(*loop_names(survey.loop(ends).body))
        steps.reorder(down, ends)
        ends = steps.fuse(down, ends)
    vectors = steps.merge(ends, vectors)
    threads = power_of_two(survey.trips(survey.loop(vectors)), 2 * WARP, survey.preferences.block_threads)
    tiles, across = steps.split(vectors, threads)
    bind_grid(survey, [*grid, tiles])
    bind_threads(survey, [across])
    return across


def _map(survey: GpuSurvey, name: str, together: bool) -> str:
    """`together` says that a thread may take several results."""
    steps, loop = survey.steps, survey.loop(name)
    streams, band = survey.streams(loop), survey.independent(name)
    sides = _sides(survey, band, streams) if together else []
    *outer, row = survey.by_contiguity([axis for axis in band if axis not in sides], streams)
    room = _BODY_BUDGET // (_instructions(survey, band[-1]) * survey.trips(*sides))
    if (
        not together
        or holds_pinned(loop)
        or any(survey.bytes_in(b, band[-1]) > _LARGEST_LOCAL for b in survey.locals_of(loop))
    ):
        room = 1
    is_serial = bool(long_loops(band[-1].body))
    if is_serial:
        room = min(room, survey.trips(*band) * 4 // PLENTY_OF_THREADS)
    lanes = min(lanes_along(row, streams), power_of_two(room))
    room //= lanes

    grid, along, copies = names_of(outer), row.name, names_of(sides)
    part = _part_length(row)
    if part and part % lanes == 0 and row.extent.offset // part <= room:
        parts, along = steps.split(along, part)
        copies, room = [parts, *copies], room * part // row.extent.offset
    shared, count = _rows_that_share(survey, outer, row, streams, room)
    if len(outer) > 2 and not all(axis.extent.constant for axis in outer):
        # A grid has three axes, and symbolic loops no longer fuse once one of them is split.
        whole = shared or outer[-1]
        grid.remove(whole.name)
        survey.arrange([*grid, whole.name, *copies, along])
        grid = [*fused(survey, grid), whole.name]
    if shared is not None:
        grid[grid.index(shared.name)], rows = peel(survey, shared.name, count)
        copies = [*rows, *copies]
    along, vector = peel(survey, along, lanes)
    survey.arrange([*grid, along, *copies, *vector])

    loaded = lanes * sum(s.element.dtype.itemsize for s in streams if not s.writes and s.moves_with(row))
    wanted = min(
        _MOST_PASSES,
        room,
        survey.preferences.bytes_in_flight // max(1, loaded),
        survey.trips(*band) // lanes // PLENTY_OF_THREADS,
    )
    passes = 1 if copies or is_serial else max(1, wanted)
    result = _bind(survey, grid, along, passes)
    for inner in copies:
        write_out(survey, inner)
    for inner in vector:
        steps.vectorize(inner, lanes)
    return result


def _bind(survey: GpuSurvey, grid: list[str], along: str, passes: int) -> str:
    """Cuts blocks from the innermost loops. A thread takes `passes` iterations, a row of threads apart."""
    steps = survey.steps
    total = survey.trips(*map(survey.loop, [*grid, along]))
    threads = power_of_two(total // (2 * PLENTY_OF_BLOCKS), 2 * WARP, survey.preferences.block_threads)
    while grid and (length := survey.loop(along).extent.constant):
        if -length % (threads * passes) <= length * _MOST_IDLE:
            break
        if len(both := fused(survey, [grid[-1], along])) > 1:
            break
        grid, along = grid[:-1], both[0]
    width = power_of_two(survey.trips(survey.loop(along)), SECTOR_BYTES // 4, threads) if grid else threads
    passes = max(1, min(passes, survey.trips(survey.loop(along)) // width))
    outer, across = steps.split(along, width)
    outer, copies = peel(survey, outer, passes)
    down: list[str] = []
    if width < threads:
        grid[-1], down = peel(survey, grid[-1], threads // width)
    survey.arrange([*grid, outer, *down, across, *copies])
    bind_grid(survey, [*grid, outer])
    bind_threads(survey, [*down, across])
    for inner in copies:
        write_out(survey, inner)
    return across


def _instructions(survey: GpuSurvey, loop: Loop) -> int:
    """The length of the body's code, with its short loops written out."""
    return sum(
        _instructions(survey, tree) * (survey.trips(tree) if is_short(tree) else 1)
        if isinstance(tree, Loop)
        else 1 + operations(tree) + len(tree.accesses)
        for tree in loop.body
    )


def _sides(survey: GpuSurvey, band: Sequence[Loop], streams: Sequence[Stream]) -> list[Loop]:
    """The short loops that a thread takes whole, such as a pixel's channels.

    One walks along memory in a large array, and fills no vector or crosses another array. The rest stay near.
    """
    large = [stream for stream in streams if len(stream.element.variables) > 1]
    strides = {loop: [survey.stride(s, loop) for s in large] for loop in band if is_short(loop)}
    along = [loop for loop, steps in strides.items() if any(0 < step < SECTOR_BYTES for step in steps)]
    near = [loop for loop in along if max(strides[loop]) < SECTOR_BYTES]
    odd = [loop for loop in along if loop not in near or survey.trips(loop).bit_count() > 1]
    sides = [loop for loop in along if loop is odd[-1] or loop in near] if odd else []
    return sides if len(sides) < len(band) else []


def _part_length(row: Loop) -> int | None:
    """The length of the equal parts that a concatenation makes of the row.

    A thread that takes the same place in each never diverges, and loads once what the parts share.
    """
    length = row.extent.constant or 0
    for block in row.blocks:
        for part in subexpressions(block.statement.value):
            for bound in part.guard if isinstance(part, Holds) else ():
                if bound.variables == {row.name} and (slope := bound.slope(row.name)) in (1, -1):
                    length = gcd(length, bound.offset + (slope == -1))
    return (
        length
        if row.extent.constant and row.start == 0 and length < row.extent.offset <= SHORT_LOOP * length
        else None
    )


def _rows_that_share(
    survey: GpuSurvey, outer: Sequence[Loop], row: Loop, streams: Sequence[Stream], room: int
) -> tuple[Loop | None, int]:
    """The loop along which most of the loads repeat, and how many of its iterations a thread should take."""
    best: tuple[tuple[int, int, int], Loop | None, int] = (0, 0, 0), None, 1
    # A warp covers many rows that are this short.
    near = [row, *outer[-1:]] if is_short(row) else [row]
    for loop in outer:
        sizes: dict[bool, dict[object, int]] = defaultdict(dict)
        for stream in streams:
            if any(map(stream.moves_with, near)):
                element = stream.element
                sizes[stream.moves_with(loop)][element.buffer, stream.writes] = element.dtype.itemsize
        repeated, streamed = (sum(sizes[moves].values()) for moves in (False, True))
        wanted = min(_MOST_ROWS, room, -(-_STREAMED_PER_BROADCAST * repeated // max(1, streamed)))
        trips = survey.trips(loop)
        if wanted > 1 and trips > 1:
            even = (n for n in range(wanted, min(room, wanted * 3 // 2) + 1) if loop.extent % n == 0)
            count = next(even, min(wanted, trips))
            best = max(best, ((repeated, min(count, wanted), -count), loop, count), key=lambda one: one[0])
    return best[1:]
