"""Schedules a long scatter, such as a histogram: its subscripts a strip at a time, and bins for each task.

for i: at[i] = f(x[i])           ->   parallel for task:
for j: counts[at[j]] += 1                 for strip:
                                              for i: at[i] = f(x[task, strip, i])
                                              for j: own[task, at[j]] += 1
                                      for task: counts[:] += own[task, :]
"""

from __future__ import annotations

from functools import partial

from looptc.ir.analysis.work import THREADED_WORK, operations
from looptc.ir.loops import Loop
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.legality.scatters import scatters_in
from looptc.symbolic.index import Index

# This many int64 subscripts stay in L1.
_STRIP = 2048
# A heavier producer gains more from threads of its own than from the cache of a serial scatter.
_LIGHT_OPERATIONS = 16
# A task makes this many updates for each of its bins, which it has to clear and to merge.
_UPDATES_PER_BIN = 16
_MOST_TASKS = 64
_FEWEST_TASKS = 4
_MOST_BIN_BYTES = 1 << 20


def schedule_scatters(survey: Survey, name: str) -> None:
    loop = survey.loop(name)
    if not _is_long_scatter(survey, loop) or loop.marks.parallel:
        return
    tasks, producer = _task_count(survey, loop), _producer(survey, loop)
    if producer and (tasks or sum(map(operations, producer.blocks)) <= _LIGHT_OPERATIONS):
        name = survey.attempt(partial(_merge_strips, survey, producer, loop)) or name
    if tasks:
        survey.tries(_give_tasks_bins, survey, name, tasks)


def thread_coarse_scatters(survey: Survey, name: str) -> None:
    """It comes before coalescing, so that the loops that make the subscripts can still join its strips."""
    loop = survey.loop(name)
    if _is_long_scatter(survey, loop) and (rows := _rows_per_cell(loop)):
        producer = _producer(survey, loop)
        if not (producer and survey.tries(_thread_strips, survey, [producer, loop], rows)):
            survey.tries(_thread_strips, survey, [loop], rows)


def _is_long_scatter(survey: Survey, loop: Loop) -> bool:
    return bool(scatters_in(loop)) and survey.trips(*loop.band) >= THREADED_WORK


def _rows_per_cell(loop: Loop) -> int | None:
    """The `n` of a subscript `i // n`, as in a coarse grid. Strips of that many rows may never meet."""
    parts = (part for x in loop.accesses if x.writes for at in x.element.indices for part in at.compounds())
    return next((x.right.constant for x in parts if x.kind == "//" and x.left == Index.of(loop.name)), None)


def _thread_strips(survey: Survey, loops: list[Loop], rows: int) -> None:
    strips = [survey.steps.split(loop.name, rows)[0] for loop in loops]
    survey.steps.parallel(survey.steps.merge(*strips) if len(strips) > 1 else strips[0])


def _task_count(survey: Survey, loop: Loop) -> int:
    """0 if it stays on one thread. Floats do, and so are added in the order that NumPy adds them."""
    block, *others = scatters_in(loop)
    bins = block.result
    if others or not (survey.preferences.threads and block.reduction and bins and bins.dtype.kind in "biu"):
        return 0
    if not (size := bins.bytes.constant) or survey.dependence(loop.name) == "none":
        return 0
    least = max(THREADED_WORK // 4, _UPDATES_PER_BIN * size // bins.dtype.itemsize)
    tasks = min(_MOST_TASKS, _MOST_BIN_BYTES // size, survey.trips(*loop.band) // least, survey.trips(loop))
    return tasks if tasks >= _FEWEST_TASKS else 0


def _producer(survey: Survey, loop: Loop) -> Loop | None:
    """An elementwise nest before the loop, over the same range, whose results only the loop reads."""
    siblings = survey.siblings(loop.name)
    for other in reversed(siblings[: siblings.index(loop)]):
        if not isinstance(other, Loop) or other.is_pinned or len(other.names) > len(other.band):
            continue
        result, inside = other.blocks[-1].result, {*other.blocks, *loop.blocks}
        if (
            (other.start, other.extent) == (loop.start, loop.extent)
            and result in loop.buffers
            and result.role == "temporary"
            and inside.issuperset(survey.draft.users(result))
            and not any(inner.marks.in_step or inner.marks.parallel for inner in other.band)
        ):
            return other
    return None


def _merge_strips(survey: Survey, producer: Loop, loop: Loop) -> str:
    rows = max(1, _STRIP // survey.trips(*producer.band[1:]))
    return survey.steps.merge(*(survey.steps.split(one.name, rows)[0] for one in (producer, loop)))


def _give_tasks_bins(survey: Survey, name: str, count: int) -> None:
    steps = survey.steps
    tasks, _ = steps.split(name, -(-survey.trips(survey.loop(name)) // count))
    if survey.loop(tasks).extent.constant is None:
        # In a larger call, each round of tasks uses the same bins again.
        _, tasks = steps.split(tasks, count)
    steps.rfactor(tasks, at_once=True)
    steps.fission(survey.loop(tasks).blocks[-1].name, tasks)
    steps.parallel(tasks)
