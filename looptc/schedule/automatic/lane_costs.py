"""Estimates a nest's time for each choice of the loop that runs in vector lanes."""

from __future__ import annotations

from looptc.ir.loops import Access, Block, Loop, paths
from looptc.ir.work import operations
from looptc.schedule.automatic.survey import Survey

# All costs are in vector instructions.
_HORIZONTAL_COST = 12
_LOOP_ENTRY_COST = 2
# Elements this close together are loaded as whole vectors and shuffled.
SHUFFLED_STEP = 4


def best_lanes(survey: Survey, loop: Loop) -> tuple[float, Loop | None]:
    """The cost of one run of the loop, and the loop of its band to vectorise; None if inner ones are better."""
    band = loop.band
    inside = sum(
        best_lanes(survey, tree)[0] if isinstance(tree, Loop) else operations(tree) + len(tree.accesses)
        for tree in band[-1].body
    )
    best: tuple[float, Loop | None] = (survey.trips(*band) * inside, None)
    for candidate in reversed(band):
        cost = _cost(survey, band, candidate)
        if cost < best[0] and _can_go_innermost(survey, band, candidate):
            best = cost, candidate
    return best


def _can_go_innermost(survey: Survey, band: list[Loop], candidate: Loop) -> bool:
    if len(band[-1].blocks) == 1:
        # A lone block writes each element once, or reduces.
        return True
    return all(survey.dependence(loop.name) != "other" for loop in band[band.index(candidate) :])


def _cost(survey: Survey, band: list[Loop], candidate: Loop) -> float:
    lanes, extent = survey.register_lanes(candidate.blocks), survey.trips(candidate)
    vectors = -(-extent // lanes)
    once, per_vector = float(_LOOP_ENTRY_COST), 0.0
    for inner, block in paths(band[-1].body):
        if not isinstance(block, Block):
            continue
        accesses = sum(
            _access_cost(survey, access, band, candidate, inner, lanes) for access in block.accesses
        )
        cost = operations(block) + accesses
        if block.reduction and block.target and candidate.name not in block.target.variables:
            if any(loop.name in block.target.variables for loop in inner):
                cost += _HORIZONTAL_COST
            else:
                once += _HORIZONTAL_COST
        per_vector += survey.trips(*inner) * cost
    return survey.trips(*band) / extent * (once + vectors * per_vector)


def _access_cost(
    survey: Survey, access: Access, band: list[Loop], candidate: Loop, inner: tuple[Loop, ...], lanes: int
) -> float:
    element = access.element
    step = survey.step(element, candidate.name)
    if step == 0:
        return 0.5
    if step in (1, -1) or survey.draft.is_local(element.buffer, band[0].name):
        return 1
    cost = step + 1 if step is not None and 0 < step <= SHUFFLED_STEP else 1.5 * lanes
    # LLVM hoists a load out of the innermost loops that it does not depend on.
    for loop in reversed(inner):
        if loop.name not in element.variables:
            cost /= survey.trips(loop)
        elif survey.trips(loop) > SHUFFLED_STEP:
            break
    return max(1, cost * (1.25 if access.writes else 1))
