"""Barriers and fences, which order the accesses of different threads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from looptc.simulator.actions import Meeting
from looptc.simulator.instructions.decoder import Decoder, Decoders
from looptc.simulator.instructions.transfers import SCOPES
from looptc.simulator.instructions.warps import in_warp
from looptc.simulator.state import Effect, Threads
from looptc.simulator.syntax import Array, Immediate, InvalidPtx
from looptc.targets.gpu import WARP


def _join_lanes(threads: Threads, party: Array) -> Sequence[Array]:
    wave = threads.wave
    time, whole = len(wave.launch.accesses), party == wave.alive[threads.warps]
    wave.ordering.join_within_warps(threads.warps[whole], time)
    if not whole.all():
        wave.ordering.join_lanes(threads.ids[~whole], threads.each(party)[~whole], time)
    return ()


def _join_block(threads: Threads, party: Array, counted: bool) -> None:
    wave = threads.wave
    time = len(wave.launch.accesses)
    if counted:
        warps, first = np.unique(threads.warps, return_index=True)
        wave.ordering.join_warps(warps, party[first], time)
    elif threads.ids.size < wave.living:
        wave.ordering.join_blocks(np.flatnonzero(np.bincount(threads.blocks)), time)
    else:
        wave.ordering.join_all(time)
        for history in wave.shared_histories.values():
            history.forget()


def _barrier(decoder: Decoder) -> Meeting:
    if decoder.opcode == "bar" and decoder.take("warp"):
        return in_warp(decoder, decoder.operands(1)[0], _join_lanes)
    decoder.take("cta")
    aligned = decoder.opcode == "bar" or bool(decoder.take("aligned"))
    reduction = decoder.need("popc", "and", "or") if decoder.need("sync", "red") == "red" else None
    operands, sources, targets = list(decoder.instruction.operands), [], []
    if reduction and len(operands) > 2:
        targets.append(
            decoder.target(operands.pop(0), decoder.need("u32" if reduction == "popc" else "pred"))
        )
        sources.append(decoder.source(operands.pop(), "pred"))
    if len(operands) not in (1, 2) or (reduction and not sources):
        raise InvalidPtx("a barrier takes its number, and perhaps a count of threads")
    counted = len(operands) == 2
    if counted and isinstance(count := operands[1], Immediate) and (count.value <= 0 or count.value % WARP):
        raise InvalidPtx(f"a barrier's count of threads must be a positive multiple of {WARP}")

    def exchange(threads: Threads, party: Array, *holds: Array) -> Sequence[Array]:
        _join_block(threads, party, counted)
        if not reduction:
            return ()
        votes = threads.each(~holds[0] if reduction == "and" else holds[0])
        total = np.bincount(party, votes)[party].astype(np.uint32)
        return [total if reduction == "popc" else total == 0 if reduction == "and" else total > 0]

    terms = tuple(decoder.source(operand, "u32") for operand in [*operands, Immediate(0)][:2])
    name = f"barrier.{reduction or 'sync'}{'.counted' * counted}"
    return Meeting(name, False, aligned, terms, exchange, sources, targets)


def _fence(decoder: Decoder) -> Effect:
    decoder.operands(0)
    if decoder.take("proxy"):
        # The tensor cores here see what threads have written, with or without it.
        decoder.need("async")
        decoder.take("shared::cta")
        return lambda threads: None
    if decoder.opcode == "membar":
        decoder.need("cta", "gl", "sys")
    else:
        decoder.take("sc", "acq_rel", "acquire", "release")
        decoder.need(*SCOPES)
    return lambda threads: threads.wave.ordering.fence(threads.blocks, len(threads.wave.launch.accesses))


DECODERS: Decoders = {"bar": _barrier, "barrier": _barrier, "membar": _fence, "fence": _fence}
