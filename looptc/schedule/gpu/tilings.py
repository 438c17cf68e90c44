"""The size of a product's tile, and which thread has which of its results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from looptc.ir.loops import Block, Loop, names_of
from looptc.ir.statements import Element, factors_of, loads
from looptc.schedule.gpu.binding import bind_threads, cut, peel, write_out
from looptc.schedule.gpu.survey import (
    PLENTY_OF_BLOCKS,
    SHARED_BUDGET,
    GpuSurvey,
    is_short,
    power_of_two,
)
from looptc.schedule.primitives.marks import MOST_COPIES
from looptc.targets.gpu import MATRIX_INSTRUCTIONS, QUAD, VECTOR_BYTES, WARP

# The threads along each side of a block.
_THREADS_ALONG = 16
# Without tensor cores, a slab's terms are written out.
_DEEPEST_SLAB = 16
# Additions into one accumulator, as in a BLAS.
LONGEST_CHAIN = 512
# `mma.sync` deals a warp's results out in squares of 8.
_FRAGMENT = 8
# The largest tile of a block on tensor cores, and the warps that share a full one.
_LARGEST_MMA_TILE = (128, 256)
_MMA_WARPS = 8
_WGMMA_ROWS = 64
# The results that each element of an operand goes into, for a copy of it to be a small part of the work.
_LEAST_REUSE = 512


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
    # For the rows and the columns: how many of the tensor cores' tiles alternate along that side.
    woven: tuple[int, int] = (1, 1)
    # Whether the threads are numbered as for tensor cores, which another product of the kernel uses.
    in_warps: bool = False

    @property
    def threads(self) -> list[int]:
        if self.uses_mma:
            return [self.down, self.across, WARP]
        return [self.down * self.across // WARP, 1, WARP] if self.in_warps else [self.down, self.across]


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
    if uses_tensor_cores(block) and len(operands) == 2:
        return _for_tensor_cores(survey, block, batch, rows, columns, terms)
    itemsize = max(4, block.target.dtype.itemsize, *(read.dtype.itemsize for read in operands))
    words = (
        survey.preferences.result_words
        * 4
        // itemsize
        // (1 + needs_chains(survey, block, [survey.loop(terms)]))
    )
    largest = (8 * _THREADS_ALONG,) * 2
    height, width = _block_tile(survey, batch, rows, columns, _FRAGMENT, largest, words * _THREADS_ALONG**2)
    depth = power_of_two(
        survey.trips(survey.loop(terms)), 4, min(_DEEPEST_SLAB, survey.preferences.slab_bytes // itemsize)
    )
    while depth > 4 and len(operands) * max(height, width) * depth * itemsize > SHARED_BUDGET:
        depth //= 2
    down, across = (min(_THREADS_ALONG, max(_FRAGMENT, side // 2)) for side in (height, width))
    return Tiling(height, width, depth, down, across, VECTOR_BYTES // 4 if itemsize == 4 else 1, False)


def _for_tensor_cores(
    survey: GpuSurvey, block: Block, batch: list[str], rows: str, columns: str, terms: str
) -> Tiling:
    total, operand, _ = (part.dtype.itemsize for part in factors_of(block.statement))
    # Two words of a float64, and its chain's total, leave room for a quarter as many.
    of_warp = 2 * survey.preferences.result_words * WARP // (total // 4) ** 2
    reads = operands_of(block, rows, columns, terms)
    if any(has_odd_symbolic_rows(x) and not is_packed(survey, block, x, rows, columns) for x in reads):
        of_warp //= 2
    height, width = _block_tile(
        survey, batch, rows, columns, 2 * _FRAGMENT, _LARGEST_MMA_TILE, of_warp * _MMA_WARPS
    )
    terms_loop, deepest = survey.loop(terms), 2 * survey.preferences.slab_bytes // operand
    least = max(_FRAGMENT, 2 * VECTOR_BYTES // operand)
    depth = power_of_two(survey.trips(terms_loop), least, deepest) if terms_loop.extent.constant else deepest
    is_float16 = factors_of(block.statement)[1].dtype.name == "float16"
    if survey.gpu.has_wgmma and is_float16 and height >= _WGMMA_ROWS:
        # `wgmma` gives each of four warps sixteen whole rows. So few threads lack the registers for the
        # symbolic addresses of a wide tile.
        if height == _WGMMA_ROWS and not all(survey.loop(x).extent.constant for x in (columns, terms)):
            width = min(width, 2 * height)
        return Tiling(height, width, depth, height // (2 * _FRAGMENT), 1, _FRAGMENT // QUAD, True)
    # A block has four warps at least, one for each tensor core, if each can have a whole instruction's tile.
    tall, wide = height, width
    while tall * wide > min(of_warp, height * width // 4) and max(tall, wide) > 2 * _FRAGMENT:
        tall, wide = (tall // 2, wide) if tall >= wide else (tall, wide // 2)
    # Where an operand's bytes lie along its side, `ldmatrix` gives each lane two neighbouring lines.
    down, across = (
        1 + any(read.address.slope(side) == operand == 1 for read in reads) for side in (rows, columns)
    )
    return Tiling(
        height, width, depth, height // tall, width // wide, _FRAGMENT // QUAD, True, (down, across)
    )


def has_odd_symbolic_rows(read: Element) -> bool:
    """It is then copied an element at a time, and a thread needs registers for each one's address."""
    return any(len(monomial) > 1 and factor % VECTOR_BYTES for monomial, factor in read.address.terms.items())


def is_packed(survey: GpuSurvey, block: Block, read: Element, rows: str, columns: str) -> bool:
    """Whether an operand that `cp.async` cannot take in vectors is used enough to repay an aligned copy."""
    other, size = columns if rows in read.variables else rows, read.dtype.itemsize
    if not uses_tensor_cores(block) or size >= 4 or survey.trips(survey.loop(other)) < _LEAST_REUSE:
        return False
    loops = [loop for loop in survey.draft.around(block) if loop.name in read.variables]
    along = [loop for loop in loops if survey.step(read, loop.name) == 1]
    # A copy of a convolution's windows would be many times the image.
    if not along or survey.trips(*loops) * size > 2 * survey.reach(read):
        return False
    start = read.address.substitute({along[-1].name: along[-1].start})
    return start % VECTOR_BYTES != 0 or along[-1].extent * size % VECTOR_BYTES != 0


def _block_tile(
    survey: GpuSurvey,
    batch: list[str],
    rows: str,
    columns: str,
    least: int,
    largest: Sequence[int],
    most_results: int,
) -> tuple[int, int]:
    sides = [survey.loop(name) for name in (rows, columns)]
    # Symbolic sizes may be far above the first call's.
    smallest = (2 if all(side.extent.constant for side in sides) else 4) * _THREADS_ALONG
    height, width = (
        power_of_two(survey.trips(side), least if side.extent.constant else smallest, most)
        for side, most in zip(sides, largest, strict=True)
    )
    while height * width > most_results or (
        height * width > smallest**2 * least // _FRAGMENT
        and count_blocks(survey, batch, rows, columns, height, width) < PLENTY_OF_BLOCKS
    ):
        height, width = (height // 2, width) if height >= width else (height, width // 2)
    return height, width


def operands_of(block: Block, rows: str, columns: str, terms: str) -> list[Element]:
    reads = {(read.buffer, read.subscripts): read for read in loads(block.statement) if not read.is_gather}
    return [
        r
        for r in reads.values()
        if terms in r.variables and (rows in r.variables) != (columns in r.variables)
    ]


def uses_tensor_cores(block: Block) -> bool:
    match [part.dtype.name for part in factors_of(block.statement)]:
        case [total, one, other]:
            return one == other and (one, total) in MATRIX_INSTRUCTIONS
    return False


def needs_chains(survey: GpuSurvey, block: Block, reduced: Sequence[Loop]) -> bool:
    """Whether the sum may be too long for one accumulator. Float16 operands make a far larger error."""
    is_float_sum = block.reduction == "sum" and block.statement.value.dtype.kind == "f"
    is_long = (
        not all(is_short(loop, 2 * LONGEST_CHAIN) for loop in reduced)
        or survey.trips(*reduced) > 2 * LONGEST_CHAIN
    )
    is_half = {part.dtype.name for part in factors_of(block.statement)[1:]} in ({"float16"}, {"bfloat16"})
    return is_float_sum and is_long and not is_half


def deal_results(survey: GpuSurvey, nest: Loop, tiling: Tiling, terms: str | None) -> None:
    """Every nest gives a result to the same thread, so that the results stay in registers."""
    steps, (rows, columns) = survey.steps, names_of(nest.band[:2])
    summed = [terms] if terms else []
    if tiling.uses_mma:
        down, rows = steps.split(rows, tiling.height // tiling.down)
        across, columns = steps.split(columns, tiling.width // tiling.across)
        rows, woven_rows = peel(survey, rows, tiling.woven[0])
        columns, woven_columns = peel(survey, columns, tiling.woven[1])
        row_groups, row = steps.split(rows, _FRAGMENT)
        column_groups, columns = steps.split(columns, _FRAGMENT)
        quarter, pair = steps.split(columns, tiling.lanes)
        copies, vector = [row_groups, *woven_rows, column_groups, *woven_columns], [pair]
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
        if tiling.in_warps:
            warps, down = steps.split(down, WARP // tiling.across)
            threads = [*steps.split(warps, 1), steps.fuse(down, across)]
    for name in copies:
        write_out(survey, name)
    for name in vector:
        steps.vectorize(name)
    if terms and tiling.uses_mma:
        steps.tensorize(terms)
    elif terms:
        most = MOST_COPIES // survey.trips(*map(survey.loop, copies))
        steps.unroll(cut(survey, terms, min(tiling.depth, _DEEPEST_SLAB, most))[1])
    bind_threads(survey, threads)
