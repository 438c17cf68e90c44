"""Gives a matmul, or any contraction, its cache blocks, its microkernel and its packed operands.

for i: for j: for k:               ->   for each block of columns and of terms:
    c[i, j] += a[i, k] * b[k, j]            pack b
                                            for each tile of 6 rows and a few vectors:
                                                for k: registers += a[rows, k] * panel[k, :]
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from looptc.ir.loops import Loop, Tree, blocks_in, names_of
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.cpu.blocking import LONGEST_TILE_SUM, Blocking, choose_blocking
from looptc.schedule.cpu.contractions import Contraction, contractions, cut_into_strips, gather_rows
from looptc.schedule.cpu.packing import pack_columns, pack_rows, transpose_in_l1
from looptc.schedule.cpu.survey import Survey


def tile_contraction(survey: Survey, name: str) -> list[str] | None:
    """If the loop holds a contraction, tiles it or comes closer to that. Returns the loops still to do."""
    band = survey.loop(name).band
    found = list(contractions(survey, band, band[-1].body))
    product = next((one for one in found if one.rows in band or one.columns in band), None)
    if product is None:
        # Lanes across these loops would stand in the way of a whole tile further in.
        is_large = any(survey.trips(one.columns) >= survey.register_lanes([one.block]) for one in found)
        return loop_names(band[-1].body) if is_large else None
    if any(survey.dependence(loop.name) == "other" for loop in band):
        return None
    if product.rows not in band or product.columns not in band:
        return cut_into_strips(survey, band, product.rows if product.rows in band else product.columns)
    if gathered := survey.attempt(partial(gather_rows, survey, band, product)):
        return [gathered]
    alike = [one for one in found if (one.rows, one.columns) == (product.rows, product.columns)]
    # The sum's blocks go outside the tile, so nothing else may share its loops.
    if len(found) == 1 and product.reduced and len(product.reduced[0].blocks) == 1:
        remaining = survey.attempt(partial(_tile, survey, band, alike, may_cut_sum=True))
        if remaining is not None:
            return remaining
    return _tile(survey, band, alike, may_cut_sum=False)


def _tile(survey: Survey, band: list[Loop], products: list[Contraction], may_cut_sum: bool) -> list[str]:
    """The products have the same rows and columns."""
    steps, product = survey.steps, products[0]
    # Loops written in any order are brought to that of a fused product, with the reduction innermost.
    sunk = [loop for loop in band if loop in product.reduced and len(band[-1].blocks) == 1]
    batches = [loop for loop in band if loop not in (product.rows, product.columns, *sunk)]
    sizes = choose_blocking(survey, product, batches, may_cut_sum)
    row, column, remaining = _cut_blocks(survey, product, sizes, batches, sunk)
    remaining = [name for name in remaining if not survey.succeeds(partial(_transposes, survey, name))]
    panel, lane = steps.split(column, sizes.lanes)
    first_row, packs_rows = row, sizes.packs_rows and len(products) == 1
    if sizes.streams:
        # Each panel is fetched once, at a pace that is spread over all the arithmetic.
        survey.arrange([panel, row])
    elif packs_rows:
        first_row, row = steps.split(row, sizes.tile_rows)
    merges = []
    for one in products:
        if sizes.packs_columns and not (one.along.is_gather or one.along.guard):
            remaining += pack_columns(survey, one, first_row, panel, lane)
        assert one.block.target is not None
        if not survey.draft.is_local(one.block.target.buffer, lane):
            merges.append(survey.attempt(partial(steps.cache_write, one.block.name, at=lane)))
    if packs_rows:
        pack_rows(survey, product, first_row, row)
    steps.unroll(row, jam=sizes.tile_rows)
    steps.vectorize(lane, sizes.lanes)
    # Blocks as long or as few as a BLAS's need no further level to be as accurate.
    are_few = 0 < (product.reduced[0].extent.constant or 0) <= (sizes.terms or 0) * LONGEST_TILE_SUM
    if sizes.terms is not None and (are_few or not sizes.streams):
        survey.accurate.update(filter(None, merges))
    return remaining


def _set_transposed_end_apart(survey: Survey, row: str, column: str) -> list[str] | None:
    """What follows the sums gets loops of its own, if it stores along the rows and not along the lanes."""
    body = survey.loop(column).body
    end = max((k + 1 for k, tree in enumerate(body) if isinstance(tree, Loop)), default=len(body))
    return survey.distribute(row, [end])[1:] if _stores_down(survey, body[end:], row, column) else None


def _stores_down(survey: Survey, trees: Sequence[Tree], row: str, column: str) -> bool:
    stored = (block.target for block in blocks_in(trees) if block.target)
    return any(survey.step(x, row) == 1 and not survey.draft.is_local(x.buffer, column) for x in stored)


def _transposes(survey: Survey, name: str) -> str | None:
    """Vectorises a nest over a block's results along its rows, if it stores along those."""
    band = survey.loop(name).band
    if len(band) != 2 or loop_names(band[1].body) or not _stores_down(survey, band[1].body, *names_of(band)):
        return None
    return transpose_in_l1(survey, band[1].name, name)


def _cut_blocks(
    survey: Survey, product: Contraction, sizes: Blocking, batches: list[Loop], sunk: list[Loop]
) -> tuple[str, str, list[str]]:
    """Returns the loops over a block's rows and columns, and those that now start and finish its sums."""
    steps, outer = survey.steps, [loop.name for loop in batches]

    def cut(name: str, size: int | None) -> str:
        if size is not None:
            blocks, name = steps.split(name, size)
            outer.append(blocks)
        return name

    beside = [block.name for block in product.columns.blocks if block is not product.block]
    row, column = cut(product.rows.name, sizes.rows), cut(product.columns.name, sizes.columns)
    if sizes.terms is None:
        survey.arrange([*outer, row, column, *(loop.name for loop in sunk)])
        return row, column, survey.attempt(partial(_set_transposed_end_apart, survey, row, column)) or []
    if not sunk:
        survey.arrange([*outer, row, column])
    first, *others = (loop.name for loop in product.reduced)
    terms = cut(first, sizes.terms)
    survey.arrange([*outer, row, column, terms, *others])
    depth = len(survey.draft.path(outer[-1])) - 1
    return row, column, list(dict.fromkeys(steps.loops(name)[depth] for name in beside))
