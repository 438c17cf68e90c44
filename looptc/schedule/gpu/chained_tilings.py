"""The tiles of two products that share a kernel, within a block's registers and shared memory."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.ir.loops import Block, Loop
from looptc.ir.statements import Element, loads
from looptc.schedule.gpu.survey import PLENTY_OF_BLOCKS, GpuSurvey, power_of_two
from looptc.schedule.gpu.tilings import Tiling, has_odd_symbolic_rows, uses_tensor_cores
from looptc.targets.gpu import VECTOR_BYTES, WARP

_WARPS = 4
# The bytes of a tile's row of the first product's results, once they are narrowed for the second.
_ROW_BYTES = 128
# A tile's rows and terms are multiples of this, and its columns of half as many, as those of `mma.sync` are.
_SIDE = 16
# A tile holds the products' other extents whole. Past this, the second's sums would not fit in registers.
_DEEPEST = 256
# With sums up to this wide, a warp has the registers for twice as many rows.
_NARROW = 64
# Two such blocks fit on a multiprocessor of an H100.
_SHARED_BUDGET = 112 * 1024
# A few blocks that each walk more terms than this would leave the card idle for longer than launches take.
_LONGEST_WALK = 1024
# Without tensor cores, this many threads share each row.
_ACROSS = 8


@dataclass(frozen=True)
class ProductChain:
    """`depth` is what the first product sums over, `width` the second's columns, and `along` its terms."""

    first: Block
    second: Block
    batch: list[Loop]
    rows: Loop
    depth: Loop
    width: Loop
    along: Loop


def factors_in(block: Block, terms: Loop) -> list[Element]:
    return [read for read in loads(block.statement) if terms.name in read.variables]


def choose_tilings(survey: GpuSurvey, chain: ProductChain) -> list[Tiling]:
    """One for each product, or none if it is better to store what passes between them."""
    reads = [*factors_in(chain.first, chain.depth), *factors_in(chain.second, chain.along)]
    size, height = max(read.dtype.itemsize for read in reads), _WARPS * _SIDE

    def blocks(height: int) -> int:
        return survey.trips(*chain.batch) * -(-survey.trips(chain.rows) // height)

    def fitted(loop: Loop, most: int) -> int:
        return power_of_two(survey.trips(loop), _SIDE, most) if loop.extent.constant else most

    def shared_bytes(stages: int) -> int:
        operands = height * depth * (1 if is_whole else stages) + stages * terms * (depth + width)
        return operands * size + height * terms * (4 + size)

    if size > 4 or max(survey.trips(chain.depth), survey.trips(chain.width)) > _DEEPEST:
        return []
    if blocks(height) < PLENTY_OF_BLOCKS // 4 and survey.trips(chain.along) > _LONGEST_WALK:
        return []
    is_odd = any(
        has_odd_symbolic_rows(x) for x in reads if not survey.draft.is_local(x.buffer, chain.rows.name)
    )
    depth, width, terms = _extents(survey, chain, size, is_odd)
    is_whole = chain.depth.extent.constant is not None
    is_tall = is_whole and max(depth, width) <= _NARROW and blocks(2 * height) >= PLENTY_OF_BLOCKS
    height, terms = fitted(chain.rows, height << is_tall), fitted(chain.along, terms)
    # An eighth is left for padding, and for each row's maximum and sums.
    room = survey.gpu.shared_bytes * 7 // 8
    while terms > _SIDE and shared_bytes(2) > min(room, _SHARED_BUDGET):
        terms //= 2
    while height > _SIDE and shared_bytes(1) > room:
        height //= 2

    warps, on_mma = min(_WARPS, height // _SIDE), list(map(uses_tensor_cores, (chain.first, chain.second)))
    threads = {True: (warps, 1, 2), False: (warps * WARP // _ACROSS, _ACROSS, VECTOR_BYTES // 4)}
    return [
        Tiling(height, columns, summed, *threads[uses_mma], uses_mma, in_warps=any(on_mma))
        for uses_mma, columns, summed in zip(on_mma, (terms, width), (depth, terms), strict=True)
    ]


def _extents(survey: GpuSurvey, chain: ProductChain, size: int, is_odd: bool) -> tuple[int, int, int]:
    """A tile's depth, its width, and the most terms of the second product that it may have.

    With symbolic strides, each of a thread's copies takes registers for its address, so there are fewer.
    """
    depth, width, terms = survey.trips(chain.depth), survey.trips(chain.width), _ROW_BYTES // size
    if chain.width.extent.constant is None:
        width = power_of_two(width, 2 * _SIDE, _NARROW if is_odd or size == 4 else 2 * _NARROW)
    terms = _SIDE if is_odd else terms
    if chain.depth.extent.constant is None:
        depth = power_of_two(depth, _SIDE, _SIDE if is_odd else 2 * _SIDE)
        terms = _SIDE if width > _NARROW else terms
    return depth + -depth % _SIDE, width + -width % (_SIDE // 2), terms
