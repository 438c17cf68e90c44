"""The automatic CPU schedule, as an ordered list of passes."""

from __future__ import annotations

from looptc.schedule.automatic.coalesce import coalesce
from looptc.schedule.automatic.neighbours import merge_neighbours
from looptc.schedule.automatic.stencils import cut_strips
from looptc.schedule.automatic.sums import block_sums
from looptc.schedule.automatic.survey import Survey
from looptc.schedule.automatic.threads import use_threads
from looptc.schedule.automatic.vectors import use_vectors
from looptc.schedule.automatic.wavefronts import tile_dependent_loops
from looptc.schedule.steps import Steps
from looptc.target import Cpu


def schedule_for_cpu(steps: Steps, cpu: Cpu, as_written: bool) -> None:
    """`as_written` says that some loops are the user's own, which fusion has not arranged."""
    survey = Survey(steps, cpu)
    if as_written:
        merge_neighbours(survey, survey.draft.program.trees)
    passes = [tile_dependent_loops] * as_written + [
        coalesce,
        cut_strips,
        use_vectors,
        use_threads,
        block_sums,
    ]
    for improve in passes:
        for name in survey.top_loops():
            if not survey.is_settled(name):
                improve(survey, name)
