"""Chooses a contraction's rows and columns for a microkernel, and gives each contraction its own rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from looptc.fusion.policy import CPU_POLICY
from looptc.ir.loops import Block, Loop, Tree, names_of
from looptc.ir.statements import Element
from looptc.schedule.analysis.contractions import LightReduction, light_reductions
from looptc.schedule.analysis.survey import even_factor
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.passes.coalesce import fills

# A fused nest is cut into strips of rows for the threads, if each can still reuse a panel a few times.
_FEWEST_STRIPS = 8
_FEWEST_TILES_IN_STRIP = 4
# In the time of a vector's multiply-add: to fetch a row's number, to copy a vector, and to transpose one.
_ROW_COST = 0.25
_COPY_COST = 6
_TRANSPOSE_COST = 16
# The registers of a full panel.
_PANEL_REGISTERS = 4


@dataclass(frozen=True)
class Contraction:
    """`along` runs along `columns` and is the same for all `rows`, and `across` is the other way round.

    `all_rows` has every loop that is like `rows`.
    """

    block: Block
    rows: Loop
    columns: Loop
    reduced: list[Loop]
    along: Element
    across: Element
    all_rows: list[Loop]


def contractions(survey: Survey, band: list[Loop], trees: Sequence[Tree]) -> Iterator[Contraction]:
    """Those among the trees, which are inside the band."""
    return filter(None, (_oriented(survey, found) for found in light_reductions(trees, band)))


def gather_rows(survey: Survey, band: list[Loop], product: Contraction) -> str | None:
    """Makes one loop of the band's rows, if it has several. Returns its new outermost loop.

    A row's operand is read a number at a time, so rows need not lie evenly. An image's windows do not.
    """
    rows = [loop for loop in band if loop in product.all_rows]
    others = [loop for loop in band if loop not in (*rows, product.columns)]
    if len(rows) < 2 or any(loop.extent.constant is None for loop in rows[1:]):
        return None
    is_box = all(fills(block, loop) for loop in rows for block in loop.blocks)
    if not is_box or any(loop in product.reduced for loop in others):
        return None
    survey.arrange(names_of([*others, *rows, product.columns]))
    fused = survey.steps.fuse(*names_of(rows))
    return others[0].name if others else fused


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
    for product in (one for own in found for one in own if one.columns is outer and len(one.all_rows) > 1):
        shortest = tile_rows = _PANEL_REGISTERS * survey.register_lanes([product.block])
        rows = max(rows, shortest)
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
                    return _better_way(survey, found, rows, columns, along[0], across[0])
    return None


def _better_way(
    survey: Survey, found: LightReduction, rows: Loop, columns: Loop, along: Element, across: Element
) -> Contraction:
    """Lanes take only one loop. So where the columns are several, the two sides may do better to swap."""
    all_rows, all_columns = (
        [loop for loop in found.kept if loop.name in one.variables - other.variables]
        for one, other in ((across, along), (along, across))
    )
    plain = Contraction(found.block, rows, columns, found.reduced, along, across, all_rows)
    if len(all_rows) > 1 or len(all_columns) == 1 or not all(x.extent.constant for x in all_columns[1:]):
        return plain
    swapped = Contraction(found.block, columns, rows, found.reduced, across, along, all_columns)
    return (
        swapped
        if _cost(survey, swapped) + _TRANSPOSE_COST / survey.trips(*found.reduced) < _cost(survey, plain)
        else plain
    )


def _cost(survey: Survey, product: Contraction) -> float:
    """For each full vector of multiply-adds, in their time."""
    lanes, columns = survey.register_lanes([product.block]), survey.trips(product.columns)
    registers, is_dense = -(-columns // lanes), survey.step(product.along, product.columns.name) == 1
    packing = (_COPY_COST if is_dense else _TRANSPOSE_COST) / survey.trips(*product.all_rows)
    return (registers + _ROW_COST) * lanes / columns * (1 + packing)
