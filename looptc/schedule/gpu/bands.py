"""Brings a nest to the form that the other passes look for: independent loops first, in long bands.

for k: for j: s[j] += x[k, j]   ->   for j: for k: s[j] += x[k, j]
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from looptc.ir.analysis.dependences import carried
from looptc.ir.loops import Block, Loop, Tree, blocks_in, loops_in, names_of
from looptc.schedule.gpu.survey import GpuSurvey, is_flat, is_short


def hoist_independent(survey: GpuSurvey, name: str) -> str:
    """Moves the band's independent loops outside the others. Returns the new outermost loop."""
    order, count = names_of(survey.loop(name).band), len(survey.independent(name))
    for inner in order[count + 1 :]:
        moved = [*order[:count], inner, *(other for other in order[count:] if other != inner)]
        if survey.dependence(inner) == "none" and survey.succeeds(partial(_hoist, survey, moved, inner)):
            order, count = moved, count + 1
    return order[0]


def _hoist(survey: GpuSurvey, order: list[str], name: str) -> str | None:
    survey.arrange(order)
    return name if survey.dependence(name) == "none" else None


def long_loops(trees: Sequence[Tree]) -> list[Loop]:
    """The loops among the trees that are more than a few statements written out."""
    return [
        tree for tree in trees if isinstance(tree, Loop) and (not is_short(tree) or long_loops(tree.body))
    ]


def join(survey: GpuSurvey, names: Sequence[str]) -> list[str]:
    """Merges neighbouring loops of one range, where that leaves the iterations free to run in any order."""
    joined = list(names[:1])
    for name in names[1:]:
        one = survey.attempt(partial(_merge, survey, joined[-1], name))
        joined[-1:] = [one] if one else [joined[-1], name]
    return joined


def _merge(survey: GpuSurvey, first: str, second: str) -> str | None:
    one, other = survey.loop(first), survey.loop(second)
    if (one.start, one.extent) != (other.start, other.extent):
        return None
    kinds = {survey.dependence(first), survey.dependence(second)} - {"other"}
    merged = survey.steps.merge(first, second)
    return merged if survey.dependence(merged) in kinds else None


def with_producers(survey: GpuSurvey, name: str) -> str:
    """Merges into the loop the earlier ones that only fill temporaries for it. Returns its new name."""
    siblings = survey.siblings(name)
    for tree in reversed(siblings[: siblings.index(survey.loop(name))]):
        if _is_plain(survey, tree, name):
            name = survey.attempt(partial(_absorb, survey, tree.name, name)) or name
    return name


def with_consumers(survey: GpuSurvey, name: str) -> str:
    """Merges into the loop a later one, if the array that passes between them then need not be stored."""
    siblings = survey.siblings(name)
    for tree in siblings[siblings.index(survey.loop(name)) + 1 :]:
        if _is_plain(survey, tree, name):
            name = survey.attempt(partial(_absorb, survey, name, tree.name)) or name
    return name


def _is_plain(survey: GpuSurvey, tree: Tree, beside: str) -> bool:
    """Whether it is an independent loop like the other: over the same elements, or over the same rows."""
    other = survey.loop(beside)
    if not isinstance(tree, Loop) or (tree.start, tree.extent) != (other.start, other.extent):
        return False
    if any(inner.marks.bound or inner.is_pinned for inner in loops_in([tree])):
        return False
    sweeps = long_loops(tree.body)
    are_rows = survey.dependence(beside) == "none" and not any(long_loops(sweep.body) for sweep in sweeps)
    return (is_flat(tree) or are_rows) and survey.dependence(tree.name) == "none"


def _absorb(survey: GpuSurvey, first: str, second: str) -> str | None:
    made = {block.target.buffer for block in survey.loop(first).blocks if block.target}
    passed = made & survey.loop(second).buffers
    was_independent = survey.dependence(first) == survey.dependence(second) == "none"
    merged = survey.steps.merge(first, second) if passed else None
    if merged is None or (was_independent and survey.dependence(merged) != "none"):
        return None
    # Each element must pass within one iteration.
    loop, depth = survey.loop(merged), len(survey.draft.path(merged)) - 1
    is_kept = (survey.draft.is_local(x, merged) and not any(carried(loop.blocks, depth, x)) for x in passed)
    return merged if all(is_kept) else None


def stage_starts(body: Sequence[Tree], stages: Sequence[Loop]) -> list[int]:
    """Where to cut so that each stage is apart, with what starts its results and what follows it."""
    cuts = []
    for stage in stages[1:]:
        position, results = body.index(stage), {block.target.buffer for block in stage.blocks if block.target}
        while body[position - 1] not in stages and all(
            block.result in results for block in blocks_in([body[position - 1]])
        ):
            position -= 1
        cuts.append(position)
    return cuts


def apart(body: Sequence[Tree], stages: Sequence[Loop]) -> list[int]:
    """Where to cut so that each stage is all that its part holds."""
    return [at for at in range(1, len(body)) if body[at] in stages or body[at - 1] in stages]


def start_late(survey: GpuSurvey, name: str, reducers: Sequence[Block]) -> None:
    """Moves the statements that start the reducers' results from before the loop to after it."""
    siblings = survey.siblings(name)
    results = {block.target.buffer for block in reducers if block.target}
    for tree in reversed(siblings[: siblings.index(survey.loop(name))]):
        if all(b.result in results and not b.reduction for b in blocks_in([tree])):
            survey.tries(survey.steps.move, tree.name, after=name)
