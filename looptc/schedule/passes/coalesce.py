"""Loop coalescing: fuses nested loops that walk memory as one would, so that short rows fill vectors.

for i in range(n):                         ->   for ij in range(3 * n):
    for j in range(3): y[i, j] = x[i, j]            y[ij // 3, ij % 3] = x[ij // 3, ij % 3]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from looptc.ir.loops import Block, Loop, box_of
from looptc.ir.statements import elements, free_indices
from looptc.schedule.analysis.survey import LoopSurvey, loop_names
from looptc.symbolic import polyhedra


def coalesce(survey: LoopSurvey, name: str) -> None:
    band = survey.loop(name).band
    fuse_runs(survey, band, partial(walk_whole_as_one, survey))
    for inner_name in loop_names(band[-1].body):
        coalesce(survey, inner_name)


def fuse_runs(survey: LoopSurvey, loops: Sequence[Loop], joins: Callable[[Loop, Loop], bool]) -> list[str]:
    """Fuses each of the nested loops with the next, where `joins` says so. Returns the loops that result."""
    runs = [[loops[0].name]]
    for outer, inner in pairwise(loops):
        if joins(outer, inner):
            runs[-1].append(inner.name)
        else:
            runs.append([inner.name])
    fusions = (len(run) > 1 and survey.attempt(partial(survey.steps.fuse, *run)) for run in runs)
    return [name for run, one in zip(runs, fusions, strict=True) for name in ([one] if one else run)]


def walk_whole_as_one(survey: LoopSurvey, outer: Loop, inner: Loop) -> bool:
    """Whether, besides, the inner loop always runs in full, and in any order."""
    return (
        inner.extent.constant is not None
        and walk_as_one(outer, inner)
        and all(fills(block, inner) for block in outer.blocks)
        and survey.dependence(inner.name) != "other"
    )


def walk_as_one(outer: Loop, inner: Loop) -> bool:
    if inner.extent == 0 or inner.start != 0 or outer.start != 0:
        return False
    for block in outer.blocks:
        addresses = (element.address for element in elements(block.statement))
        for index in (*addresses, *free_indices(block.statement)):
            along = index.slope(inner.name)
            if along is None or index.slope(outer.name) != along * inner.extent:
                return False
    return True


def fills(block: Block, loop: Loop) -> bool:
    """Whether the block runs in all of the loop's iterations, as a triangle or a border does not."""
    anywhere = block.domain.eliminate(polyhedra.SET, block.axes.index(loop.name), 1)
    return anywhere.intersect(box_of([loop], block.axes)).is_subset(block.domain)
