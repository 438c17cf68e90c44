"""Transposes: an array that runs across the results is turned over in a tile of shared memory.

for i: for j: y[i, j] = x[j, i]   ->   blockIdx for tile:
                                           threadIdx for i: shared[j, i] = x[j, i]
                                           threadIdx for j: y[i, j] = shared[j, i]
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from looptc.ir.loops import Loop
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.binding import bind_grid, spread_tile
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    SHARED_BUDGET,
    GpuSurvey,
    Stream,
    is_flat,
    is_short,
    power_of_two,
)
from looptc.symbolic.index import Index
from looptc.targets.gpu import LINE_BYTES, SECTOR_BYTES

_FEWEST_TILE_POINTS = 1024
# A smaller matrix is still in the card's cache when a mirror is read, and pairs of tiles cost a launch.
_LEAST_PAIRED_BYTES = 1 << 24


def transpose_in_tiles(survey: GpuSurvey, name: str) -> str | None:
    """Reads that run along another loop than the results do are turned over in shared memory."""
    steps, loop = survey.steps, survey.loop(name)
    band, streams = survey.independent(name), survey.streams(loop)
    wide = [axis for axis in band if not is_short(axis)]
    if len(wide) < 2 or not is_flat(band[-1]):
        return None
    across = survey.by_contiguity(wide, [stream for stream in streams if stream.writes])[-1]
    far = [
        s
        for s in streams
        if not (s.writes or s.element.is_gather) and survey.stride(s, across) >= SECTOR_BYTES
    ]
    turned = {a: [s for s in far if survey.stride(s, a) == s.element.dtype.itemsize] for a in wide}
    down = max(wide, key=lambda axis: len(turned[axis]))
    if not turned[down]:
        return None
    # A warp's accesses cover whole cache lines on both sides of the tile.
    side = max(32, LINE_BYTES // max(stream.element.dtype.itemsize for stream in turned[down]))
    height = power_of_two(survey.trips(down), 8, side)
    width = power_of_two(survey.trips(across), 8, max(side, _FEWEST_TILE_POINTS // height))
    height = power_of_two(survey.trips(down), 8, max(side, _FEWEST_TILE_POINTS // width))
    outer = [axis.name for axis in band if axis not in (down, across)]
    survey.arrange([*outer, down.name, across.name])
    *tiles, rows, _ = steps.tile([down.name, across.name], [height, width])
    if len(survey.loop(rows).band) < 2:
        return None
    parts = [rows]
    size = sum(stream.element.dtype.itemsize for stream in turned[down])
    is_large = survey.trips(down, across) * size >= _LEAST_PAIRED_BYTES
    can_pair = is_large and not outer and height == width and 2 * height * width * size <= SHARED_BUDGET
    if can_pair and any(_is_mirrored(one, streams, down, across) for one in turned[down]):
        tiles, parts = survey.attempt(partial(_with_mirrors, survey, *tiles)) or (tiles, parts)
    used, places = 0, [loop.blocks.index(stream.block) for stream in turned[down]]
    for part in parts:
        columns, blocks = survey.loop(part).band[1].name, survey.loop(part).blocks
        for stream, place in zip(turned[down], places, strict=True):
            used += height * width * stream.element.dtype.itemsize
            array = stream.element.buffer.name
            if used <= SHARED_BUDGET:
                survey.tries(steps.cache_read, blocks[place].name, array, tiles[-1], [columns, part])
    for part in parts[:-1]:
        # All the copies come first, so that there is one barrier.
        survey.tries(steps.move, part, before=parts[-1])
    for name in loop_names(survey.loop(tiles[-1]).body):
        spread_tile(survey, name, [BLOCK_THREADS])
    return bind_grid(survey, [*outer, *tiles])


def _is_mirrored(turned: Stream, streams: Sequence[Stream], down: Loop, across: Loop) -> bool:
    """Whether the nest also reads the same array along its rows, as `a + a.T` does."""
    swap = {down.name: Index.of(across.name), across.name: Index.of(down.name)}
    mirror = turned.element.buffer, turned.element.address.substitute(swap)
    is_square = (down.start, down.extent) == (across.start, across.extent)
    return is_square and any((s.element.buffer, s.element.address) == mirror for s in streams if not s.writes)


def _with_mirrors(survey: GpuSurvey, down: str, across: str) -> tuple[list[str], list[str]]:
    """Pairs each tile below the diagonal with its mirror, which reads the same two tiles.

    Returns the loops over the pairs, and over each tile's rows. The diagonal is left as a nest of its own.
    """
    steps = survey.steps
    diagonal = steps.cut(across, down)
    above = steps.cut(diagonal, f"{down} + 1")
    lower, middle, upper = (survey.loop(name).body[0].name for name in (across, diagonal, above))
    pairs = {lower: [down, across], upper: [above, down]}, [lower, upper]
    *tiles, _ = steps.transform(down, [pairs, ({middle: [down]}, [middle])])
    return tiles, [lower, upper]
