"""The automatic CPU schedule, as an ordered list of passes."""

from __future__ import annotations

from looptc.schedule.automatic.coalesce import coalesce
from looptc.schedule.automatic.stencils import cut_strips
from looptc.schedule.automatic.sums import block_sums
from looptc.schedule.automatic.survey import Survey
from looptc.schedule.automatic.threads import use_threads
from looptc.schedule.automatic.vectors import use_vectors
from looptc.schedule.steps import Steps
from looptc.target import Cpu


def schedule_for_cpu(steps: Steps, cpu: Cpu) -> None:
    survey = Survey(steps, cpu)
    for improve in (coalesce, cut_strips, use_vectors, use_threads, block_sums):
        for name in survey.top_loops():
            improve(survey, name)
