"""Light stencils: a block copies its window to shared memory, and each thread computes a tile in registers.

for i: t[i] = f(x[i])           ->   blockIdx for tile:
for j: y[j] = t[j] + t[j + 1]            threadIdx for i: shared[4 at i] = x[4 at i]
                                         threadIdx for j: y[4 at j] = f(shared[...]) + f(shared[... + 1])

A thread's results share what they have in common, so an inlined producer is repeated only at its tile's edge.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from looptc.ir.analysis.work import cost_of, operations
from looptc.ir.loops import Block, Loop, block_paths, loops_in, names_of
from looptc.ir.statements import Apply, Buffer, Element, Number, loads, subexpressions
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.bands import long_loops
from looptc.schedule.gpu.binding import bind_grid, bind_threads, peel, spread, spread_tile, write_out
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    PLENTY_OF_BLOCKS,
    SHARED_BUDGET,
    GpuSurvey,
    is_flat,
    is_short,
    lanes_along,
    power_of_two,
)
from looptc.symbolic.index import ZERO, Index
from looptc.targets.gpu import SECTOR_BYTES, VECTOR_BYTES, WARP

# A row of a tile is a warp's vectors, beside which the halo's sectors are few.
_ROW_BYTES = WARP * VECTOR_BYTES
_MOST_LANES = 4
# The rows of threads in a block that has all those lanes.
_RUNS = BLOCK_THREADS // WARP
# The halo may make a window, or a producer's tile, this many times the size of the tile of results.
MOST_GROWTH = 2
# The instructions of one result with its producers inlined, before neighbours share any.
_MOST_INLINED = 400
# Stages in shared memory also cost barriers and subscripts, so inlining may do this much more arithmetic.
_MOST_REPEATED = 1.25
# A filter's thread takes this many vectors of results through this many taps, if each tap is this light.
_FILTER_PASSES = 2
_TAPS_AT_ONCE = 32
_HEAVIEST_TAP = 24


def tile_in_registers(
    survey: GpuSurvey, outer: list[Loop], tiled: list[Loop], channels: list[Loop]
) -> str | None:
    """`tiled` are the loops over rows and along a row, and `channels` has any short one inside them."""
    steps, depth, top = survey.steps, survey.trips(*channels), [*outer, *tiled][0].name
    if len(tiled) < 2 or not is_flat(survey.loop([*tiled, *channels][-1].name)):
        return None
    if (staged := _inline_producers(survey, top)) is None:
        return None
    loop = survey.loop(top)
    windows = [
        b for b, count in taps_in(survey, loop).items() if count > 1 and b not in survey.locals_of(loop)
    ]
    if not windows:
        return None
    itemsize = max(4, *(buffer.dtype.itemsize for buffer in loop.buffers))
    width = power_of_two(survey.trips(tiled[1]), WARP, power_of_two(_ROW_BYTES // itemsize // depth))
    height = min(_RUNS * survey.preferences.stencil_rows, power_of_two(survey.trips(tiled[0]), _RUNS))
    size = width * depth * sum(buffer.dtype.itemsize for buffer in windows)
    # A small image needs blocks, and the halo needs room too.
    height //= 2 if survey.trips(*outer, *tiled) < height * width * PLENTY_OF_BLOCKS else 1
    while height > _RUNS and 4 * height * size > 3 * SHARED_BUDGET:
        height //= 2
    *tiles, rows, along = steps.tile(names_of(tiled), [height, width])
    # Whole sectors of pixels would take up to eight more pixels on each side.
    unit = VECTOR_BYTES if channels else SECTOR_BYTES
    copies = [copy_window(survey, tiles[-1], buffer, unit) for buffer in windows]
    tile = survey.loop(tiles[-1])
    sizes = [survey.points(copy) for copy in tile.body[:-1]]
    held = sum(size * buffer.dtype.itemsize for size, buffer in zip(sizes, windows, strict=True))
    if max(sizes) > MOST_GROWTH * height * width * depth or held > SHARED_BUDGET:
        return None

    along = steps.fuse(along, channels[0].name) if channels else along
    lanes = _lanes(survey, survey.loop(along))
    across = width * depth // lanes
    down = max(
        1, min(height // survey.preferences.stencil_rows, power_of_two(BLOCK_THREADS // across + 1) // 2)
    )
    if _work(survey, survey.loop(rows), height // down, lanes) > _MOST_REPEATED * staged:
        return None
    for copy in copies:
        axes = steps.loops(copy)[len(survey.draft.path(tiles[-1])) :]
        if channels and len(axes) > 2:
            steps.fuse(*axes[-2:])
    for copy in loop_names(survey.loop(tiles[-1]).body)[:-1]:
        spread_tile(survey, copy, [down, across], together=True)
    (runs, run), (along, vector) = peel(survey, rows, height // down), peel(survey, along, lanes)
    survey.arrange([runs, along, *run, *vector])
    for inner in run:
        write_out(survey, inner)
    for inner in vector:
        steps.vectorize(inner, lanes)
    bind_threads(survey, [runs, along])
    return bind_grid(survey, [*names_of(outer), *tiles])


def filter_in_registers(survey: GpuSurvey, row: Loop) -> str | None:
    """For a loop that slides along one long row. A thread's vectors of results share each tap and weight."""
    steps, taps = survey.steps, long_loops(row.body)
    windows = [buffer for buffer, count in taps_in(survey, row).items() if count > 1]
    if len(taps) != 1 or not is_flat(taps[0]) or len(windows) != 1 or _size(row.blocks) > _HEAVIEST_TAP:
        return None
    lanes = VECTOR_BYTES // max(4, *(buffer.dtype.itemsize for buffer in row.buffers))
    width = BLOCK_THREADS * lanes * _FILTER_PASSES
    if survey.trips(row) < width * PLENTY_OF_BLOCKS:
        return None
    tile, along = steps.split(row.name, width)
    copy = copy_window(survey, tile, windows[0], SECTOR_BYTES)
    if survey.trips(fetch := survey.loop(steps.loops(copy)[-1])) < width:
        return None
    # Where the row may end inside a vector, each element has a test of its own, and so its own load.
    is_whole = windows[0].shape[-1] % lanes == 0
    spread(survey, fetch.name, [BLOCK_THREADS], lanes if is_whole else 1, together=True)
    along, vector = steps.split(along, lanes)
    passes, threads = steps.split(along, BLOCK_THREADS)
    steps.reorder(threads, passes)
    home, tap = passes, taps[0].name
    if not is_short(taps[0], _TAPS_AT_ONCE):
        home, tap = steps.split(tap, _TAPS_AT_ONCE)
        steps.reorder(home, vector)
    steps.cache_read(
        [block.name for block in taps[0].blocks if windows[0] in block.buffers], copy, home, multiple=lanes
    )
    steps.unroll(tap)
    for inner in loops_in(survey.loop(threads).body):
        if inner.name != tap and (inner.name == passes or inner.name != home):
            write_out(survey, inner.name)
    bind_threads(survey, [threads])
    return bind_grid(survey, [tile])


def _size(blocks: Sequence[Block]) -> int:
    return sum(operations(block) + len(block.accesses) for block in blocks)


def _inline_producers(survey: GpuSurvey, name: str) -> int | None:
    """Returns the instructions of one result in all the stages that it had, or None if some must stay."""
    staged = _size(survey.loop(name).blocks)
    for block in reversed(survey.draft.program.blocks):
        loop, made = survey.loop(name), block.result
        if not made or made.role != "temporary" or made not in loop.buffers or name in block.axes:
            continue
        users = survey.draft.users(made)
        if (
            block.reduction
            or not block.axes
            or any(x.name != block.name and name not in x.axes for x in users)
        ):
            continue
        if (
            not survey.tries(survey.steps.inline, block.name)
            or _size(survey.loop(name).blocks) > _MOST_INLINED
        ):
            return None
        staged += _size([block])
    return staged


def copy_window(survey: GpuSurvey, tile: str, buffer: Buffer, unit: int | None = None) -> str:
    """One copy for all the tile's reads. Its rows start and end at multiples of any `unit` of bytes."""
    blocks = survey.loop(tile).blocks
    readers = [block.name for block in blocks if any(x.buffer is buffer for x in loads(block.statement))]
    multiple = None if unit is None else unit // buffer.dtype.itemsize
    return survey.steps.cache_read(readers, buffer.name, tile, multiple=multiple)


def _lanes(survey: GpuSurvey, along: Loop) -> int:
    """As many as make all accesses whole vectors. Part of one would be read at a stride, across few banks."""
    streams = [stream for stream in survey.streams(along) if stream.moves_with(along)]
    starts: dict[tuple[Buffer, Index], set[int]] = defaultdict(set)
    for element in (stream.element for stream in streams):
        address = element.address
        starts[element.buffer, address - address.offset].add(address.offset // element.dtype.itemsize)
    lanes = min([_MOST_LANES, *(lanes_along(along, [stream]) for stream in streams if stream.writes)])
    while lanes > 1 and not all(_fills_vectors(along, *key, first, lanes) for key, first in starts.items()):
        lanes //= 2
    return lanes


def _fills_vectors(along: Loop, buffer: Buffer, base: Index, starts: set[int], lanes: int) -> bool:
    itemsize, read = buffer.dtype.itemsize, {start + lane for start in starts for lane in range(lanes)}
    is_aligned = base.substitute({along.name: ZERO}) % (lanes * itemsize) == 0
    is_whole = len(read) == lanes * len({place // lanes for place in read})
    return base.slope(along.name) == itemsize and is_aligned and is_whole


def _work(survey: GpuSurvey, rows: Loop, run: int, lanes: int) -> float:
    """The arithmetic for each of a thread's results, if equal expressions are computed once."""
    _, along = names_of(rows.band)
    local, known = survey.locals_of(rows), dict[object, int]()
    work = 0
    for (row, lane), block in product(product(range(run), range(lanes)), rows.blocks):
        place = {rows.name: Index.of(rows.name) + row, along: Index.of(along) + lane}
        numbers: dict[object, int] = {}
        for part in subexpressions(block.statement.value):
            key: object = part.value.tobytes() if isinstance(part, Number) else part
            if isinstance(part, Element):
                key = part.buffer, (row, lane) if part.buffer in local else part.address.substitute(place)
            elif isinstance(part, Apply):
                key = part.name, *(numbers[operand] for operand in part.operands)
                work += cost_of(part) * (key not in known)
            numbers[part] = known.setdefault(key, len(known))
    return work / (run * lanes)


def taps_in(survey: GpuSurvey, loop: Loop) -> dict[Buffer, int]:
    """For each array, the most reads that one result makes of it at constant distances from each other."""
    places: dict[tuple[object, ...], set[object]] = defaultdict(set)
    taps: dict[Buffer, int] = {}
    for around, block in block_paths([loop]):
        for read in loads(block.statement):
            walk = tuple(at - at.offset for at in read.indices)
            # A strided read's neighbours are not its own neighbours' too.
            is_dense = all(min(map(abs, at.terms.values()), default=1) == 1 for at in walk)
            if read.is_gather or not read.variables or not is_dense:
                continue
            offsets = places[read.buffer, walk]
            offsets.add(tuple(at.offset for at in read.indices if at.variables))
            window = [inner for inner in around if _slides(survey, inner, around, walk)]
            taps[read.buffer] = max(taps.get(read.buffer, 0), len(offsets) * survey.trips(*window))
    return taps


def _slides(survey: GpuSurvey, loop: Loop, around: Sequence[Loop], subscripts: Sequence[Index]) -> bool:
    """Whether the loop walks a window that another one moves, as `r` does in `x[i + r]`."""
    beside = {name for at in subscripts if loop.name in at.variables for name in at.variables}
    kinds = {other: survey.carried_by(other) for other in around if other.name in beside}
    return kinds.get(loop, "none") != "none" and "none" in kinds.values()
