"""Chooses a contraction's rows and columns for a microkernel, and gives each contraction its own rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from looptc.fusion.policy import CPU_POLICY
from looptc.ir.loops import Block, Loop, Tree
from looptc.ir.statements import Element
from looptc.schedule.analysis.contractions import LightReduction, light_reductions
from looptc.schedule.analysis.survey import even_factor
from looptc.schedule.cpu.survey import Survey

# A fused nest is cut into strips of rows for the threads, if each can still reuse a panel a few times.
_FEWEST_STRIPS = 8
_FEWEST_TILES_IN_STRIP = 4


@dataclass(frozen=True)
class Contraction:
    """`along` runs along `columns` and is the same for all `rows`, and `across` is the other way round."""

    block: Block
    rows: Loop
    columns: Loop
    reduced: list[Loop]
    along: Element
    across: Element


def contractions(survey: Survey, band: list[Loop], trees: Sequence[Tree]) -> Iterator[Contraction]:
    """Those among the trees, which are inside the band."""
    return filter(None, (_oriented(survey, found) for found in light_reductions(trees, band)))


def cut_into_strips(survey: Survey, band: list[Loop], outer: Loop) -> list[str]:
    """Takes strips of the loop `outer` through the band's statements. Returns the loops over a strip."""
    survey.arrange([*(loop.name for loop in band if loop is not outer), outer.name])
    # Each contraction gets the rows to itself. What lies between two of them goes on row by row.
    found = [
        list(contractions(survey, band, [tree])) if isinstance(tree, Loop) else [] for tree in band[-1].body
    ]
    cuts = [position for position in range(1, len(found)) if found[position - 1] or found[position]]
    tile_rows, batches = survey.preferences.tile_rows, survey.trips(*band) // survey.trips(outer)
    shortest = _FEWEST_TILES_IN_STRIP * tile_rows
    rows = min(survey.preferences.fused_tiles * tile_rows, survey.trips(outer) * batches // _FEWEST_STRIPS)
    operands = (survey.trips(c.columns, *c.reduced) * c.along.dtype.itemsize for own in found for c in own)
    if sum(operands) <= survey.cpu.l2_bytes // 2:
        # The operands stay in L2 from strip to strip, if the strips' own values leave them room.
        rows = min(rows, shortest)
    if outer.extent.constant is not None and (rows < shortest or survey.trips(outer) <= rows):
        return survey.distribute(outer.name, cuts)
    size = even_factor(outer.extent, max(rows, shortest), tile_rows)
    return survey.distribute(survey.steps.split(outer.name, size)[1], cuts)


def _oriented(survey: Survey, found: LightReduction) -> Contraction | None:
    several = [loop for loop in found.kept if survey.trips(loop) > 1]
    few = [loop for loop in several if 0 < (loop.extent.constant or 0) < CPU_POLICY.contraction_extent]
    long = [loop for loop in several if loop not in few]
    for candidates in (long, few):
        for columns in reversed(long):
            for rows in reversed(candidates):
                along, across = found.along(columns, rows), found.along(rows, columns)
                # A few rows do not repay a transposed copy of the columns.
                if along and across and (rows in long or survey.step(along[0], columns.name) == 1):
                    return Contraction(found.block, rows, columns, found.reduced, along[0], across[0])
    return None
