"""Fuses neighbouring loops that walk memory as one loop would, so that short rows still fill vectors."""

from __future__ import annotations

from itertools import pairwise

from looptc.ir.loops import Loop
from looptc.ir.statements import elements, free_indices
from looptc.schedule.automatic.survey import Survey, loop_names


def coalesce(survey: Survey, name: str) -> None:
    band = survey.loop(name).band
    runs = [[band[0].name]]
    for outer, inner in pairwise(band):
        if _walk_as_one(survey, outer, inner):
            runs[-1].append(inner.name)
        else:
            runs.append([inner.name])
    for run in runs:
        if len(run) > 1:
            survey.steps.fuse(*run)
    for inner_name in loop_names(band[-1].body):
        coalesce(survey, inner_name)


def _walk_as_one(survey: Survey, outer: Loop, inner: Loop) -> bool:
    if not inner.extent.constant or inner.start != 0 or outer.start != 0:
        return False
    if len({block.domain.to_str() for block in outer.blocks if block.axes[-1] == inner.name}) > 1:
        return False
    for block in outer.blocks:
        for index in (
            *(element.address for element in elements(block.statement)),
            *free_indices(block.statement),
        ):
            along_outer, along_inner = index.slope(outer.name), index.slope(inner.name)
            if along_inner is None or along_outer != along_inner * inner.extent:
                return False
    return survey.dependence(inner.name) != "other"
