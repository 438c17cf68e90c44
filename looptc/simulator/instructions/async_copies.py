"""cp.async, which copies from global to shared memory while its thread goes on.

The target counts as written both when the copy starts and when it is awaited, and must not be read between.
"""

from __future__ import annotations

import numpy as np

from looptc.simulator.access import IN_FLIGHT, MemoryAccess
from looptc.simulator.instructions.decoder import Decoder, Decoders, constant
from looptc.simulator.instructions.transfers import gather, locate
from looptc.simulator.races import AccessKind
from looptc.simulator.state import Effect, Threads
from looptc.simulator.syntax import DTYPES, InvalidPtx


def _start(decoder: Decoder) -> Effect:
    sizes = (16,) if decoder.need("ca", "cg") == "cg" else (4, 8, 16)
    decoder.need("shared", "shared::cta")
    decoder.need("global")
    decoder.take("L2::64B", "L2::128B", "L2::256B")
    operands = decoder.operands(4 if len(decoder.instruction.operands) > 3 else 3)
    size, line = constant(operands[2]), decoder.instruction.line
    if size not in sizes:
        raise InvalidPtx(f"this copy takes {' or '.join(map(str, sizes))} bytes")
    target, source = locate(decoder, operands[0], "shared")[0], locate(decoder, operands[1], "global")[0]
    source_size = decoder.source(operands[-1], "u32")
    read = MemoryAccess(line, "global", AccessKind.READ, size, reads=True)
    write = MemoryAccess(line, "shared", AccessKind.WRITE, size, reads=False)
    decoder.stores = True

    def step(threads: Threads) -> None:
        counts = threads.each(source_size(threads))
        threads.require(
            (counts == 0) | (counts == size), lambda _: "only all of a copy, or none, can be read here"
        )
        data = np.zeros((threads.ids.size, size), np.uint8)
        if (reads := counts > 0).any():
            readers = threads.part(reads)
            pieces = read.pieces(readers, threads.each(source(threads))[reads])
            data[reads] = np.stack(gather(readers, pieces, DTYPES["u32"], size // 4), axis=1).view(np.uint8)
        addresses, wave = threads.each(target(threads)), threads.wave
        for piece in write.pieces(threads, addresses):
            assert piece.region.written is not None
            piece.region.written[piece.offsets[:, None] + np.arange(size)] = IN_FLIGHT
        wave.copies.start(line, threads.ids, addresses, data)

    return step


def _commit(threads: Threads) -> None:
    threads.wave.copies.commits[threads.ids] += 1


def _wait(threads: Threads, most_pending: int) -> None:
    wave = threads.wave
    # The banks were counted when each copy started.
    conflicts = wave.launch.tally["bank_conflicts"]
    for copy in wave.copies.awaited(threads.ids, most_pending):
        size = copy.data.shape[1]
        write = MemoryAccess(copy.line, "shared", AccessKind.WRITE, size, reads=False)
        for piece in write.pieces(Threads(wave, copy.ids, threads.depth), copy.addresses):
            piece.region.data[piece.offsets[:, None] + np.arange(size)] = copy.data[piece.positions]
    wave.launch.tally["bank_conflicts"] = conflicts


def _wait_for_all(threads: Threads) -> None:
    _commit(threads)
    _wait(threads, 0)


def _copy(decoder: Decoder) -> Effect:
    decoder.need("async")
    if decoder.take("wait_group"):
        most_pending = constant(*decoder.operands(1))
        return lambda threads: _wait(threads, most_pending)
    if kind := decoder.take("commit_group", "wait_all"):
        decoder.operands(0)
        return _commit if kind == "commit_group" else _wait_for_all
    return _start(decoder)


DECODERS: Decoders = {"cp": _copy}
