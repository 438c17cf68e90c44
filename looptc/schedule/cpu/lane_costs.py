"""Estimates a nest's time for each choice of the loop that runs in vector lanes."""

from __future__ import annotations

from collections.abc import Sequence

from looptc.ir.analysis.work import operations
from looptc.ir.loops import Access, Block, Loop, block_paths, loops_in
from looptc.ir.statements import Element
from looptc.schedule.cpu.survey import Survey
from looptc.targets.cpu import SHUFFLED_STEP

# All costs are in vector instructions.
_HORIZONTAL_COST = 12
_LOOP_ENTRY_COST = 2
# A strided load whose neighbours along another loop are loaded too, and transposed in registers.
_TRANSPOSED_COST = 3
# One of several strided accesses that fill each other's gaps, and the most of those that are worth copies.
_INTERLEAVED_COST = 4
_MOST_INTERLEAVED = 16
# The operations in all copies of such a loop.
_LONGEST_WRITTEN_OUT = 512


def best_lanes(survey: Survey, loop: Loop) -> tuple[float, Loop | None]:
    """The cost of one run of the loop, and which of its band to vectorise: None if inner loops are better."""
    band = [loop] if loop.is_pinned else loop.band
    inside = sum(
        best_lanes(survey, tree)[0] if isinstance(tree, Loop) else operations(tree) + len(tree.accesses)
        for tree in band[-1].body
    )
    scalar_cost = survey.trips(*band) * inside
    if any(inner.is_pinned and (inner.kind != "if" or inner is loop) for inner in loops_in([loop])):
        return scalar_cost, None
    costs = {candidate: _cost(survey, band, candidate) for candidate in reversed(band)}
    for candidate in sorted(costs, key=costs.__getitem__):
        if costs[candidate] < scalar_cost and _can_go_innermost(survey, band, candidate):
            return costs[candidate], candidate
    return scalar_cost, None


def interleaving(
    survey: Survey, element: Element, step: int, band: Sequence[Loop], inner: Sequence[Loop]
) -> list[Loop]:
    """The short loops, innermost first, that take the element through all that lies within `step`."""
    if not 1 < step <= _MOST_INTERLEAVED:
        return []
    jammed = [loop for loop in inner if len(loop.names) == 1 and survey.trips(loop) <= SHUFFLED_STEP]
    short = {survey.step(element, o.name): o for o in (*band, *jammed) if (o.extent.constant or 0) > 1}
    loops, reached = [], 1
    while reached < step and reached in short:
        loops.append(short[reached])
        reached *= loops[-1].extent.offset
    # A longer innermost loop fills enough of a vector by itself.
    return loops if reached == step and loops[0].extent.offset <= SHUFFLED_STEP else []


def is_short_row(survey: Survey, loop: Loop, element: Element, lanes: Loop) -> bool:
    """Whether the inner loop walks all of a row that each lane has, so its copies can be transposed."""
    length = loop.extent.constant or 0
    return (
        SHUFFLED_STEP < length <= _MOST_INTERLEAVED
        and (survey.step(element, loop.name), survey.step(element, lanes.name)) == (1, length)
        and len(loop.names) == 1
        and length * sum(map(operations, loop.blocks)) <= _LONGEST_WRITTEN_OUT
        and survey.dependence(loop.name) != "other"
    )


def _can_go_innermost(survey: Survey, band: list[Loop], candidate: Loop) -> bool:
    blocks = band[-1].blocks
    if len(blocks) == 1 and _is_plainly_independent(blocks[0], candidate):
        return True

    def move_inwards() -> None:
        survey.arrange([*(loop.name for loop in band if loop is not candidate), candidate.name])
        survey.steps.vectorize(candidate.name, 2)

    return survey.is_legal(move_inwards)


def _is_plainly_independent(block: Block, loop: Loop) -> bool:
    """The usual case, which needs no trial: a block that reduces, or writes a new element each iteration."""
    target = block.target
    if target is None:
        return True
    alone = sum(access.element.buffer is target.buffer for access in block.accesses) == 1
    own_subscript = any(at.atom == loop.name for at in target.indices)
    return alone and (own_subscript or (block.reduction is not None and loop.name not in target.variables))


def _cost(survey: Survey, band: list[Loop], candidate: Loop) -> float:
    lanes, extent = survey.register_lanes(candidate.blocks), survey.trips(candidate)
    vectors = -(-extent // lanes)
    once, per_vector = float(_LOOP_ENTRY_COST), 0.0
    for inner, block in block_paths(band[-1].body):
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
    if step is not None and step > SHUFFLED_STEP and interleaving(survey, element, step, band, inner):
        cost = _INTERLEAVED_COST
    elif step is not None and any(is_short_row(survey, loop, element, candidate) for loop in inner):
        cost = _INTERLEAVED_COST if access.writes else _TRANSPOSED_COST
    along = (loop for loop in band if survey.step(element, loop.name) == 1)
    if not inner and not access.writes and any(survey.dependence(loop.name) != "other" for loop in along):
        cost = min(cost, _TRANSPOSED_COST)
    # LLVM hoists a load out of the innermost loops that it does not depend on.
    for loop in reversed(inner):
        if loop.name not in element.variables:
            cost /= survey.trips(loop)
        elif survey.trips(loop) > SHUFFLED_STEP:
            break
    return max(1, cost * (1.25 if access.writes else 1))
