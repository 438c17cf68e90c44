"""mma and ldmatrix, on matrices that are spread over a warp's registers.

Both deal in tiles of eight rows. Lane l holds a quarter of row l // 4, so the lanes in order hold the tile
in row-major order. That quarter is one register of an operand, or two elements of a sum.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from looptc.graph.dtypes import BFLOAT16
from looptc.simulator.access import MemoryAccess
from looptc.simulator.actions import Meeting
from looptc.simulator.instructions.decoder import Decoder, Decoders, elements
from looptc.simulator.instructions.transfers import gather, locate
from looptc.simulator.instructions.warps import in_warp
from looptc.simulator.races import AccessKind
from looptc.simulator.state import ALL_LANES, Threads
from looptc.simulator.syntax import DTYPES, Array, Immediate, InvalidPtx, Operand
from looptc.targets.gpu import WARP

_SIDE = 8
ELEMENTS = {**DTYPES, "bf16": BFLOAT16}
# The shapes, and the types of the sums, for each type of operand.
_BYTES = ("m8n8k16", "m16n8k16", "m16n8k32"), ("s32",)
_OPERANDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "f16": (("m16n8k8", "m16n8k16"), ("f16", "f32")),
    "bf16": (("m16n8k8", "m16n8k16"), ("f32",)),
    "f64": (("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"), ("f64",)),
    "s8": _BYTES,
    "u8": _BYTES,
}


def require_whole_warps(threads: Threads, party: Array) -> None:
    threads.require(party == ALL_LANES, lambda _: "a matrix instruction needs all 32 threads of the warp")


def sums_for(operand: str) -> tuple[str, ...]:
    """The types in which products of that type can be added up."""
    return _OPERANDS[operand][1]


def multiply_add(rows: Array, columns: Array, addend: Array, result: str) -> Array:
    """By warp. PTX leaves the order and rounding of the sum open. Here it is in float64, and rounded once."""
    wide = np.int64 if addend.dtype.kind == "i" else np.float64
    total: Array = addend.astype(wide) + np.einsum("wik,wjk->wij", rows.astype(wide), columns.astype(wide))
    return total.astype(DTYPES[result], order="C")


def _matrices(registers: Sequence[Array], type: str, tall: int, parts: int) -> Array:
    """By warp. The registers go down the `tall` tiles of a part, and then on to the part on its right."""
    values = np.stack(registers, axis=1).view(ELEMENTS[type])
    tiles: Array = values.reshape(registers[0].size // WARP, _SIDE, 4, parts, tall, -1)
    return tiles.transpose(0, 4, 1, 3, 2, 5).reshape(len(tiles), tall * _SIDE, -1)


def _multiply(decoder: Decoder) -> Meeting:
    shape = decoder.need(*{shape: None for shapes, _ in _OPERANDS.values() for shape in shapes})
    height, _, depth = map(int, re.findall(r"\d+", shape))
    decoder.need("row")
    decoder.need("col")
    result, left, right, addend = (decoder.need(*_OPERANDS, "f32", "s32") for _ in range(4))
    shapes, sums = _OPERANDS.get(left, ((), ()))
    if shape not in shapes or _OPERANDS.get(right) != _OPERANDS[left] or not {result, addend} <= {*sums}:
        raise InvalidPtx(f"there is no `mma.{shape}` for these types")
    word = "b64" if left == "f64" else "b32"
    tall, parts = height // _SIDE, depth * ELEMENTS[left].itemsize // (4 * DTYPES[word].itemsize)
    d, a, b, c = decoder.operands(4)

    def pairs(operand: Operand, type: str) -> Sequence[Operand]:
        return elements(operand, tall * 2 * DTYPES[type].itemsize // DTYPES[word].itemsize)

    given = [*elements(a, tall * parts), *elements(b, parts), *pairs(c, addend)]

    def exchange(threads: Threads, party: Array, *registers: Array) -> Sequence[Array]:
        require_whole_warps(threads, party)
        registers, end = tuple(map(threads.each, registers)), (tall + 1) * parts
        rows = _matrices(registers[: tall * parts], left, tall, parts)
        columns = _matrices(registers[tall * parts : end], right, 1, parts)
        total = multiply_add(rows, columns, _matrices(registers[end:], addend, tall, 1), result)
        by_lane = total.reshape(-1, tall, WARP, 2).swapaxes(1, 2).reshape(-1, 2 * tall)
        return list(np.ascontiguousarray(by_lane).view(DTYPES[word]).T)

    sources = [decoder.source(item, word) for item in given]
    targets = [decoder.target(item, word) for item in pairs(d, result)]
    return in_warp(decoder, Immediate(ALL_LANES), exchange, sources, targets)


def _load(decoder: Decoder) -> Meeting:
    decoder.need("m8n8")
    decoder.need("b16")
    count, transposes = int(decoder.need("x1", "x2", "x4")[1:]), decoder.take("trans")
    target, place = decoder.operands(2)
    address, space = locate(decoder, place, decoder.take("shared", "shared::cta") and "shared")
    access = MemoryAccess(decoder.instruction.line, space, AccessKind.READ, 2 * _SIDE, reads=True)

    def exchange(threads: Threads, party: Array, addresses: Array) -> Sequence[Array]:
        require_whole_warps(threads, party)
        # Each of the first lanes names one row, and counts as its reader.
        naming = threads.lanes < count * _SIDE
        readers = threads.part(naming)
        pieces = access.pieces(readers, threads.each(addresses)[naming])
        readers.require(
            np.array([all(piece.region.space == "shared" for piece in pieces)]),
            lambda _: "ldmatrix reads only shared memory",
        )
        rows = np.stack(gather(readers, pieces, DTYPES["u64"], 2), axis=1).view(np.float16)
        tiles = rows.reshape(threads.ids.size // WARP, count, _SIDE, _SIDE)
        tiles = tiles.swapaxes(2, 3) if transposes else tiles
        return [np.ascontiguousarray(tiles[:, tile]).view(np.uint32).ravel() for tile in range(count)]

    targets = [decoder.target(item, "b32") for item in elements(target, count)]
    return in_warp(decoder, Immediate(ALL_LANES), exchange, [address], targets)


DECODERS: Decoders = {"mma": _multiply, "ldmatrix": _load}
