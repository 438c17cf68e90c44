"""Unroll-and-jam of a light reduction, as a matrix-vector product wants.

    for i:                              ->   for i in steps of 8:
        for k: y[i] += a[i, k] * x[k]            for k: y[i : i + 8] += a[i : i + 8, k] * x[k]

The rows then share the loads of that vector, or of their accumulators, and memory serves them side by side.
"""

from __future__ import annotations

from functools import partial
from math import prod

from looptc.ir.analysis.work import operations
from looptc.ir.loops import Loop
from looptc.ir.statements import Element, loads
from looptc.schedule.analysis.survey import even_factor, loop_names
from looptc.schedule.cpu.survey import Survey

# A heavier statement is limited by its arithmetic.
_HEAVIEST_UPDATE = 2
_ROWS_TOGETHER = 8
_FEW_COLUMNS = 4
# With fewer groups of rows than this, threads divide the vector loop, in strips whose sums need no blocks.
FEWEST_GROUPS = 8
STRIP_VECTORS = 64
# Independent sums that keep the multipliers of any processor busy.
_CHAINS = 8
# Bytes in a row that is a stream in its own right, and the fewest rows that are worth joining into one.
_LONG_STREAM = 1 << 14
_FEWEST_IN_PART = 16
# With less work than this, the copies would take longer to compile than they ever save.
_FEWEST_TERMS = 1 << 14


def share_vectors(survey: Survey, name: str) -> None:
    band = survey.loop(name).band
    if any(loop.marks.jam > 1 for loop in band):
        return
    if band[-1].marks.lanes > 1:
        *rows, vector = band
    else:
        rows, inner = band, [tree for tree in band[-1].body if isinstance(tree, Loop)]
        if len(inner) != 1 or inner[0].marks.lanes == 1:
            for part in loop_names(inner):
                share_vectors(survey, part)
            return
        (vector,) = inner
    if rows and len(vector.names) == 1 and survey.trips(*rows, vector) >= _FEWEST_TERMS:
        survey.attempt(lambda: _jam(survey, rows, vector))


def _jam(survey: Survey, rows: list[Loop], vector: Loop) -> list[Loop] | None:
    steps, sharing = survey.steps, _sharing(survey, rows, vector)
    if not sharing:
        return None
    if len(sharing) > 1:
        _pack_small_operands(survey, rows, sharing[1], vector)
    survey.arrange([loop.name for loop in sharing])
    copies = [min(_ROWS_TOGETHER, survey.trips(loop)) for loop in sharing]
    while prod(copies) > survey.cpu.vector_registers * 3 // 4:
        copies[0] //= 2
    lanes = min(vector.marks.lanes, survey.register_lanes(vector.blocks) * max(1, _CHAINS // prod(copies)))
    steps.vectorize(vector.name, lanes)
    groups = survey.trips(*survey.draft.around(vector)) // prod(copies)
    if groups < FEWEST_GROUPS and survey.trips(vector) > 2 * STRIP_VECTORS * lanes:
        # Threads cannot start inside the copies, so they get strips of the vector loop outside them.
        strips, _ = steps.split(vector.name, even_factor(vector.extent, STRIP_VECTORS * lanes, lanes))
        survey.arrange([strips, *(loop.name for loop in sharing)])
    elif len(sharing) == 1 and _has_short_streams(survey, sharing[0], vector):
        # Each copy takes its own part of the matrix, and so reads one long stream.
        parts, within = steps.split(sharing[0].name, -(-survey.trips(*sharing) // copies[0]))
        steps.reorder(within, parts)
        sharing = [survey.loop(parts)]
    for loop, count in zip(sharing, copies, strict=True):
        steps.unroll(loop.name, jam=count)
    return sharing


def _has_short_streams(survey: Survey, rows: Loop, vector: Loop) -> bool:
    """Whether the loops pass once over a large matrix, whose rows are too short for the prefetchers."""
    if rows.extent.constant is None or survey.trips(rows) < _ROWS_TOGETHER * _FEWEST_IN_PART:
        return False
    # With sums along both axes, the parts would leave too few tasks to share evenly.
    if len({rows.name in x.target.variables for x in vector.blocks if x.reduction and x.target}) > 1:
        return False
    return any(
        survey.step(x, vector.name) == 1
        and survey.step(x, rows.name) == vector.extent
        and survey.trips(vector) * x.dtype.itemsize < _LONG_STREAM
        and survey.trips(rows, vector) * x.dtype.itemsize > survey.cpu.l2_bytes
        for x in (access.element for access in vector.accesses)
    )


def _sharing(survey: Survey, rows: list[Loop], vector: Loop) -> list[Loop]:
    """The loops whose iterations would share loads, the longer first."""
    walked = [access.element for access in vector.accesses if vector.name in access.element.variables]
    if any(element.is_gather or element.guard for element in walked):
        return []
    is_light = all(block.reduction and operations(block) <= _HEAVIEST_UPDATE for block in vector.blocks)

    def is_transposed(element: Element, loop: Loop) -> bool:
        """Whether the iterations' strided vectors come from the same loads, as an image's channels do."""
        step = survey.step(element, vector.name)
        if survey.step(element, loop.name) != 1 or step in (0, 1, -1):
            return False
        return step == loop.extent.constant or survey.trips(loop) >= _ROWS_TOGETHER

    def shares(loop: Loop) -> bool:
        return any(
            (is_light and loop.name not in element.variables) or is_transposed(element, loop)
            for element in walked
        )

    sharing = [loop for loop in rows[-2:] if survey.trips(loop) > 1 and shares(loop)]
    sharing.sort(key=survey.trips, reverse=True)
    return sharing[1:] if len(sharing) > 1 and survey.trips(sharing[1]) > _FEW_COLUMNS else sharing


def _pack_small_operands(survey: Survey, rows: list[Loop], columns: Loop, vector: Loop) -> None:
    """Gives each of a few columns a row of its own, if all the rows meet the same ones."""
    outer, others = survey.draft.around(rows[0]), [loop.name for loop in rows if loop is not columns]
    for block in vector.blocks:
        for read in loads(block.statement):
            is_small = survey.reach(read) <= survey.cpu.l2_bytes // 2
            if (
                is_small
                and read.variables.isdisjoint(others)
                and survey.step(read, vector.name) not in (0, 1)
            ):
                at = outer[-1].name if outer else None
                survey.attempt(partial(survey.steps.cache_read, block.name, read.buffer.name, at))
