"""Skewing, tiling and wavefronts, for nests whose outer loop carries dependences, such as time steps.

    for i:                                             ->   for diagonal:
        for j: a[i, j] = f(a[i - 1, j], a[i, j - 1])            parallel for tile:
                                                                    for i: for j: a[i, j] = ...

isl finds the skews and shifts that make a band of loops permutable. The tiles then keep data in cache
across the outer loop's iterations, and each diagonal of tiles runs in parallel.
"""

from __future__ import annotations

from functools import partial

from looptc.ir.analysis.work import work
from looptc.ir.generation.generate import builds_within
from looptc.ir.loops import Block, Loop, LoopProgram, loops_in, map_blocks, paths
from looptc.ir.passes.storage_folding import plan_storage
from looptc.ir.statements import Element
from looptc.schedule.analysis.affine import as_items, find_bands, tileable
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.cpu.pivots import has_only_a_pivot
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.cpu.vectorisation import use_vectors
from looptc.schedule.legality.pinned import holds_pinned

# Below this much work, no schedule would pay for the time that it takes to find and compile.
_LEAST_WORK = 1 << 22
# isl's time grows quickly with each of these, and its budget does not count all of it.
_MOST_LOOPS_AROUND = 3
_MOST_BLOCKS = 12
_MOST_LOOPS_DEEP = 4
_MOST_TILED_LOOPS = 3
# isl's operations for building the tiled loops, before the written order is kept: under a second.
_BUILD_BUDGET = 500_000


def tile_dependent_loops(survey: Survey, name: str) -> None:
    loop = survey.loop(name)
    if has_only_a_pivot(survey, name):
        return
    if not (_is_candidate(survey, loop) and survey.succeeds(lambda: _restructure(survey, loop))):
        for inner in loop_names(loop.body):
            tile_dependent_loops(survey, inner)


def _is_candidate(survey: Survey, loop: Loop) -> bool:
    depth = 1 + max(len(outer) for outer, _ in paths(loop.body))
    if holds_pinned(loop):
        return False
    if len(survey.draft.path(loop.name)) - 1 > _MOST_LOOPS_AROUND:
        return False
    if not 1 < depth <= _MOST_LOOPS_DEEP or len(loop.blocks) > _MOST_BLOCKS:
        return False
    if (work(loop).constant or _LEAST_WORK) < _LEAST_WORK or survey.dependence(loop.name) == "none":
        return False
    innermost = [inner for inner in loops_in(loop.body) if len(inner.names) == 1]
    if any(survey.dependence(inner.name) == "other" for inner in innermost):
        return survey.dependence(loop.name) == "other"
    # With independent inner loops, tiles pay only for data that is used again and is not in cache.
    arrays = _arrays(survey, loop)
    reused = depth > max((len(element.moving_shape) for element in arrays), default=depth)
    large = sum(map(survey.reach, arrays)) > 4 * survey.cpu.l2_bytes
    return reused and large and survey.dependence(loop.name) == "other"


def _restructure(survey: Survey, loop: Loop) -> list[str] | None:
    around = survey.draft.around(loop)
    depth = len(around)
    items = find_bands(loop, depth)
    if items is None:
        survey.give_up(loop.name, "the search for skewed tiles")
        return None
    bands = tileable(items, loop)
    if not bands:
        return None
    allowance = _temporary_bytes(survey) + sum(map(survey.reach, _arrays(survey, loop)))
    survey.steps.transform(loop.name, as_items(items))
    settled = set(survey.settled)
    tiled = []
    for band, heaviest in bands:
        tiled.append(_tile(survey, survey.steps.loops(heaviest)[depth:][: band.depth], heaviest))
    # A temporary that crosses tiles keeps a copy for every iteration, which can be far more than the data.
    if _temporary_bytes(survey) <= 2 * allowance:
        if _builds_quickly(survey, around, {block.name for block in loop.blocks}):
            return tiled
        survey.give_up(loop.name, "building its skewed tiles")
    survey.settled = settled
    return None


def _builds_quickly(survey: Survey, around: list[Loop], names: set[str]) -> bool:
    """Skewed tiles over several symbolic sizes can take isl minutes to turn into loops."""
    depth = max((k + 1 for k, loop in enumerate(around) if loop.is_pinned), default=0)
    outer, program = tuple(loop.name for loop in around[:depth]), survey.draft.program
    trees = survey.loop(outer[-1]).body if outer else program.trees
    nest = map_blocks(trees, lambda block: [block] if block.name in names else [])
    return builds_within(_BUILD_BUDGET, nest, outer, program.shapes)


def _temporary_bytes(survey: Survey) -> int:
    program: LoopProgram = survey.draft.program
    return sum(
        survey.estimate(b.bytes) for buffers in plan_storage(program).allocations.values() for b in buffers
    )


def _tile(survey: Survey, names: list[str], main_block: str) -> str:
    steps, blocks = survey.steps, survey.loop(names[0]).blocks
    heaviest = survey.draft.block(main_block)
    along = max(reversed(names), key=lambda name: _contiguity(survey, heaviest, name))
    itemsize = survey.cpu.vector_bytes // survey.register_lanes([heaviest])
    side = max(2, survey.preferences.skewed_side * 2 // {2: 1, 3: 2}.get(len(names), 8))
    row_length = survey.preferences.skewed_row_bytes // itemsize
    # In a deep nest, rows stay whole: isl's time to build the loops grows steeply with their number.
    tiled = names if len(names) <= _MOST_TILED_LOOPS else [name for name in names if name != along]
    survey.arrange([*tiled, *(name for name in names if name not in tiled)])
    made = steps.tile(tiled, [row_length if name == along else side for name in tiled])
    tiles, points = list(made[: len(tiled)]), list(made[len(tiled) :])
    row = points.pop(tiled.index(along)) if along in tiled else along
    survey.arrange([*points, row])
    _schedule_rows(survey, points[-1], row, heaviest.name)
    survey.settled.update(block.name for block in blocks)
    return _run_tiles_in_parallel(survey, tiles) if survey.preferences.threads else tiles[0]


def _contiguity(survey: Survey, block: Block, name: str) -> int:
    steps = [survey.step(access.element, name) for access in block.accesses]
    return sum(2 if step in (1, -1) else 1 if step == 0 else -2 for step in steps)


def _schedule_rows(survey: Survey, rows: str, row: str, heaviest: str) -> None:
    steps = survey.steps

    def in_lanes(cut: str) -> list[str] | None:
        innermost = len(survey.loop(row).names) == 1
        parts = survey.separate(cut) if innermost and survey.dependence(cut) == "other" else [cut]
        own = steps.loops(heaviest)[len(survey.draft.path(parts[0])) - 1 :][: 1 + (cut == rows)]
        return None if any(survey.dependence(name) == "other" for name in own) else parts

    # If whole rows are independent too, they can share their loads.
    parts = survey.attempt(partial(in_lanes, rows)) or survey.attempt(partial(in_lanes, row))
    # An integer recurrence is quick enough that staggering would cost more than it hides.
    is_slow = survey.draft.block(heaviest).statement.value.dtype.kind == "f"
    if parts is None and is_slow and (staggered := survey.preferences.staggered_rows) > 1:
        _, group = steps.split(rows, staggered)
        steps.reorder(steps.skew(row, group), group)
    for part in parts or ():
        use_vectors(survey, part)


def _run_tiles_in_parallel(survey: Survey, tiles: list[str]) -> str:
    steps = survey.steps
    by_count = sorted(tiles, key=lambda name: -survey.trips(survey.loop(name)))
    for name in by_count:
        rest = [other for other in tiles if other != name]
        if survey.trips(survey.loop(name)) > 1 and survey.tries(_hoist, survey, name, rest):
            return name
    first, second = by_count[:2]
    survey.arrange([*by_count[2:], first, second])
    steps.reorder(steps.skew(second, first), first)
    steps.parallel(first)
    return first


def _hoist(survey: Survey, name: str, rest: list[str]) -> None:
    survey.arrange([name, *rest])
    survey.steps.parallel(name)


def _arrays(survey: Survey, loop: Loop) -> list[Element]:
    """The widest access of each buffer that outlives the loop."""
    touched = sorted((access.element for access in loop.accesses), key=survey.reach)
    widest = {element.buffer: element for element in touched}
    return [element for buffer, element in widest.items() if not survey.draft.is_local(buffer, loop.name)]
