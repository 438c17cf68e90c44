"""The automatic CPU schedule, as an ordered list of passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from looptc.ir.loops import LoopProgram
from looptc.ir.passes.outlining import Routines, share_equal_nests
from looptc.schedule.cpu.gathers import narrow_gathers
from looptc.schedule.cpu.parallelisation import use_threads
from looptc.schedule.cpu.pivots import isolate_pivots
from looptc.schedule.cpu.preferences import Preferences
from looptc.schedule.cpu.prefetches import prefetch_rows
from looptc.schedule.cpu.scatters import schedule_scatters, thread_coarse_scatters
from looptc.schedule.cpu.shared_vectors import share_vectors
from looptc.schedule.cpu.stencils import cut_strips
from looptc.schedule.cpu.sums import block_sums
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.cpu.triangles import align_columns, schedule_triangles
from looptc.schedule.cpu.vectorisation import use_vectors
from looptc.schedule.cpu.wavefronts import tile_dependent_loops
from looptc.schedule.passes.coalesce import coalesce
from looptc.schedule.passes.inlining import inline_cheap_blocks, inline_result_copies
from looptc.schedule.passes.neighbours import merge_neighbours
from looptc.schedule.steps import History, Steps
from looptc.targets.cpu import Cpu

_DEFAULTS = Preferences()


def schedule_for_cpu(
    steps: Steps, cpu: Cpu, as_written: bool, preferences: Preferences = _DEFAULTS, named: Sequence[str] = ()
) -> None:
    """`as_written` says that some loops are the user's own, which fusion has not arranged.

    `named` lists the blocks of named tensor expressions.
    """
    survey = Survey(steps, cpu, preferences)
    if as_written:
        _join_nests(survey, named)
    calls = share_equal_nests(survey.draft.program).calls
    survey.passed = {part.buffer for call in calls for part in call.arguments.values()}
    _improve_nests(survey, as_written)


def schedule_equal_nests_once(
    program: LoopProgram, cpu: Cpu, as_written: bool, preferences: Preferences, named: Sequence[str]
) -> Routines:
    """The same passes as `schedule_for_cpu`, but a nest that repeats goes through them only once."""

    def surveyed(loops: LoopProgram) -> Survey:
        return Survey(Steps(History.of(loops)), cpu, preferences)

    whole = surveyed(program)
    if as_written:
        _join_nests(whole, named)
    routines = share_equal_nests(whole.draft.program)
    surveys = [whole if loops is routines.whole else surveyed(loops) for loops in routines.programs]
    for survey in surveys:
        _improve_nests(survey, as_written)
    return replace(routines, programs=tuple(survey.draft.program for survey in surveys))


def _join_nests(survey: Survey, named: Sequence[str]) -> None:
    inline_cheap_blocks(survey, list(named))
    merge_neighbours(survey, survey.draft.program.trees)
    inline_result_copies(survey)


def _improve_nests(survey: Survey, as_written: bool) -> None:
    preferences = survey.preferences
    passes = {
        tile_dependent_loops: as_written and preferences.skewed_tiles,
        isolate_pivots: as_written,
        schedule_triangles: as_written,
        align_columns: as_written,
        thread_coarse_scatters: as_written and preferences.threads,
        coalesce: True,
        schedule_scatters: as_written,
        cut_strips: True,
        use_vectors: True,
        share_vectors: True,
        narrow_gathers: True,
        use_threads: preferences.threads,
        block_sums: True,
        prefetch_rows: preferences.prefetch,
    }
    for improve in (improve for improve, wanted in passes.items() if wanted):
        for name in survey.top_loops():
            if not survey.is_settled(name):
                survey.within_budget(name, f"`{improve.__name__}`", partial(improve, survey, name))
