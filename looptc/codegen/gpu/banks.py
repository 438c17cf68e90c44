"""Pads or swizzles the rows of a shared array, so that a warp's accesses fall in different banks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd

from looptc.codegen.gpu.context import NO_SWIZZLE, SWIZZLED_ROWS, Swizzle
from looptc.codegen.gpu.memory import Subscripts, address_of, runs_of
from looptc.codegen.gpu.positions import common_factor
from looptc.codegen.gpu.threads import THREAD, ThreadBlock
from looptc.ir.statements import Buffer
from looptc.symbolic.index import Index, product
from looptc.targets.gpu import LINE_BYTES, SHARED_BANKS, VECTOR_BYTES, WARP

_BANK_BYTES = 4
_PADDINGS = (4, 8, 16, 32, 12, 24)


@dataclass(frozen=True)
class Padding:
    """The bytes that follow each row, which is made of the array's last `rank` dimensions."""

    bytes: int = 0
    rank: int = 1


def padded_strides(buffer: Buffer, padding: Padding) -> tuple[Index, ...]:
    strides = [Index.of(buffer.dtype.itemsize)]
    for rank, extent in enumerate(buffer.shape[:0:-1], 1):
        strides.insert(0, strides[0] * extent + (padding.bytes if rank == padding.rank else 0))
    return tuple(strides) if buffer.shape else ()


def swizzle_for(buffer: Buffer) -> Swizzle:
    """The one that suits the array's shape, if any does."""
    rows, pitch = product(buffer.shape[:-1]).offset, buffer.shape[-1].offset * buffer.dtype.itemsize
    suits = pitch.bit_count() == 1 and pitch > VECTOR_BYTES and rows % SWIZZLED_ROWS == 0
    return Swizzle(pitch) if suits else NO_SWIZZLE


def best_arrangement(
    buffer: Buffer, requests: Sequence[tuple[list[Subscripts], int]], block: ThreadBlock, swizzle: Swizzle
) -> tuple[Padding, Swizzle]:
    """A padding or a swizzle. `requests` are the elements that a thread moves together, with how often."""

    def cost(choice: tuple[Padding, Swizzle]) -> tuple[int, bool]:
        strides = padded_strides(buffer, choice[0])
        passes = sum(trips * _passes(buffer, strides, choice[1], each, block) for each, trips in requests)
        # Two halves of a vector take as many passes as the whole, but more instructions, and no `ldmatrix`.
        return passes, has_vectors and choice[0].bytes % VECTOR_BYTES > 0

    has_vectors = any(len(each) * buffer.dtype.itemsize >= VECTOR_BYTES for each, _ in requests)
    choices = [(Padding(), NO_SWIZZLE), (Padding(), swizzle)]
    sizes = [size for size in _PADDINGS if size % buffer.dtype.itemsize == 0]
    choices += [(Padding(size), NO_SWIZZLE) for size in sizes]
    choices += [(Padding(), replace(swizzle, in_pairs=True))] * (swizzle.panel == LINE_BYTES)
    choices += [(Padding(size, rank), NO_SWIZZLE) for rank in range(2, len(buffer.shape)) for size in sizes]
    return min(choices, key=cost)


def _passes(
    buffer: Buffer, strides: Sequence[Index], swizzle: Swizzle, elements: list[Subscripts], block: ThreadBlock
) -> int:
    """The cycles that shared memory needs to serve the block's first warp."""
    rows: dict[Index, set[int]] = defaultdict(set)
    for subscripts in elements:
        address = address_of(subscripts, strides)
        rows[address - address.offset].add(address.offset)
    x, y, _ = block.size
    threads = [
        defaultdict(int, zip(THREAD, (lane % x, lane // x % y, lane // (x * y)), strict=True))
        for lane in range(min(WARP, block.count()))
    ]
    passes = 0
    for base, offsets in rows.items():
        starts = [base.evaluate(thread.__getitem__) for thread in threads]
        runs = list(runs_of(offsets, gcd(VECTOR_BYTES, common_factor(base)), buffer.dtype.itemsize))
        # Moving all lanes by one distance only turns the banks round.
        for size, count in Counter(len(run) * run.step for run in runs).items():
            first = next(run.start for run in runs if len(run) * run.step == size)
            first -= first % _BANK_BYTES
            passes += count * _passes_for(
                [swizzle(start + first) for start in starts], max(size, _BANK_BYTES)
            )
    return passes


def _passes_for(starts: list[int], size: int) -> int:
    """A wide access is served a half or a quarter of the warp at a time."""
    together, passes = LINE_BYTES // size, 0
    for first in range(0, len(starts), together):
        lanes = starts[first : first + together]
        words = {(start + k) // _BANK_BYTES for start in lanes for k in range(0, size, _BANK_BYTES)}
        passes += max(Counter(word % SHARED_BANKS for word in words).values())
    return passes
