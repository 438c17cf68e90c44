"""Transposes: an array that runs across the results is turned over in a tile of shared memory.

for i: for j: y[i, j] = x[j, i]   ->   blockIdx for tile:
                                           threadIdx for i: shared[j, i] = x[j, i]
                                           threadIdx for j: y[i, j] = shared[j, i]
"""

from __future__ import annotations

from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.binding import bind_grid, spread_tile
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    SHARED_BUDGET,
    GpuSurvey,
    is_flat,
    is_short,
    power_of_two,
)
from looptc.targets.gpu import LINE_BYTES, SECTOR_BYTES

_FEWEST_TILE_POINTS = 1024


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
    *tiles, rows, columns = steps.tile([down.name, across.name], [height, width])
    used = 0
    for stream in turned[down]:
        used += height * width * stream.element.dtype.itemsize
        array = stream.element.buffer.name
        if used <= SHARED_BUDGET:
            survey.tries(steps.cache_read, stream.block.name, array, tiles[-1], [columns, rows])
    *copies, _ = loop_names(survey.loop(tiles[-1]).body)
    if len(survey.loop(rows).band) < 2:
        return None
    for copy in copies:
        spread_tile(survey, copy, [BLOCK_THREADS])
    spread_tile(survey, rows, [BLOCK_THREADS])
    return bind_grid(survey, [*outer, *tiles])
