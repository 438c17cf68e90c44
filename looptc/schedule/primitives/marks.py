"""Primitives that say how a loop runs: on threads, in vector lanes, or unrolled.

for i: y[i] = f(x[i])   ->   for i:  # parallel
                                 y[i] = f(x[i])
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from looptc.errors import ScheduleError, explain
from looptc.ir.analysis.cooperation import can_be_atomic, totals_handed_on
from looptc.ir.analysis.dependences import Conflict, carried, interruptions
from looptc.ir.analysis.fetches import fetches
from looptc.ir.loops import Loop, Marks, Tree, loops_in
from looptc.ir.statements import Buffer
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.pinned import require_no_allocation, require_ordinary
from looptc.schedule.legality.privacy import is_private
from looptc.schedule.legality.refusals import cannot, forbid
from looptc.symbolic.polyhedra import SET

# Each lane or copy is code to compile; registers run out long before these.
MOST_LANES = 256
MOST_COPIES = 256
# The fewest terms of a sum that a GPU's matrix instruction takes.
MMA_DEPTH = 8
# Each stage of a pipeline is a tile in shared memory. A few hide all of the latency.
MOST_STAGES = 16


def mark(draft: Draft, name: str, marks: Marks) -> None:
    loop = draft.loop(name)
    require_ordinary([loop], f"run loop `{name}` {_manner(marks)}")
    draft.replace(name, [replace(loop, marks=marks)])
    check_marks(draft, name)


def tensorize(draft: Draft, name: str) -> None:
    loop, action = draft.loop(name), f"run loop `{name}` on tensor cores"
    require_unmarked([loop], action)
    if [block.reduction for block in loop.blocks] != ["sum"]:
        raise cannot(action, "it must hold one statement, a sum in any order")
    mark(draft, name, Marks(tensorized=True))


def pipeline(draft: Draft, name: str, stages: int) -> None:
    require_unmarked([draft.loop(name)], f"pipeline loop `{name}`")
    if not 2 <= stages <= MOST_STAGES:
        raise ScheduleError(explain(f"a pipeline has from 2 to {MOST_STAGES} stages, not {stages}"))
    mark(draft, name, Marks(stages=stages))


def require_unmarked(loops: Iterable[Loop], action: str) -> None:
    for loop in loops:
        if loop.marks != Marks():
            reason = f"loop `{loop.name}` already runs {_manner(loop.marks)}"
            raise cannot(action, reason, "Arrange the loops first, and then say how they run.")


def check_marks_near(draft: Draft, trees: Iterable[Tree]) -> None:
    """Checks the loops in and around new siblings."""
    trees = list(trees)
    for loop in (*draft.around(trees[0]), *loops_in(trees)):
        if loop.marks != Marks():
            check_marks(draft, loop.name)


def check_privatised(draft: Draft, before: Draft) -> None:
    """Any primitive could hide from the analysis that an iteration makes all the values that it reads."""
    unchanged = set(map(id, before.program.trees))
    changed = (tree for tree in draft.program.trees if id(tree) not in unchanged)
    at_risk = {buffer for tree in changed for buffer in draft.privatised.intersection(tree.buffers)}
    for loop in loops_in(draft.program.trees) if at_risk else ():
        if loop.marks != Marks() and not at_risk.isdisjoint(loop.buffers):
            check_marks(draft, loop.name)


def check_marks(draft: Draft, name: str) -> None:
    """Raises unless the loop may run as it is marked, where it now stands."""
    *outer, loop = draft.path(name)
    marks = loop.marks
    if marks == Marks():
        return
    action, inner = f"run loop `{name}` {_manner(marks)}", loops_in(loop.body)
    for around, inside in [*((other, loop) for other in outer), *((loop, other) for other in inner)]:
        _check_nesting(around, inside)
    if marks.unrolled and loop.extent.constant is None:
        raise ScheduleError(
            explain(f"cannot unroll loop `{name}`, whose extent is symbolic", "Split it first.")
        )
    if marks.tensorized and (loop.extent.constant is None or loop.extent.offset % MMA_DEPTH):
        raise cannot(action, f"its extent is not a constant multiple of {MMA_DEPTH}", "Split it first.")
    if marks.stages > 1 and not fetches(loop, lambda buffer: is_private(draft, buffer, name)):
        reason = "it does not start with a copy from arrays that it leaves as they are"
        raise cannot(action, reason, f"Make one with `cache_read(..., at={name!r})`.")
    if marks.lanes > MOST_LANES or _copies(loop, outer) > MOST_COPIES:
        cause = f"loop `{name}` would need more than {MOST_LANES} lanes or {MOST_COPIES} copies of its body"
        raise ScheduleError(explain(cause, "Split it, and mark the inner loop."))
    if marks.in_step:
        require_ordinary((other for other in inner if other.kind != "if"), action)
    if marks.parallel or marks.bound or marks.in_step:
        require_no_allocation([loop], action, for_threads=not (marks.bound or marks.in_step))
        handed = totals_handed_on(loop) if marks.chained else ()
        for conflict in obstacles(draft, name):
            reduces = is_reduction_over(name, conflict)
            is_atomic = conflict.is_reduction and can_be_atomic(conflict.first.statement)
            is_kept = is_atomic or conflict.first_access.element.buffer in handed
            # A block's threads combine their partial results, as the lanes of a vector do.
            combines = reduces and not (marks.bound or "").startswith("block")
            if marks.parallel or not (combines or (marks.bound and is_kept)):
                action = f"run loop `{name}` of block `{conflict.second.name}` {_manner(marks)}"
                advice = f"`rfactor` gives each iteration of `{name}` a partial result of its own."
                forbid(draft, conflict, action, advice if reduces else "")
            elif combines and marks.bound:
                _check_partial_results(draft, name, conflict.first_access.element.buffer, action)
    if marks.lanes > 1 and (ragged := ragged_loop(loop, len(outer))) is not None:
        cause = f"cannot vectorise loop `{name}`: the range of loop `{ragged}` would differ from lane to lane"
        raise ScheduleError(
            explain(cause, f"Vectorise `{ragged}`, or reorder so that `{name}` is inside it.")
        )


def _check_partial_results(draft: Draft, name: str, buffer: Buffer, action: str) -> None:
    """Threads hold back each update of the buffer whose target they share, until the loop has ended."""
    *outer, loop = draft.path(name)
    for block in loop.blocks:
        if block.reduction and block.target and block.result is buffer and name not in block.target.variables:
            for conflict in interruptions(block, loop.blocks, len(outer)):
                forbid(draft, conflict, action)


def obstacles(draft: Draft, name: str) -> Iterator[Conflict]:
    """What the loop carries, but for temporaries of which each iteration will have its own."""
    *outer, loop = draft.path(name)

    @cache
    def is_reused(buffer: Buffer) -> bool:
        return is_private(draft, buffer, name)

    for conflict in carried(loop.blocks, len(outer)):
        if not is_reused(buffer := conflict.first_access.element.buffer):
            yield conflict
        elif loop.marks != Marks():
            draft.privatised |= {buffer}


def ragged_loop(loop: Loop, depth: int) -> str | None:
    """An inner loop whose range depends on the loop at `depth`."""
    branches = {other.name for other in loops_in(loop.body) if other.kind == "if"}
    for block in loop.blocks:
        for axis in range(depth + 1, len(block.axes)):
            if block.axes[axis] not in branches:
                points = block.domain.project_out(SET, axis + 1, len(block.axes) - axis - 1)
                apart = points.eliminate(SET, depth, 1).intersect(points.eliminate(SET, axis, 1))
                if not apart.is_subset(points):
                    return block.axes[axis]
    return None


def _check_nesting(around: Loop, inside: Loop) -> None:
    outer, inner = around.marks, inside.marks
    if (outer.lanes > 1 and inner.lanes > 1) or (outer.in_step and (inner.parallel or inner.bound)):
        cause = f"loop `{inside.name}` cannot run {_manner(inner)} inside `{around.name}`"
        raise ScheduleError(explain(f"{cause}, which runs {_manner(outer)}"))
    if outer.bound is not None and outer.bound == inner.bound:
        raise ScheduleError(
            explain(f"loops `{around.name}` and `{inside.name}` cannot both be {outer.bound}")
        )


def _manner(marks: Marks) -> str:
    if marks.bound is not None:
        return f"as {marks.bound}"
    if marks.tensorized:
        return "on tensor cores"
    if marks.stages > 1:
        return "as a pipeline"
    if marks.parallel:
        return "in parallel"
    return "in vector lanes" if marks.lanes > 1 else "jammed" if marks.jam > 1 else "unrolled"


def _copies(loop: Loop, outer: list[Loop]) -> int:
    """How many times the most repeated statement inside the loop is written out."""

    def repeats(one: Loop) -> int:
        return one.extent.offset if one.marks.unrolled else one.marks.jam

    count = repeats(loop) * max(
        (_copies(tree, []) for tree in loop.body if isinstance(tree, Loop)), default=1
    )
    for other in outer:
        count *= repeats(other)
    return count


def is_reduction_over(name: str, conflict: Conflict) -> bool:
    """Whether every iteration of the loop updates the same elements, by one reduction."""
    targets = (conflict.first_access.element, conflict.second_access.element)
    return conflict.is_reduction and not any(
        target.is_gather or name in target.variables for target in targets
    )
