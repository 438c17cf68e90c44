"""Overlapped tiling: makes the loop that a stencil slides along divisible among threads and lanes.

for i:                       ->   for strip:
    t[i + 1] = f(i + 1)               t[first] = f(first)
    y[i] = t[i] + t[i + 1]            for i in strip: t[i + 1] = ...; y[i] = ...
"""

from __future__ import annotations

from looptc.ir.analysis.work import work
from looptc.ir.loops import Loop
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.cpu.survey import Survey

# A picture makes at least this many strips, for the threads to share.
_FEWEST_STRIPS = 8
# A strip whose rows are too short for vectors has this much work, which keeps its buffers in L1.
_NARROW_STRIP_WORK = 1 << 15
_NARROW_ROW_WORK = 256


def cut_strips(survey: Survey, name: str) -> None:
    band = survey.loop(name).band
    if len(band[-1].body) == 1:
        return
    loop = next((loop for loop in band if survey.dependence(loop.name) == "other"), None)
    if loop is None:
        return
    # Where a producer is also needed elsewhere it cannot be recomputed, so it gets a loop of its own.
    if not survey.succeeds(lambda: _overlap(survey, loop)) and not survey.succeeds(
        lambda: survey.free_parts(loop.name)
    ):
        for inner in loop_names(band[-1].body):
            cut_strips(survey, inner)


def _overlap(survey: Survey, loop: Loop) -> str | None:
    if not any(survey.draft.is_local(buffer, loop.name) for buffer in loop.buffers):
        return None
    trips, overlap = survey.trips(loop), max(1, -loop.start.offset)
    row_work = max(1, survey.estimate(work(loop)) // trips)
    narrow = row_work < _NARROW_ROW_WORK or len(loop.names) == 1
    if narrow:
        rows = max(_NARROW_STRIP_WORK // row_work // 64, 1) * 64
    else:
        rows = max(4 * overlap, min(survey.preferences.strip_windows * overlap, -(-trips // _FEWEST_STRIPS)))
    strips, inner = survey.steps.split(loop.name, rows, overlap=True)
    if survey.dependence(strips) == "other":
        return None
    if narrow:
        survey.distribute(inner)
    return strips
