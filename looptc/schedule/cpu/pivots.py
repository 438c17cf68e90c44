"""Index-set splitting: sets apart the one iteration that writes what all the others read, a pivot's.

    for j in range(n):                  ->   for j in range(k): ...
        d[j] = min(d[j], d[k] + e[j])        d[k] = min(d[k], d[k] + e[k])
                                             for j in range(k + 1, n): ...

The iterations before it, and those after it, are independent, as in Floyd-Warshall.
"""

from __future__ import annotations

from functools import partial

from looptc.ir.analysis.work import THREADED_WORK, work
from looptc.ir.loops import Loop
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.cpu.survey import Survey
from looptc.symbolic.index import Index

# Each cut triples the code.
_MOST_BLOCKS = 4


def isolate_pivots(survey: Survey, name: str) -> None:
    loop = survey.loop(name)
    # An innermost loop gains vectors. Any other gains only threads.
    is_worthwhile = len(loop.names) == 1 or (work(loop).constant or THREADED_WORK) >= THREADED_WORK
    parts = survey.attempt(partial(_cut_around_pivot, survey, name)) if is_worthwhile else None
    for inner in [inner for part in parts or [name] for inner in loop_names(survey.loop(part).body)]:
        if not survey.is_settled(inner):
            isolate_pivots(survey, inner)


def has_only_a_pivot(survey: Survey, name: str) -> bool:
    """Whether the loop carries dependences, but would not without its pivot."""
    parts: list[list[str] | None] = []
    return survey.is_legal(lambda: parts.append(_cut_around_pivot(survey, name))) and any(parts)


def _pivot(loop: Loop) -> Index | None:
    """A fixed subscript that is read in a dimension which the loop's writes run along."""
    accesses = [access for access in loop.accesses if not access.element.is_gather]
    pivots = {
        read_at
        for write in (access.element for access in accesses if access.writes)
        for read in (access.element for access in accesses if access.element.buffer is write.buffer)
        for written_at, read_at in zip(write.indices, read.indices, strict=True)
        if written_at.atom == loop.name and read_at.variables.isdisjoint(loop.names)
    }
    return pivots.pop() if len(pivots) == 1 else None


def _cut_around_pivot(survey: Survey, name: str) -> list[str] | None:
    loop = survey.loop(name)
    pivot = _pivot(loop) if len(loop.blocks) <= _MOST_BLOCKS else None
    if pivot is None or survey.dependence(name) != "other":
        return None
    after = survey.steps.cut(survey.steps.cut(name, str(pivot)), str(pivot + 1))
    return [name, after] if all(survey.dependence(part) != "other" for part in (name, after)) else None
