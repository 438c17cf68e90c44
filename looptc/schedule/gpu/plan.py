"""The automatic GPU schedule: each nest is taken apart until one kind of kernel suits each part."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from looptc.ir.loops import Loop, Tree
from looptc.schedule.gpu import stages
from looptc.schedule.gpu.bands import hoist_independent
from looptc.schedule.gpu.chained_products import chain_products
from looptc.schedule.gpu.kept_columns import keep_columns
from looptc.schedule.gpu.maps import map_to_threads
from looptc.schedule.gpu.matmul import tile_product
from looptc.schedule.gpu.matrix_vector import separate_matrix_vector
from looptc.schedule.gpu.partials import reduce_in_chunks
from looptc.schedule.gpu.permutations import host_passes, permute_in_tiles
from looptc.schedule.gpu.preferences import GpuPreferences
from looptc.schedule.gpu.recurrences import recur_along_rows
from looptc.schedule.gpu.scans import scan_in, scan_in_tiles
from looptc.schedule.gpu.scatters import host_scatters, scatter_atomically, scatter_by_rows
from looptc.schedule.gpu.serial import finish_serial_loops
from looptc.schedule.gpu.stencils import stencil_in_tiles
from looptc.schedule.gpu.survey import GpuSurvey, holds_bound
from looptc.schedule.gpu.transposes import transpose_in_tiles
from looptc.schedule.gpu.wavefronts import run_wavefronts
from looptc.schedule.passes.inlining import inline_cheap_blocks, inline_result_copies
from looptc.schedule.passes.neighbours import merge_neighbours
from looptc.schedule.steps import Steps
from looptc.targets.gpu import Gpu

# Each takes a loop that the host would run. It gives None, or is refused, if the loop is not of its kind.
Rule = Callable[[GpuSurvey, str], object]

# The first rule that applies either makes a kernel, or leaves simpler nests to which the rules apply again.
_FOR_INDEPENDENT: list[Rule] = [
    permute_in_tiles,
    stages.join_one_block,
    recur_along_rows,
    scan_in_tiles,
    scatter_by_rows,
    host_scatters,
    stages.leave_to_host,
    chain_products,
    separate_matrix_vector,
    stages.separate_products,
    tile_product,
    keep_columns,
    stages.separate_sweeps,
    stencil_in_tiles,
    stages.flatten_band,
    transpose_in_tiles,
    stages.share_sweeps,
    map_to_threads,
]
_FOR_DEPENDENT: list[Rule] = [
    host_passes,
    scan_in_tiles,
    scatter_atomically,
    stages.separate_stages,
    reduce_in_chunks,
    run_wavefronts,
    stages.keep_in_one_block,
]


def schedule_for_gpu(
    steps: Steps, gpu: Gpu, as_written: bool, preferences: GpuPreferences, named: Sequence[str] = ()
) -> None:
    """`as_written` says that some loops are the user's own, which fusion has not arranged.

    `named` lists the blocks of named tensor expressions.
    """
    survey = GpuSurvey(steps, gpu, preferences)
    if as_written:
        inline_cheap_blocks(survey, list(named))
        merge_neighbours(survey, survey.draft.program.trees)
        inline_result_copies(survey)
    while loops := list(_unplaced(survey, survey.draft.program.trees)):
        # A kernel can take in loops that are not placed yet: a stencil its producers, the last stage of a
        # reduction its consumers, and a scan both.
        takers = (x for x in loops if survey.carried_by(x) == "reduction" or scan_in(survey, x))
        loop = next(takers, loops[-1])
        name = hoist_independent(survey, loop.name)
        rules = _FOR_INDEPENDENT if survey.dependence(name) == "none" else _FOR_DEPENDENT
        if not any(_applies(rule, survey, name) for rule in rules):
            survey.hosted.add(name)
    finish_serial_loops(survey)


def _applies(rule: Rule, survey: GpuSurvey, name: str) -> bool:
    """A rule that takes isl too long counts as one that does not suit the loop."""
    change = partial(survey.succeeds, partial(rule, survey, name))
    return bool(survey.within_budget(name, f"`{rule.__name__}`", change))


def _unplaced(survey: GpuSurvey, trees: Sequence[Tree]) -> Iterator[Loop]:
    """The outermost loops that belong neither to a kernel nor to the host."""
    for tree in trees:
        if isinstance(tree, Loop) and not tree.marks.bound:
            if tree.is_pinned or tree.name in survey.hosted or holds_bound(tree):
                yield from _unplaced(survey, tree.body)
            else:
                yield tree
