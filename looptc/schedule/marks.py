"""Primitives that say how a loop runs: on threads, in vector lanes, or unrolled."""

from __future__ import annotations

from dataclasses import replace

from looptc.errors import ScheduleError, explain
from looptc.ir.dependences import Conflict, carried
from looptc.ir.loops import Loop, Marks, paths
from looptc.schedule.draft import Draft, refusal

# Each lane or copy is code to compile; registers run out long before these.
MOST_LANES = 256
MOST_COPIES = 256


def mark(draft: Draft, name: str, marks: Marks) -> None:
    loop = draft.loop(name)
    if loop.marks not in (Marks(), marks):
        raise ScheduleError(explain(f"loop `{name}` is already marked", "Split it, and mark each half."))
    draft.replace(name, [replace(loop, marks=marks)])
    check_marks(draft, name)


def check_marks(draft: Draft, name: str) -> None:
    """Raises unless the loop may run as it is marked, where it now stands."""
    *outer, loop = draft.path(name)
    marks = loop.marks
    if marks == Marks():
        return
    inner = [tree for _, tree in paths(loop.body) if isinstance(tree, Loop)]
    for around, inside in [*((other, loop) for other in outer), *((loop, other) for other in inner)]:
        if (around.marks.lanes > 1 and inside.marks.lanes > 1) or (
            around.marks.in_step and inside.marks.parallel
        ):
            cause = (
                f"loop `{inside.name}` cannot run that way inside the vector or jammed loop `{around.name}`"
            )
            raise ScheduleError(explain(cause))
    if marks.unrolled and loop.extent.constant is None:
        raise ScheduleError(
            explain(f"cannot unroll loop `{name}`, whose extent is symbolic", "Split it first.")
        )
    if marks.lanes > MOST_LANES or _copies(loop, outer) > MOST_COPIES:
        cause = f"loop `{name}` would need more than {MOST_LANES} lanes or {MOST_COPIES} copies of its body"
        raise ScheduleError(explain(cause, "Split it, and mark the inner loop."))
    if marks.parallel or marks.in_step:
        for conflict in carried(loop.blocks, len(outer)):
            if marks.parallel or not is_reduction_over(name, conflict):
                manner = (
                    "in parallel" if marks.parallel else "in vector lanes" if marks.lanes > 1 else "jammed"
                )
                raise refusal(f"run loop `{name}` {manner}", conflict)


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
