"""Nests whose loops all carry dependences: relaxations, factorisations and dynamic programmes.

    for i: for j: a[i, j] = ...   ->   host for diagonal:
                                           blockIdx for tile:
                                               for step: threadIdx for j: ...; barrier

isl finds the skews that make a band permutable. The host then launches one diagonal of tiles at a time,
and each block sweeps its tile in diagonals too, with a barrier between them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from looptc.ir.loops import Loop, block_paths, names_of
from looptc.schedule.analysis.affine import as_items, find_bands, tileable
from looptc.schedule.gpu.binding import bind_grid, bind_threads
from looptc.schedule.gpu.survey import GpuSurvey, is_short
from looptc.schedule.legality.pinned import holds_pinned

# One thread gets through this many iterations in the time of a few launches.
_FEWEST_POINTS = 256
# isl's time grows quickly with both.
_MOST_BLOCKS = 12
_MOST_LOOPS_DEEP = 3
# A tile's sides, by the depth of the band. All but the last become threads.
_SIDES = {2: [128, 128], 3: [16, 16, 32]}


def needs_wavefronts(survey: GpuSurvey, loop: Loop) -> bool:
    """Whether some statement lies in two loops that must run in order, which the host would drive."""
    if holds_pinned(loop) or len(loop.blocks) > _MOST_BLOCKS or survey.dependence(loop.name) != "other":
        return False
    nests = [around for around, _ in block_paths([loop])]
    is_static = all(inner.extent.constant is not None for around in nests for inner in around)
    if max(map(len, nests)) > _MOST_LOOPS_DEEP or (is_static and survey.points(loop) < _FEWEST_POINTS):
        return False
    return any(
        not is_short(inner) and survey.dependence(inner.name) == "other"
        for around in nests
        for inner in around[1:]
    )


def run_wavefronts(survey: GpuSurvey, name: str) -> str | None:
    steps, loop = survey.steps, survey.loop(name)
    if not needs_wavefronts(survey, loop):
        return None
    depth = len(survey.draft.path(name)) - 1
    items = find_bands(loop, depth) or []
    bands = tileable(items, loop)
    if not bands:
        return None
    steps.transform(name, as_items(items))
    for band, heaviest in bands:
        _tile(survey, steps.loops(heaviest)[depth:][: band.depth])
    return name


def _tile(survey: GpuSurvey, names: list[str]) -> None:
    steps = survey.steps
    for first in names:
        order = [first, *(name for name in names if name != first)]
        if survey.succeeds(partial(_in_steps, survey, order)):
            return
    *others, wave = _skewed(survey, names)
    made = steps.tile([*others, wave], _SIDES[len(names)])
    *threads, step = made[len(names) :]
    steps.reorder(step, *threads)
    _launch_diagonals(survey, made[: len(names)])
    _bind_threads(survey, threads)


def _in_steps(survey: GpuSurvey, names: list[str]) -> list[str] | None:
    """In a factorisation, each iteration of one loop is a few steps that are independent inside."""
    if len(survey.loop(names[0]).blocks) == 1:
        return None
    survey.arrange(names)
    made = survey.steps.tile(names, _SIDES[len(names)][::-1])
    parts = survey.separate(made[len(names) + 1])
    threads = [names_of(survey.independent(part))[: len(names) - 1] for part in parts]
    if any(len(loops) < len(names) - 1 for loops in threads):
        return None
    _launch_diagonals(survey, made[: len(names)])
    for loops in threads:
        _bind_threads(survey, loops)
    return parts


def _skewed(survey: GpuSurvey, names: Sequence[str]) -> list[str]:
    """Makes the last of the permutable loops count their diagonals, and so advance with every dependence."""
    *others, wave = names
    for other in others:
        wave = survey.steps.skew(wave, other)
    return [*others, wave]


def _launch_diagonals(survey: GpuSurvey, tiles: Sequence[str]) -> None:
    *others, wave = _skewed(survey, tiles)
    survey.steps.reorder(wave, *others)
    bind_grid(survey, others)


def _bind_threads(survey: GpuSurvey, names: Sequence[str]) -> None:
    loops = survey.by_contiguity(list(map(survey.loop, names)), survey.streams(survey.loop(names[0])))
    survey.arrange(names_of(loops))
    bind_threads(survey, names_of(loops), "xy")
