"""Makes the loop that a stencil slides along divisible among threads and vector lanes."""

from __future__ import annotations

from looptc.errors import ScheduleError
from looptc.ir.loops import Block
from looptc.ir.work import work
from looptc.schedule.automatic.survey import Survey

# A strip recomputes the rows that its first window needs, so it is many windows tall...
_ROWS_PER_OVERLAP = 24
# ...but a picture still makes this many strips, for the threads to share.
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
    trips, overlap = survey.trips(loop), max(1, -loop.start.offset)
    row_work = max(1, survey.estimate(work(loop)) // trips)
    narrow = row_work < _NARROW_ROW_WORK or all(isinstance(tree, Block) for tree in loop.body)
    if narrow:
        rows = max(_NARROW_STRIP_WORK // row_work // 64, 1) * 64
    else:
        rows = max(4 * overlap, min(_ROWS_PER_OVERLAP * overlap, -(-trips // _FEWEST_STRIPS)))
    try:
        strips, inner = survey.steps.split(loop.name, rows, overlap=True)
    except ScheduleError:
        survey.distribute(loop.name)
        return
    if survey.dependence(strips) == "other":
        # A producer is also needed elsewhere, so it cannot be recomputed: it gets a loop of its own.
        survey.steps.undo()
        survey.distribute(loop.name)
    elif narrow:
        survey.distribute(inner)
