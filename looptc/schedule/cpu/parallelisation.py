"""Divides each nest among threads. The division never depends on how many threads there are.

for i: s += x[i]   ->   parallel for io:
                            for ii: p[io] += x[io * 4096 + ii]
                        for io: s += p[io]
"""

from __future__ import annotations

from looptc.ir.analysis.work import THREADED_WORK, work
from looptc.ir.loops import Loop, loops_in
from looptc.schedule.analysis.survey import even_factor, loop_names
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.cpu.vectorisation import use_vectors
from looptc.schedule.legality.pinned import holds_pinned

_TASK_WORK = THREADED_WORK // 2
# Less than this moves few cache lines between cores.
_FOLLOWING_WORK = THREADED_WORK // 8
# Enough tasks to keep many cores busy, and the fewest that are worth preferring to an inner loop's.
_PLENTY_OF_TASKS = 256
_FEWEST_TASKS = 8
_SHORT_PRODUCT_WORK = 2 * THREADED_WORK
# Work beside which the divisions that find a task's place in nested loops do not count.
_SMALLEST_SHARE = 1 << 12
# A task of a reduction covers this many iterations at least, so that merging the partial results is cheap.
# It covers more if that still leaves some tasks, and more again if it is part of a matrix product.
_SHORTEST_PARTIAL = 16
_LONG_PARTIAL = 64
_SHORTEST_PRODUCT = 128
_SOME_TASKS = 16
# Tasks beyond those are made only while all their partial results fit in this.
_PARTIAL_BYTES = 1 << 18


def use_threads(survey: Survey, name: str) -> bool:
    """Returns whether anything inside the loop now runs on threads."""
    band = survey.loop(name).band
    if any(loop.marks.parallel for loop in loops_in(band[:1])):
        return True
    total = work(band[0])
    if total.constant is not None and total.offset < THREADED_WORK:
        return False
    independent: list[Loop] = []
    tasks = 1
    for loop in band:
        # A symbolic loop may turn out to run once, so any loop of large iterations inside it is shared too.
        in_doubt = any(outer.extent.constant is None for outer in independent) and not loop.marks.in_step
        is_wanted = in_doubt and survey.estimate(work(loop)) >= _SMALLEST_SHARE * survey.trips(loop)
        if (tasks >= _PLENTY_OF_TASKS and not is_wanted) or survey.dependence(loop.name) != "none":
            break
        independent.append(loop)
        tasks *= -(-survey.trips(loop) // (_task_size(survey, loop) if loop.marks.in_step else 1))
        if loop.marks.in_step:
            break
    is_enough = tasks >= _FEWEST_TASKS or (tasks > 1 and _are_short_products(band[0], tasks))
    if not is_enough and _use_threads_inside(survey, band, independent):
        return True
    return bool(independent) and survey.tries(_mark, survey, independent)


def _are_short_products(loop: Loop, tasks: int) -> bool:
    """To share such a task again would cost a hand-over each time, and move what it packed between cores."""
    marks, total = [inner.marks for inner in loops_in([loop])], work(loop).constant
    most = tasks * max(mark.lanes for mark in marks) * _SHORT_PRODUCT_WORK
    return any(mark.jam > 1 for mark in marks) and total is not None and total < most


def _mark(survey: Survey, loops: list[Loop]) -> None:
    for loop in loops:
        if not loop.marks.in_step:
            survey.steps.parallel(loop.name)
        elif loop.extent.constant is None or survey.trips(loop) > _task_size(survey, loop):
            survey.steps.parallel(survey.steps.split(loop.name, _task_size(survey, loop))[0])


def _use_threads_inside(survey: Survey, band: list[Loop], independent: list[Loop]) -> bool:
    if independent and independent[-1].marks.in_step:
        return False
    if len(independent) < len(band):
        loop = band[len(independent)]
        is_wanted = survey.dependence(loop.name) == "reduction" and not _is_sparse_row(survey, loop)
        if is_wanted and survey.succeeds(lambda: _reduce_in_two_stages(survey, loop)):
            return True
        if loop.marks.in_step:
            return False
    else:
        loop = band[-1]
    inners = loop_names(loop.body)
    serial = [inner for inner in inners if not use_threads(survey, inner)]
    is_threaded = len(serial) < len(inners)
    if is_threaded and not independent:
        _follow_neighbours(survey, survey.loop(loop.name), serial)
    return is_threaded


def _follow_neighbours(survey: Survey, steps: Loop, serial: list[str]) -> None:
    """Shares a light pass, such as a copy, beside threaded ones. It would pull all their rows to one core."""
    threaded = (tree for tree in steps.body if isinstance(tree, Loop) and tree.name not in serial)
    spread = {buffer for tree in threaded for buffer in tree.buffers}
    for loop in [tree for tree in steps.body if isinstance(tree, Loop) and tree.name in serial]:
        is_worth_it = (work(loop).constant or 0) >= _FOLLOWING_WORK and not spread.isdisjoint(loop.buffers)
        if is_worth_it and not loop.is_pinned and survey.dependence(loop.name) == "none":
            survey.tries(_share_in_parts, survey, loop)


def _share_in_parts(survey: Survey, loop: Loop) -> None:
    size = even_factor(loop.extent, survey.trips(loop) // _FEWEST_TASKS, loop.marks.lanes * loop.marks.jam)
    survey.steps.parallel(survey.steps.split(loop.name, size)[0] if loop.marks.in_step else loop.name)


def _is_sparse_row(survey: Survey, loop: Loop) -> bool:
    """Whether it gathers, over a range that an outer loop reads from data. Such a range is mostly short."""
    around = survey.draft.around(loop)
    first = next((at for at, outer in enumerate(around) if outer.kind in ("for", "while")), len(around))
    is_ragged = any(x.kind == "let" and x.name in loop.extent.variables for x in around[first:])
    return is_ragged and holds_pinned(loop)


def _task_size(survey: Survey, loop: Loop, shortest: int = 1) -> int:
    iteration_work = max(1, survey.estimate(work(loop)) // survey.trips(loop))
    wanted = max(shortest, _TASK_WORK // iteration_work)
    return even_factor(loop.extent, wanted, loop.marks.lanes * loop.marks.jam)


def _is_reduced(loop: Loop) -> bool:
    return any(b.reduction and b.target and loop.name not in b.target.variables for b in loop.blocks)


def _reduce_in_two_stages(survey: Survey, loop: Loop) -> str | None:
    targets = [block.target for block in loop.blocks if block.reduction and block.target]
    keeps_rows = any(loop.name not in t.variables and not loop.names.isdisjoint(t.variables) for t in targets)
    # Rows that go together, as a vector-matrix product's do, make one iteration count as several.
    together = survey.trips(*(x for x in loop.band[1:-1] if x.marks.jam == x.extent and _is_reduced(x)))
    rows = (
        min(_LONG_PARTIAL, max(_SHORTEST_PARTIAL, together * survey.trips(loop) // _SOME_TASKS)) // together
    )
    shortest = survey.trips(loop) // _PLENTY_OF_TASKS
    if keeps_rows:
        row_bytes = sum(survey.reach(target) for target in targets if loop.name not in target.variables)
        row_bytes //= survey.trips(*survey.draft.around(loop))
        most = max(_SOME_TASKS, _PARTIAL_BYTES // max(1, row_bytes))
        shortest = max(shortest, rows, survey.trips(loop) // most)
    inner = loops_in(loop.body)
    if keeps_rows and together == 1 and any(tree.marks.jam > 1 for tree in inner):
        # An iteration is a whole block of a product's sum, and each partial result is a matrix.
        terms = survey.trips(*(tree for tree in inner if all(tree.name not in t.variables for t in targets)))
        shortest = max(-(-_SHORTEST_PRODUCT // terms), -(-survey.trips(loop) // _SOME_TASKS))
    size = _task_size(survey, loop, shortest)
    if loop.extent.constant is not None and survey.trips(loop) < 2 * size:
        return None
    tasks = loop.name if size == 1 else survey.steps.split(loop.name, size)[0]
    rounds, tasks = survey.in_rounds(tasks, _PARTIAL_BYTES, _PLENTY_OF_TASKS // 4)
    survey.rounds.update([rounds] if rounds else [])
    before = loop_names(survey.siblings(tasks))
    survey.merges.update(
        b.name for b in loop.blocks if b.reduction and b.target and loop.name not in b.target.variables
    )
    survey.steps.rfactor(tasks)
    survey.steps.parallel(tasks)
    starts = [name for name in loop_names(survey.loop(tasks).body) if name not in loop.names][:-1]
    for new in (*starts, *(name for name in loop_names(survey.siblings(tasks)) if name not in before)):
        use_vectors(survey, new)
    return tasks
