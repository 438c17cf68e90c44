"""Register tiles and packed operands for reductions that reuse both operands, as a matrix product does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from looptc.fusion.policy import CPU_POLICY
from looptc.ir.loops import Block, Loop, Tree, paths
from looptc.ir.statements import Element, loads
from looptc.ir.work import operations
from looptc.schedule.automatic.survey import Survey, even_factor

# With a heavier body, arithmetic and not loads is the limit, and a tile would only spill.
_HEAVIEST_BODY = 8
# A fused nest is cut into strips of rows for the threads, if each can still reuse a panel a few times.
_FEWEST_STRIPS = 8
_FEWEST_TILES_IN_STRIP = 4


@dataclass(frozen=True)
class _Contraction:
    """`operand` runs along `columns`, and is the same for all `rows`."""

    block: Block
    rows: Loop
    columns: Loop
    reduced: list[Loop]
    operand: Element


def tile_contraction(survey: Survey, name: str) -> list[str] | None:
    """If the loop's band holds a contraction's rows, tiles it and returns the loops still to be done."""
    band = survey.loop(name).band
    contraction = next(_contractions(survey, band, band[-1].body), None)
    if contraction is None or any(survey.dependence(loop.name) == "other" for loop in band):
        return None
    if contraction.rows in band and contraction.columns in band:
        return _tile(survey, band, contraction)
    outer = contraction.rows if contraction.rows in band else contraction.columns
    survey.arrange([*(loop.name for loop in band if loop is not outer), outer.name])
    # Each contraction gets the rows to itself. What lies between two of them goes on row by row.
    tiled = [isinstance(tree, Loop) and any(_contractions(survey, band, [tree])) for tree in band[-1].body]
    cuts = [position for position in range(1, len(tiled)) if tiled[position - 1] or tiled[position]]
    tile_rows, batches = survey.preferences.tile_rows, survey.trips(*band) // survey.trips(outer)
    rows = min(_fused_rows(survey), survey.trips(outer) * batches // _FEWEST_STRIPS)
    if rows < _FEWEST_TILES_IN_STRIP * tile_rows or survey.trips(outer) <= rows:
        return survey.distribute(outer.name, cuts)
    return survey.distribute(
        survey.steps.split(outer.name, even_factor(outer.extent, rows, tile_rows))[1], cuts
    )


def _contractions(survey: Survey, band: list[Loop], trees: Sequence[Tree]) -> Iterator[_Contraction]:
    """Those among the trees whose rows or columns are a loop of the band."""
    for inner, block in paths(trees):
        if isinstance(block, Block) and not any(loop.is_pinned for loop in inner):
            found = _find(survey, block, [*band, *inner])
            if found is not None and (found.rows in band or found.columns in band):
                yield found


def _fused_rows(survey: Survey) -> int:
    return survey.preferences.fused_tiles * survey.preferences.tile_rows


def _find(survey: Survey, block: Block, loops: list[Loop]) -> _Contraction | None:
    if block.reduction is None or block.target is None or operations(block) > _HEAVIEST_BODY:
        return None
    kept = [loop for loop in loops if loop.name in block.target.variables]
    reduced = [loop for loop in loops if loop not in kept]
    long = [loop for loop in kept if survey.trips(loop) >= CPU_POLICY.contraction_extent]
    reads = [read for read in loads(block.statement) if any(loop.name in read.variables for loop in reduced)]
    for columns in reversed(long):
        for rows in reversed(long):
            along = [
                read for read in reads if columns.name in read.variables and rows.name not in read.variables
            ]
            across = [
                read for read in reads if rows.name in read.variables and columns.name not in read.variables
            ]
            if along and across:
                return _Contraction(block, rows, columns, reduced, along[0])
    return None


def _tile(survey: Survey, band: list[Loop], contraction: _Contraction) -> list[str]:
    steps, rows, columns, operand = survey.steps, contraction.rows, contraction.columns, contraction.operand
    register = survey.register_lanes([contraction.block])
    # The accumulators take three quarters of the registers.
    lanes = register * min(
        survey.cpu.vector_registers * 3 // 4 // survey.preferences.tile_rows,
        -(-survey.trips(columns) // register),
    )
    panel, lane = steps.split(columns.name, lanes)
    order = [loop.name for loop in band if loop not in (rows, columns, *contraction.reduced)]
    # Loops written in any order are brought to that of a fused product, with the reduction innermost.
    sunk = [loop.name for loop in band if loop in contraction.reduced]
    if len(band[-1].blocks) > 1:
        order, sunk = [loop.name for loop in band if loop not in (rows, columns)], []
    row = rows.name
    block_rows = max(
        _fused_rows(survey),
        survey.preferences.row_block_bytes // (operand.dtype.itemsize * survey.trips(*contraction.reduced)),
    )
    if survey.trips(rows) > 2 * block_rows:
        row_block, row = steps.split(row, even_factor(rows.extent, block_rows, survey.preferences.tile_rows))
        order.append(row_block)
    survey.arrange([*order, panel, row, lane, *sunk])
    assert contraction.block.target is not None
    in_memory = not survey.draft.is_local(contraction.block.target.buffer, lane)
    remaining = [] if operand.is_gather or operand.guard else _pack(survey, contraction, panel, lane)
    if in_memory:
        survey.attempt(lambda: steps.cache_write(contraction.block.name, at=lane))
    steps.unroll(row, jam=survey.preferences.tile_rows)
    steps.vectorize(lane, lanes)
    return remaining


def _pack(survey: Survey, contraction: _Contraction, panel: str, lane: str) -> list[str]:
    """Copies the column operand into panels, outside the loops that would only copy the same again."""
    block = survey.draft.block(contraction.block.name)
    buffer = contraction.operand.buffer
    used = next(
        read for read in loads(block.statement) if read.buffer is buffer and lane in read.variables
    ).variables
    path = survey.draft.path(block.axes[-1])
    depth = block.axes.index(panel) + 1
    few_rows = survey.trips(path[depth]) <= _fused_rows(survey)
    for outer in reversed(range(depth)):
        rewritten = any(other.target and other.target.buffer is buffer for other in path[outer].blocks)
        if few_rows and path[outer].name not in used and not rewritten:
            depth = outer
    layout = [*(axis for axis in block.axes[depth:] if axis in used and axis != lane), lane]
    at = block.axes[depth - 1] if depth else None
    copy = survey.steps.cache_read(block.name, buffer.name, at, layout)
    return [survey.steps.loops(copy)[depth]]
