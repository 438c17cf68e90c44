"""mma and ldmatrix, on matrices that are spread over a warp's registers.

Both deal in 8 x 8 tiles of one register (or two float32s) for each lane. Lane l holds the elements
2 (l % 4) and 2 (l % 4) + 1 of row l // 4, so the lanes in order hold the tile in row-major order.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from looptc.simulator.access import MemoryAccess
from looptc.simulator.actions import Meeting
from looptc.simulator.instructions.decoder import Decoder, Decoders, elements
from looptc.simulator.instructions.transfers import gather, locate
from looptc.simulator.instructions.warps import in_warp
from looptc.simulator.races import AccessKind
from looptc.simulator.state import ALL_LANES, Threads
from looptc.simulator.syntax import DTYPES, Array, Immediate
from looptc.targets.gpu import WARP

_SIDE = 8


def _require_whole_warps(threads: Threads, party: Array) -> None:
    threads.require(party == ALL_LANES, lambda _: "a matrix instruction needs all 32 threads of the warp")


def _tiles(registers: Sequence[Array], type: str) -> list[Array]:
    """Each has a tile for each warp, in float64."""
    if type == "f16":
        pairs = [np.ascontiguousarray(register).view(np.float16) for register in registers]
    else:
        pairs = [np.stack(registers[i : i + 2], axis=1).view(np.float32) for i in range(0, len(registers), 2)]
    return [values.reshape(-1, _SIDE, _SIDE).astype(np.float64) for values in pairs]


def _registers(tile: Array, type: str) -> list[Array]:
    pairs = np.ascontiguousarray(tile, DTYPES[type]).reshape(-1, 2)
    return [pairs.view(np.uint32).ravel()] if type == "f16" else [pairs[:, 0], pairs[:, 1]]


def _multiply(decoder: Decoder) -> Meeting:
    """PTX leaves the order and rounding of the sum open. Here it is taken in float64 and rounded once."""
    depth = 2 if decoder.need("m16n8k16", "m16n8k8") == "m16n8k16" else 1
    decoder.need("row")
    decoder.need("col")
    result, _, _, addend = (
        decoder.need(*types) for types in (["f16", "f32"], ["f16"], ["f16"], ["f16", "f32"])
    )
    d, a, b, c = decoder.operands(4)
    given = [*elements(a, 2 * depth), *elements(b, depth), *elements(c, DTYPES[addend].itemsize)]

    def exchange(threads: Threads, party: Array, *registers: Array) -> Sequence[Array]:
        _require_whole_warps(threads, party)
        registers = tuple(map(threads.each, registers))
        left, right = _tiles(registers[: 2 * depth], "f16"), _tiles(registers[2 * depth : 3 * depth], "f16")
        results = []
        for half, total in enumerate(_tiles(registers[3 * depth :], addend)):
            for k in range(depth):
                total = total + np.einsum("wik,wjk->wij", left[2 * k + half], right[k])
            results += _registers(total, result)
        return results

    targets = [decoder.target(item, "b32") for item in elements(d, DTYPES[result].itemsize)]
    return in_warp(
        decoder, Immediate(ALL_LANES), exchange, [decoder.source(item, "b32") for item in given], targets
    )


def _load(decoder: Decoder) -> Meeting:
    decoder.need("m8n8")
    decoder.need("b16")
    count, transposes = int(decoder.need("x1", "x2", "x4")[1:]), decoder.take("trans")
    target, place = decoder.operands(2)
    address, space = locate(decoder, place, decoder.take("shared", "shared::cta") and "shared")
    access = MemoryAccess(decoder.instruction.line, space, AccessKind.READ, 2 * _SIDE, reads=True)

    def exchange(threads: Threads, party: Array, addresses: Array) -> Sequence[Array]:
        _require_whole_warps(threads, party)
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
        return [_registers(tiles[:, tile], "f16")[0] for tile in range(count)]

    targets = [decoder.target(item, "b32") for item in elements(target, count)]
    return in_warp(decoder, Immediate(ALL_LANES), exchange, [address], targets)


DECODERS: Decoders = {"mma": _multiply, "ldmatrix": _load}
