"""Stencils: a block computes its producers, and copies its windows, in tiles of shared memory.

for i: t[i] = f(i)              ->   blockIdx for tile:
for j: y[j] = t[j] + t[j + 1]            threadIdx for i: shared[i] = f(i)
                                         threadIdx for j: y[j] = shared[j] + shared[j + 1]
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from looptc.ir.loops import Loop, names_of
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.binding import bind_grid, bind_threads, peel, write_out
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    SHARED_BUDGET,
    GpuSurvey,
    is_flat,
    is_short,
    is_static,
    power_of_two,
)
from looptc.schedule.gpu.windows import (
    MOST_GROWTH,
    copy_window,
    filter_in_registers,
    taps_in,
    tile_in_registers,
)
from looptc.targets.gpu import WARP

# The threads along a row of a stencil's tile, for elements of four bytes.
_STENCIL_ROW = 64
# With fewer reads of one array than this, copying its window costs more than the cache's second look.
_FEWEST_TAPS = 4
_MOST_TAPS = 1024


def stencil_in_tiles(survey: GpuSurvey, name: str) -> str | None:
    """Each block computes the window that its tile needs of the temporaries that it reads at offsets."""
    loop, band = survey.loop(name), survey.independent(name)
    taps, windows = taps_in(survey, loop), [tree for tree in band[-1].body if isinstance(tree, Loop)]
    made = {block.result for block in survey.draft.program.blocks}
    has_producers = any(count > 1 and buffer in made for buffer, count in taps.items())
    if not has_producers and max(taps.values(), default=0) < _FEWEST_TAPS:
        return None
    if not all(is_static(window) and survey.points(window) <= _MOST_TAPS for window in windows):
        return None
    streams = survey.streams(loop)
    order = sorted(band, key=lambda axis: -sum(survey.stride(s, axis) for s in streams if s.writes))
    channels = [order.pop()] if len(order) > 1 and is_short(order[-1]) else []
    outer, tiled = order[:-2], order[-2:]
    survey.arrange(names_of([*outer, *tiled, *channels]))
    if grid := survey.attempt(partial(tile_in_registers, survey, outer, tiled, channels)):
        return grid
    is_filter = len(tiled) == 1 and not (channels or has_producers)
    if is_filter and (grid := survey.attempt(partial(filter_in_registers, survey, tiled[0]))):
        return grid
    itemsize = max(4, *(buffer.dtype.itemsize for buffer in taps)) * survey.trips(*channels)
    across = power_of_two(survey.trips(tiled[-1]), 16, BLOCK_THREADS if len(tiled) == 1 else _STENCIL_ROW)
    across //= 2 if itemsize > (4 if has_producers else 8) and across > WARP else 1
    down = (
        max(1, power_of_two(BLOCK_THREADS // across // survey.trips(*channels) + 1) // 2) if tiled[1:] else 1
    )
    height = [down * survey.preferences.stencil_rows * (2 if down < 4 else 1)] * (len(tiled) - 1)
    # A first try shows how wide the halo is. The tile is then narrowed so that the halo has threads too.
    widths: list[int] = []
    survey.attempt(lambda: widths.extend(_stage_widths(survey, tiled, [*height, across], channels)))
    width = across - (max(widths, default=across) - across + 3) // 4 * 4
    if len(widths) < 1 + bool(windows) or width < across // 2:
        return None
    tiles = _gather_tile(survey, tiled, [*height, width])
    for stage in loop_names(survey.loop(tiles[-1]).body):
        _bind_stage(survey, stage, bool(channels), down)
    return bind_grid(survey, [*names_of(outer), *tiles])


def _gather_tile(survey: GpuSurvey, tiled: list[Loop], sizes: list[int]) -> list[str]:
    *tiles, inner = survey.steps.tile(names_of(tiled), sizes)[: len(tiled) + 1]
    _gather_into(survey, tiles[-1], MOST_GROWTH * survey.trips(*survey.independent(inner)))
    return tiles


def _stage_widths(survey: GpuSurvey, tiled: list[Loop], sizes: list[int], channels: list[Loop]) -> list[int]:
    tile = survey.loop(_gather_tile(survey, tiled, sizes)[-1])
    return [survey.trips(_sides(survey, stage, bool(channels))[1]) for stage in loop_names(tile.body)]


def _sides(survey: GpuSurvey, name: str, has_channels: bool) -> tuple[list[Loop], Loop, list[Loop]]:
    """A stage's loops: those over rows, the one along a row, and the one over channels."""
    loop = survey.loop(name)
    written = [stream for stream in survey.streams(loop) if stream.writes]
    order = sorted(
        survey.independent(name), key=lambda axis: -sum(survey.stride(stream, axis) for stream in written)
    )
    channels = [order.pop()] if has_channels and len(order) > 1 and is_short(order[-1]) else []
    return order[:-1], order[-1], channels


def _bind_stage(survey: GpuSurvey, name: str, has_channels: bool, down: int) -> None:
    """Each thread takes a run of rows, which share their loads. Fusing loops would make isl slow."""
    rows, along, channels = _sides(survey, name, has_channels)
    survey.arrange(names_of([*rows, along, *channels]))
    threads = [along.name, *names_of(channels)]
    if rows:
        runs, run = peel(survey, rows[-1].name, -(-survey.trips(rows[-1]) // down))
        survey.arrange([runs, *threads, *run])
        threads.insert(0, runs)
        for inner in run:
            write_out(survey, inner)
    bind_threads(survey, threads, "xyz" if channels or not has_channels else "yz")


def _gather_into(survey: GpuSurvey, tile: str, most_points: int) -> None:
    """Brings in the producers that fit, last first, and then the windows of arrays that are read often."""
    steps = survey.steps
    for block in reversed(survey.draft.program.blocks):
        made = block.target.buffer if block.target and block.axes and not block.reduction else None
        if made and made.role == "temporary" and tile not in block.axes and made in survey.loop(tile).buffers:
            _keep_if_it_fits(survey, partial(steps.compute_at, block.name, tile), tile, most_points)
    loop = survey.loop(tile)
    for buffer, count in taps_in(survey, loop).items():
        if count >= _FEWEST_TAPS and buffer not in survey.locals_of(loop):
            _keep_if_it_fits(survey, partial(copy_window, survey, tile, buffer), tile, most_points)


def _keep_if_it_fits(survey: GpuSurvey, step: Callable[[], object], tile: str, most_points: int) -> None:
    survey.attempt(lambda: _fits(survey, tile, most_points) if survey.tries(step) else None)


def _fits(survey: GpuSurvey, tile: str, most_points: int) -> str | None:
    loop = survey.loop(tile)
    for stage in loop.body[:-1]:
        if not (isinstance(stage, Loop) and is_flat(stage.band[-1]) and is_static(stage)):
            return None
        if survey.points(stage) > most_points or survey.independent(stage.name) != stage.band:
            return None
    return tile if sum(survey.bytes_in(b, loop) for b in survey.locals_of(loop)) <= SHARED_BUDGET else None
