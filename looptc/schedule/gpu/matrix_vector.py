"""Sets apart a row's matrix-vector products, as in attention with one query, so each gets its own threads.

    for h:                                             for h: for j: for d: s[h, j] += q[h, d] * k[h, j, d]
        for j: (for d: s[j] += ...); m = max(...)  ->  for h: the maximum and the weights p[h, j]
        for j: p = ...; (for d: y[d] += ...)           for h: for d: for j: y[h, d] += p[h, j] * v[h, j, d]

The vectors that are then stored are small beside the matrices.
"""

from __future__ import annotations

from collections.abc import Sequence

from looptc.ir.loops import Block, Loop, names_of
from looptc.schedule.gpu.bands import apart, hoist_independent, join, long_loops, start_late
from looptc.schedule.gpu.survey import GpuSurvey, is_flat, is_short
from looptc.schedule.legality.pinned import holds_pinned
from looptc.targets.gpu import WARP

# A smaller matrix does not repay the traffic of its vectors, and the launches.
_SHORTEST_SIDE = WARP
_SMALLEST_MATRIX = 4096


def separate_matrix_vector(survey: GpuSurvey, name: str) -> list[str] | None:
    band = survey.independent(name)
    sweeps = long_loops(band[-1].body)
    nested = [sweep for sweep in sweeps if long_loops(sweep.body)]
    products = [block for sweep in nested if (block := _product_in(survey, band, sweep))]
    if not products or len(products) < len(nested) or len(sweeps) == 1 or holds_pinned(band[0]):
        return None
    for sweep, block in zip(nested, products, strict=True):
        _single_out(survey, sweep, block)
    stages = [_with_ends(survey, block, len(survey.draft.path(band[-1].name))) for block in products]
    cuts = apart(survey.loop(band[-1].name).body, [survey.loop(stage) for stage in stages])
    return survey.distribute(name, cuts) if cuts else None


def _product_in(survey: GpuSurvey, band: Sequence[Loop], sweep: Loop) -> Block | None:
    """The sweep's reduction along one side of a matrix that at most a few rows have in common."""
    inner, *others = long_loops(sweep.body)
    sides = [survey.trips(sweep), survey.trips(inner)]
    if others or not is_flat(inner) or min(sides) < _SHORTEST_SIDE or sides[0] * sides[1] < _SMALLEST_MATRIX:
        return None
    # Products along both sides share their one pass over the matrix, which the rule for rows keeps.
    if len({sweep.name in x.target.variables for x in inner.blocks if x.reduction and x.target}) > 1:
        return None
    block, loops = inner.blocks[-1], [sweep, inner, *(loop for loop in band if not is_short(loop))]
    if not (block.reduction and block.target and len({sweep.name, inner.name} & block.target.variables) == 1):
        return None
    return block if any(all(map(s.moves_with, loops)) for s in survey.streams(inner)) else None


def _single_out(survey: GpuSurvey, sweep: Loop, block: Block) -> None:
    """What comes before the product and its start, or after it, gets a sweep of its own."""
    body = sweep.body
    own = [at for at, tree in enumerate(body) if isinstance(tree, Loop) or tree.result is block.result]
    if cuts := [at for at in (own[0], own[-1] + 1) if 0 < at < len(body)]:
        last = survey.loop(survey.distribute(sweep.name, cuts)[-1])
        start_late(survey, sweep.name, [x for x in survey.reducers(last) if x.name != block.name])


def _with_ends(survey: GpuSurvey, block: Block, depth: int) -> str:
    """The loop over the product's results, merged with the loops beside it that only start or use them."""
    name = survey.steps.loops(block.name)[depth]
    if (results := hoist_independent(survey, name)) == name:
        return name
    loop, body = survey.loop(results), survey.siblings(results)
    at = body.index(loop)
    ends = [x for x in long_loops(body) if x.extent == loop.extent and block.result in x.buffers]
    join(survey, names_of([x for x in ends if body.index(x) <= at + 1 and (x is loop or is_flat(x))]))
    return survey.steps.loops(block.name)[depth]
