"""wgmma on float16, with both operands in the launch's dynamic shared memory.

Each of four warps takes sixteen of the rows. The operands count as read both when a product starts and when
it is awaited, so that a write between the two is a race.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from looptc.simulator.access import MemoryAccess
from looptc.simulator.actions import Action, Meeting
from looptc.simulator.instructions.decoder import Decoder, Decoders, constant, elements
from looptc.simulator.instructions.transfers import gather
from looptc.simulator.instructions.warps import in_warp
from looptc.simulator.races import AccessKind
from looptc.simulator.state import ALL_LANES, Threads
from looptc.simulator.syntax import DTYPES, Array, Immediate, InvalidPtx, PtxLine
from looptc.targets.gpu import VECTOR_BYTES, WARP, WARPGROUP

_SIDE, _ROWS, _TERMS = 8, 16, 16
_SHAPES = {f"m64n{columns}k16": columns for columns in range(8, 257, 8)}
# A descriptor holds this many bits of an address.
_ADDRESS_BITS = 18


def _vectors(descriptor: Array, first: Array, lines: int, is_transposed: int) -> Array:
    """By warp, the addresses of the eight vectors of each 8 x 8 tile: by lines, and then by terms."""
    start, leading, stride = ((descriptor >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    width = np.array([16, 128, 64, 32])[descriptor >> 62 & 3]
    eight, half, vector = (part.ravel() for part in np.indices((lines // _SIDE, 2, _SIDE)))
    eight, is_plain = eight + first // _SIDE, width == VECTOR_BYTES
    if is_transposed:
        panel, within = divmod(eight * VECTOR_BYTES, width)
        offset = within + np.where(is_plain, panel * stride + half * leading, panel * leading + half * stride)
    else:
        offset = eight * stride + half * np.where(is_plain, leading, VECTOR_BYTES)
    address = start + offset + vector * width
    swizzled: Array = address ^ (address >> 3 & width - VECTOR_BYTES)
    return swizzled


def _operand(
    threads: Threads, line: PtxLine, descriptors: Array, first: Array, lines: int, flag: int
) -> Array:
    """By warp, a matrix of lines by terms."""
    wave, descriptors = threads.wave, threads.each(descriptors).reshape(-1, WARP)
    threads.require((descriptors == descriptors[:, :1]).ravel(), lambda _: "a warp's descriptors differ")
    base = wave.dynamic_shared(threads).base >> _ADDRESS_BITS << _ADDRESS_BITS
    addresses = base + _vectors(descriptors[:, :1], first, lines, flag)
    access, parts = MemoryAccess(line, "shared", AccessKind.READ, VECTOR_BYTES, reads=True), []
    for start in range(0, 2 * lines, WARP):
        some = addresses[:, start : start + WARP]
        readers = threads.part(threads.lanes < some.shape[1])
        words = gather(readers, access.pieces(readers, some.ravel()), DTYPES["u64"], 2)
        wave.products.start(line, readers.ids, some.ravel(), data := np.stack(words, axis=1))
        parts.append(data.view(np.float16).reshape(len(some), -1))
    tiles = np.concatenate(parts, axis=1).reshape(-1, lines // _SIDE, 2, _SIDE, _SIDE)
    tiles = tiles.swapaxes(3, 4) if flag else tiles
    return tiles.swapaxes(2, 3).reshape(-1, lines, _TERMS).astype(np.float64)


def _multiply(decoder: Decoder) -> Meeting:
    columns, line = _SHAPES[decoder.need(*_SHAPES)], decoder.instruction.line
    for type in ("f32", "f16", "f16"):
        decoder.need(type)
    d, a, b, keeps, *constants = decoder.operands(8)
    sign_a, sign_b, transposes_a, transposes_b = map(constant, constants)
    if {sign_a, sign_b} - {1, -1} or {transposes_a, transposes_b} - {0, 1}:
        raise InvalidPtx("an operand's scale is 1 or -1, and its flag for a transpose 0 or 1")

    def exchange(
        threads: Threads, party: Array, a: Array, b: Array, keeps: Array, *old: Array
    ) -> Sequence[Array]:
        threads.require(party == ALL_LANES, lambda _: "a matrix instruction needs all 32 threads of the warp")
        first = threads.within_block[::WARP, None] % WARPGROUP // WARP * _ROWS
        rows = _operand(threads, line, a, first, _ROWS, transposes_a)
        total = sign_a * sign_b * rows @ _operand(threads, line, b, 0 * first, columns, transposes_b).mT
        own = total.reshape(-1, 2, _SIDE, columns // _SIDE, 4, 2).transpose(3, 1, 5, 0, 2, 4)
        new = own.reshape(len(old), -1)
        return [(np.where(keeps, x, 0) + y).astype(np.float32) for x, y in zip(old, new, strict=True)]

    sums = elements(d, columns // 2)
    sources = [decoder.source(a, "s64"), decoder.source(b, "s64"), decoder.source(keeps, "pred")]
    sources += [decoder.source(item, "f32") for item in sums]
    return in_warp(decoder, Immediate(ALL_LANES), exchange, sources, [decoder.target(x, "f32") for x in sums])


def _wait(threads: Threads, most_pending: int) -> None:
    for read in threads.wave.products.awaited(threads.ids, most_pending):
        access = MemoryAccess(read.line, "shared", AccessKind.READ, VECTOR_BYTES, reads=True)
        access.pieces(Threads(threads.wave, read.ids, threads.depth), read.addresses)


def _warpgroup(decoder: Decoder) -> Action:
    kind = decoder.need("mma_async", "fence", "commit_group", "wait_group")
    if kind == "mma_async":
        return _multiply(decoder)
    counts = [constant(operand) for operand in decoder.operands(int(kind == "wait_group"))]

    def exchange(threads: Threads, party: Array) -> Sequence[Array]:
        threads.wave.products.commits[threads.ids] += kind == "commit_group"
        for most_pending in counts:
            _wait(threads, most_pending)
        return ()

    return in_warp(decoder, Immediate(ALL_LANES), exchange)


DECODERS: Decoders = {"wgmma": _warpgroup}
