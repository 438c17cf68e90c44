"""Puts one loop around every block into vector lanes."""

from __future__ import annotations

from looptc.ir.loops import Block, Loop, paths
from looptc.ir.work import operations
from looptc.schedule.automatic.contractions import tile_contraction
from looptc.schedule.automatic.lane_costs import SHUFFLED_STEP, best_lanes
from looptc.schedule.automatic.survey import Survey, even_factor, loop_names

# Registers' worth of lanes by the body's size: enough independent chains to hide latency, without spills.
_REGISTERS_BY_OPERATIONS = ((12, 4), (64, 2))
# The hardware prefetches about this many rows that are read side by side.
_MOST_STREAMS = 16
# A row of accumulators this long stays in L1.
_ACCUMULATOR_ROW = 2048
# A transposed tile covers whole cache lines both ways, and few enough pages for the TLB.
_CACHE_LINE = 64
_TRANSPOSED_TILE_BYTES = 256


def use_vectors(survey: Survey, name: str) -> None:
    parts = tile_contraction(survey, name)
    if parts is None:
        band = survey.loop(name).band
        choice = best_lanes(survey, band[0])[1]
        parts = loop_names(band[-1].body) if choice is None else _vectorise(survey, band, choice)
    for part in parts:
        use_vectors(survey, part)


def _vectorise(survey: Survey, band: list[Loop], loop: Loop) -> list[str]:
    """Returns the loops that are still to be done."""
    steps, register = survey.steps, survey.register_lanes(loop.blocks)
    others = [other.name for other in band if other is not loop]
    if _walks_columns(survey, band, loop):
        survey.arrange([*others, loop.name])
        name = loop.name
        if survey.trips(loop) > _ACCUMULATOR_ROW:
            name = steps.split(name, even_factor(loop.extent, _ACCUMULATOR_ROW, 4 * register))[1]
        return survey.distribute(name)
    partner = _transposed_partner(survey, band, loop)
    if partner is not None and survey.trips(partner) > SHUFFLED_STEP:
        itemsize = survey.cpu.vector_bytes // register
        line, tile = _CACHE_LINE // itemsize, _TRANSPOSED_TILE_BYTES // itemsize
        rows, columns = (
            steps.split(one.name, even_factor(one.extent, tile, line)) for one in (partner, loop)
        )
        rest = [other for other in others if other != partner.name]
        survey.arrange([*rest, rows[0], columns[0], rows[1], columns[1]])
        steps.unroll(rows[1], jam=min(line, 16))
        steps.vectorize(columns[1], register)
        return []
    size = max(map(operations, loop.blocks))
    registers = next((count for most, count in _REGISTERS_BY_OPERATIONS if size <= most), 1)
    if partner is not None:
        others.append(others.pop(others.index(partner.name)))
    survey.arrange([*others, loop.name])
    inner = [tree for _, tree in paths(band[-1].body) if isinstance(tree, Loop)]
    if partner is not None:
        steps.unroll(partner.name, jam=survey.trips(partner))
    if partner is not None or inner:
        registers = min(registers, 2) if partner is None and len(inner) == 1 else 1
    for short in inner:
        if 1 < (short.extent.constant or 0) <= SHUFFLED_STEP and all(
            isinstance(t, Block) for t in short.body
        ):
            jammed = survey.dependence(short.name) != "other"
            steps.unroll(short.name, jam=short.extent.offset if jammed else None)
    steps.vectorize(loop.name, register * min(registers, -(-survey.trips(loop) // register)))
    return []


def _walks_columns(survey: Survey, band: list[Loop], loop: Loop) -> bool:
    """Whether, in lanes, the inner loops would run down long columns of an array that is better read by rows."""
    if len(band[-1].body) == 1:
        return False
    for inner, block in paths(band[-1].body):
        for access in block.accesses if isinstance(block, Block) else ():
            rows = [other for other in inner if other.name in access.element.variables]
            if (
                survey.trips(*rows) > _MOST_STREAMS
                and survey.step(access.element, loop.name) in (1, -1)
                and not survey.draft.is_local(access.element.buffer, band[0].name)
            ):
                return True
    return False


def _transposed_partner(survey: Survey, band: list[Loop], loop: Loop) -> Loop | None:
    """Another loop of the band, along which an access that is strided in the lanes is contiguous."""
    if not all(isinstance(tree, Block) for tree in band[-1].body):
        return None
    for access in (access for block in loop.blocks for access in block.accesses):
        if access.element.is_gather or survey.step(access.element, loop.name) in (0, 1, -1):
            continue
        for other in band:
            contiguous = other is not loop and survey.step(access.element, other.name) == 1
            fixed_if_short = other.extent.constant is not None or survey.trips(other) > SHUFFLED_STEP
            if contiguous and fixed_if_short and all(survey.dependence(o.name) != "other" for o in band):
                return other
    return None
