"""Software prefetching: overlaps a row-by-row nest's memory traffic with its arithmetic.

    for i:                           ->   for i:
        for j: t[j] = exp(x[i, j])            for j: prefetch(x[i + 1, j]); t[j] = exp(x[i, j])

Such a nest reads a row, works on it in cache, and writes it, so memory and the vector units take
turns. Fetching the next row during the slowest loop keeps both busy.
"""

from __future__ import annotations

from functools import partial
from math import inf

from looptc.ir.analysis.work import operations, work
from looptc.ir.loops import Loop, loops_in
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.cpu.survey import Survey

# A loop with this much arithmetic hides the fetch of a result's lines. Otherwise they are better streamed.
_HIDING_OPERATIONS = 12


def prefetch_rows(survey: Survey, name: str) -> None:
    rows = survey.loop(name).band[-1]
    passes = [tree for tree in rows.body if isinstance(tree, Loop)]
    if any(loop.marks.in_step for loop in survey.draft.path(rows.name)):
        return
    if len(passes) < 2:
        for inner in loop_names(rows.body):
            prefetch_rows(survey, inner)
        return
    if any(loop.is_pinned or loop.marks.jam > 1 or loop.marks.parallel for loop in loops_in(passes)):
        return
    slowest = max(passes, key=lambda loop: survey.estimate(work(loop)))
    vectors = [loop for loop in loops_in([slowest]) if loop.marks.lanes > 1]
    if len(vectors) != 1 or len(vectors[0].names) > 1:
        return
    walked = {
        access.element.buffer: access.element
        for access in (access for loop in passes for access in loop.accesses)
        if rows.name in access.element.variables and survey.step(access.element, access.axes[-1]) == 1
    }
    is_light = sum(map(operations, slowest.blocks)) < _HIDING_OPERATIONS
    streamed_bytes = survey.cpu.streamed_bytes or inf
    for buffer, element in walked.items():
        row_bytes = survey.estimate(element.address.slope(rows.name) or buffer.bytes)
        if is_light and buffer.role == "output" and survey.reach(element) >= streamed_bytes:
            continue
        is_large = survey.reach(element) > 2 * survey.cpu.l2_bytes
        if (
            not survey.draft.is_local(buffer, survey.draft.path(name)[0].name)
            and is_large
            and row_bytes <= survey.cpu.l2_bytes // 4
        ):
            survey.attempt(partial(survey.steps.prefetch, buffer.name, vectors[0].name, rows.name))
