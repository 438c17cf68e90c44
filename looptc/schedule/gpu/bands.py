"""Brings a nest to the form that the other passes look for: independent loops first, in long bands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from looptc.ir.loops import Loop, Tree, blocks_in
from looptc.schedule.gpu.survey import GpuSurvey, is_flat, is_short, names_of
from looptc.schedule.passes.coalesce import fuse_runs, walk_as_one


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


def flatten(survey: GpuSurvey, loops: Sequence[Loop]) -> list[str]:
    """Fuses the nested loops wherever they walk memory as one loop would, whatever their extents."""
    return fuse_runs(survey, loops, walk_as_one)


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
        if isinstance(tree, Loop) and is_flat(tree) and not tree.marks.bound:
            name = survey.attempt(partial(_absorb, survey, tree.name, name)) or name
    return name


def _absorb(survey: GpuSurvey, first: str, second: str) -> str | None:
    one, other = survey.loop(first), survey.loop(second)
    made = [block.target for block in one.blocks]
    if (one.start, one.extent) != (other.start, other.extent) or survey.dependence(first) != "none":
        return None
    if not all(target and target.buffer.role == "temporary" for target in made):
        return None
    merged = survey.steps.merge(first, second)
    return merged if all(x and survey.draft.is_local(x.buffer, merged) for x in made) else None


def stage_starts(body: Sequence[Tree], stages: Sequence[Loop]) -> list[int]:
    """Where to cut so that each stage is apart, with what starts its results and what follows it."""
    cuts = []
    for stage in stages[1:]:
        position, results = body.index(stage), {block.target.buffer for block in stage.blocks if block.target}
        while body[position - 1] not in stages and all(
            block.target and block.target.buffer in results for block in blocks_in([body[position - 1]])
        ):
            position -= 1
        cuts.append(position)
    return cuts


def apart(body: Sequence[Tree], stages: Sequence[Loop]) -> list[int]:
    """Where to cut so that each stage is all that its part holds."""
    return [at for at in range(1, len(body)) if body[at] in stages or body[at - 1] in stages]
