"""The size of a product's tile, and which thread has which of its results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from looptc.ir.loops import Block, Loop
from looptc.ir.statements import Apply, Element, loads
from looptc.schedule.gpu.binding import peel, write_out
from looptc.schedule.gpu.survey import (
    PLENTY_OF_BLOCKS,
    SHARED_BUDGET,
    GpuSurvey,
    is_short,
    names_of,
    power_of_two,
)
from looptc.targets.gpu import VECTOR_BYTES, WARP

# The threads along each side of a block, and the most registers that one's results may take.
_THREADS_ALONG = 16
_RESULT_WORDS = 64
# The bytes of each row of an operand's tile, and the terms of it that are written out together.
_SLAB_BYTES = 64
_TERMS_TOGETHER = 4
# Additions into one accumulator, as in a BLAS.
LONGEST_CHAIN = 512
# `mma.sync` deals a warp's results out in squares of 8, to 8 rows of 4 threads.
_FRAGMENT, _THREADS_IN_ROW = 8, 4


@dataclass(frozen=True)
class Tiling:
    """A block's results, the terms of one slab, and the block's threads or warps along each side."""

    height: int
    width: int
    depth: int
    down: int
    across: int
    lanes: int
    uses_mma: bool

    @property
    def threads(self) -> list[int]:
        return [self.down, self.across, WARP] if self.uses_mma else [self.down, self.across]


def count_blocks(
    survey: GpuSurvey, batch: list[str], rows: str, columns: str, height: int, width: int
) -> int:
    down, across = (survey.trips(survey.loop(name)) for name in (rows, columns))
    return survey.trips(*map(survey.loop, batch)) * -(-down // height) * -(-across // width)


def choose_tiling(
    survey: GpuSurvey, block: Block, batch: list[str], rows: str, columns: str, terms: str
) -> Tiling:
    """The largest tile that leaves a block for every multiprocessor."""
    assert block.target is not None
    operands = operands_of(block, rows, columns, terms)
    itemsize = max(4, block.target.dtype.itemsize, *(read.dtype.itemsize for read in operands))
    uses_mma = _is_half_product(block) and len(operands) == 2
    least = 2 * _FRAGMENT if uses_mma else _FRAGMENT
    sides = [survey.loop(name) for name in (rows, columns)]
    # Symbolic sizes may be far above the first call's.
    is_static = all(side.extent.constant for side in sides)
    smallest = (2 if is_static else 4) * _THREADS_ALONG
    height, width = (
        power_of_two(survey.trips(side), least if side.extent.constant else smallest, 8 * _THREADS_ALONG)
        for side in sides
    )
    words = _RESULT_WORDS * 4 // itemsize // (1 + needs_chains(survey, block, [survey.loop(terms)]))
    while height * width > words * _THREADS_ALONG**2 or (
        height * width > smallest**2 * (1 + uses_mma)
        and count_blocks(survey, batch, rows, columns, height, width) < PLENTY_OF_BLOCKS
    ):
        height, width = (height // 2, width) if height >= width else (height, width // 2)
    if uses_mma:
        depth = _SLAB_BYTES // 2 if survey.trips(survey.loop(terms)) > 16 else 16
        return Tiling(
            height,
            width,
            depth,
            min(2, height // least),
            max(1, width // WARP),
            _FRAGMENT // _THREADS_IN_ROW,
            True,
        )
    depth = power_of_two(survey.trips(survey.loop(terms)), _TERMS_TOGETHER, _SLAB_BYTES // itemsize)
    while depth > _TERMS_TOGETHER and len(operands) * max(height, width) * depth * itemsize > SHARED_BUDGET:
        depth //= 2
    down, across = (min(_THREADS_ALONG, max(_FRAGMENT, side // 2)) for side in (height, width))
    return Tiling(height, width, depth, down, across, VECTOR_BYTES // 4 if itemsize == 4 else 1, False)


def operands_of(block: Block, rows: str, columns: str, terms: str) -> list[Element]:
    reads = {(read.buffer, read.subscripts): read for read in loads(block.statement) if not read.is_gather}
    return [
        r
        for r in reads.values()
        if terms in r.variables and (rows in r.variables) != (columns in r.variables)
    ]


def _is_half_product(block: Block) -> bool:
    match block.statement.value:
        case Apply(
            "multiply", (Apply("cast", (Element() as one,)), Apply("cast", (Element() as other,))), dtype
        ):
            return block.reduction == "sum" and dtype == np.float32 and one.dtype == other.dtype == np.float16
    return False


def needs_chains(survey: GpuSurvey, block: Block, reduced: Sequence[Loop]) -> bool:
    """Whether the sum may be too long for one accumulator. Float16 operands make a far larger error."""
    is_float_sum = block.reduction == "sum" and block.statement.value.dtype.kind == "f"
    is_long = (
        not all(is_short(loop, 2 * LONGEST_CHAIN) for loop in reduced)
        or survey.trips(*reduced) > 2 * LONGEST_CHAIN
    )
    return is_float_sum and is_long and not _is_half_product(block)


def deal_results(survey: GpuSurvey, nest: Loop, tiling: Tiling, terms: str | None) -> None:
    """Every nest gives a result to the same thread, so that the results stay in registers."""
    steps, (rows, columns) = survey.steps, names_of(nest.band[:2])
    summed = [terms] if terms else []
    if tiling.uses_mma:
        down, rows = steps.split(rows, tiling.height // tiling.down)
        across, columns = steps.split(columns, tiling.width // tiling.across)
        row_groups, row = steps.split(rows, _FRAGMENT)
        column_groups, columns = steps.split(columns, _FRAGMENT)
        quarter, pair = steps.split(columns, tiling.lanes)
        copies, vector = [row_groups, column_groups], [pair]
        survey.arrange([down, across, row, quarter, *summed, *copies, pair])
        threads = [down, across, steps.fuse(row, quarter)]
    else:
        # Runs of one vector, a block's width apart, keep a warp's loads from shared memory free of conflicts.
        lanes = tiling.lanes
        rows, run = peel(survey, rows, min(lanes, tiling.height // tiling.down))
        columns, vector = peel(survey, columns, min(lanes, tiling.width // tiling.across))
        (row_groups, down), (column_groups, across) = (
            steps.split(rows, tiling.down),
            steps.split(columns, tiling.across),
        )
        copies, threads = [row_groups, *run, column_groups], [down, across]
        survey.arrange([*threads, *summed, *copies, *vector])
    for name in copies:
        write_out(survey, name)
    for name in vector:
        steps.vectorize(name)
    if terms and tiling.uses_mma:
        steps.tensorize(terms)
    elif terms:
        steps.unroll(steps.split(terms, _TERMS_TOGETHER)[1])
    for name, axis in zip(reversed(threads), "xyz", strict=False):
        steps.bind(name, f"threadIdx.{axis}")
