"""Short triangular loops, as in the factorisation of a small matrix, which would leave most lanes idle.

for m:                             ->   for m in steps of 4:
    for k in range(3):                      a[m : m + 4, 1] -= ...
        for i in range(k + 1, 3):           a[m : m + 4, 2] -= ...
            a[m, i] -= ...                  a[m : m + 4, 2] -= ...

The loop around them gets the lanes. A few are unrolled, so that LLVM keeps the matrix in registers.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from looptc.ir.loops import Loop, Tree, block_paths, loops_in
from looptc.schedule.analysis.contractions import light_reductions
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.cpu.survey import Survey
from looptc.symbolic.polyhedra import PARAMETER, SET

# An 8 x 8 matrix beside its inverse.
_LONGEST = 16
# With more statements than this, unrolled code spills, and takes LLVM long.
_MOST_UNROLLED = 320
# Fewer rows would not repay the packing of their columns.
_FEWEST_ALIGNED_ROWS = 64


def schedule_triangles(survey: Survey, name: str) -> None:
    *outer, loop = survey.draft.path(name)
    lanes = survey.register_lanes(loop.blocks)
    if _unrolls(survey, [loop], _statements([loop], len(outer))):
        return
    count = _statements(loop.body, len(outer) + 1) if survey.trips(loop) >= lanes else None
    if count and survey.tries(survey.steps.vectorize, name, lanes):
        _unrolls(survey, loop.body, count)
        return
    for inner in loop_names(loop.body):
        schedule_triangles(survey, inner)


def _is_short(loop: Loop) -> bool:
    return not loop.is_pinned and 0 < (loop.extent.constant or 0) <= _LONGEST


def _statements(trees: Sequence[Tree], depth: int) -> int | None:
    """How many the trees run inside `depth` loops. None unless all loops are short, and some triangular."""
    loops = loops_in(trees)
    if not all(map(_is_short, loops)) or all(len(loop.names) == 1 for loop in loops):
        return None
    count = most = 0
    for inner, block in block_paths(trees):
        points = block.domain.project_out(SET, 0, depth)
        count += points.project_out(PARAMETER, 0, points.dim(PARAMETER)).count_val().to_python()
        most += prod(loop.extent.offset for loop in inner)
    return count if count < most else None


def _unrolls(survey: Survey, trees: Sequence[Tree], count: int | None) -> bool:
    def unroll() -> None:
        for loop in loops_in(trees):
            survey.steps.unroll(loop.name)

    return count is not None and count <= _MOST_UNROLLED and survey.tries(unroll)


def align_columns(survey: Survey, name: str) -> None:
    """Counts the columns of a product over a triangle, `a[:, i] @ a[:, i:]`, from the matrix's first.

    All its rows then read the same columns, which makes it a contraction.
    """
    rows = survey.loop(name)
    for found in light_reductions(rows.body, [rows]):
        if len(found.kept) != 2 or found.kept[0] is not rows:
            continue
        columns = found.kept[1]
        moving = [x.address for x in found.operands if columns.name in x.variables]
        slides = all(at.slope(name) == at.slope(columns.name) is not None for at in moving)
        is_wide = 2 * survey.trips(columns) >= survey.trips(rows) >= _FEWEST_ALIGNED_ROWS
        if moving and slides and is_wide and found.along(rows, columns):
            survey.tries(survey.steps.skew, columns.name, name)
            return
