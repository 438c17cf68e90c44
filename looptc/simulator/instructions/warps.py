"""Instructions by which the threads of a warp exchange registers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from looptc.simulator import undefined
from looptc.simulator.actions import Meeting
from looptc.simulator.instructions.bits import LOGIC
from looptc.simulator.instructions.decoder import Decoder, Decoders, Operation, pair
from looptc.simulator.memory import garbage
from looptc.simulator.ordering import LANES
from looptc.simulator.state import Effect, Reader, Threads, Writer
from looptc.simulator.syntax import DTYPES, Array, Operand, Register
from looptc.targets.gpu import WARP


def in_warp(
    decoder: Decoder,
    mask: Operand,
    exchange: Operation,
    sources: Sequence[Reader] = (),
    targets: Sequence[Writer] = (),
) -> Meeting:
    decoder.need("sync")
    name = ".".join([decoder.opcode, *decoder.instruction.modifiers])
    aligned = decoder.opcode in ("mma", "ldmatrix", "wgmma", "wmma") and bool(decoder.need("aligned"))
    return Meeting(name, True, aligned, (decoder.source(mask, "u32"),), exchange, sources, targets)


def _by_id(threads: Threads, values: Array) -> Array:
    table = np.zeros(threads.wave.size, values.dtype)
    table[threads.ids] = values
    return table


def _shuffle(decoder: Decoder) -> Meeting:
    mode, type = decoder.need("up", "down", "bfly", "idx"), decoder.need("b32")
    target, value, lane, bounds, mask = decoder.operands(5)

    result, predicate = pair(target)
    line, dtype = decoder.instruction.line.number, DTYPES[type]

    def exchange(
        threads: Threads, party: Array, values: Array, b: Array, c: Array, marks: Array
    ) -> Sequence[Array]:
        lanes, b, segment = threads.lanes, b & 31, c >> 8 & 31
        limit = lanes & segment | c & 31 & ~segment
        match mode:
            case "up":
                chosen = lanes - b
            case "down":
                chosen = lanes + b
            case "bfly":
                chosen = lanes ^ b
            case _:
                chosen = lanes & segment | b & ~segment
        in_range = chosen >= limit if mode == "up" else chosen <= limit
        chosen = np.where(in_range, chosen, lanes)
        origins, present = threads.ids - lanes + chosen, party >> chosen & 1
        fetched = _by_id(threads, values)[origins]
        if threads.wave.undefined or not present.all():
            fetched = np.where(present, fetched, garbage(dtype.itemsize).view(dtype))
            marks = np.where(present, _by_id(threads, marks)[origins], line)
        return fetched, in_range, marks

    def mark(threads: Threads, marks: Array) -> None:
        if isinstance(result, Register):
            undefined.mark(threads, result.name, marks)

    sources = [decoder.source(value, type), decoder.source(lane, "s32"), decoder.source(bounds, "s32")]
    sources.append(lambda threads: undefined.marks(threads, value))
    targets = [decoder.target(result, type), decoder.target(predicate, "pred"), mark]
    return in_warp(decoder, mask, exchange, sources, targets)


def _vote(decoder: Decoder) -> Meeting:
    verdicts: dict[str, Operation] = {
        "ballot": lambda ayes, party: ayes.astype(np.uint32),
        "all": np.equal,
        "any": lambda ayes, party: ayes != 0,
        "uni": lambda ayes, party: (ayes == 0) | (ayes == party),
    }
    mode = decoder.need(*verdicts)
    type = decoder.need("b32" if mode == "ballot" else "pred")
    target, value, mask = decoder.operands(3)

    def exchange(threads: Threads, party: Array, holds: Array) -> Sequence[Array]:
        return [verdicts[mode](threads.lanes_where(holds)[threads.warps] & party, party)]

    return in_warp(decoder, mask, exchange, [decoder.source(value, "pred")], [decoder.target(target, type)])


def _rows(threads: Threads, party: Array, values: Array) -> tuple[Array, Array]:
    """For each thread, the values of its warp's lanes, and which of those are in its party."""
    return _by_id(threads, values).reshape(-1, WARP)[threads.warps], party[:, None] >> LANES & 1 != 0


def _reduce(decoder: Decoder) -> Meeting:
    operations: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum, **LOGIC}
    name = decoder.need(*operations)
    type = decoder.need("b32") if name in LOGIC else decoder.need("u32", "s32")
    target, value, mask = decoder.operands(3)

    def exchange(threads: Threads, party: Array, values: Array) -> Sequence[Array]:
        rows, present = _rows(threads, party, values)
        neutral = 0 if name in ("add", "xor") else values[:, None]
        return [operations[name].reduce(np.where(present, rows, neutral), axis=1, dtype=values.dtype)]

    return in_warp(decoder, mask, exchange, [decoder.source(value, type)], [decoder.target(target, type)])


def _match(decoder: Decoder) -> Meeting:
    mode, type = decoder.need("any", "all"), decoder.need("b32", "b64")
    target, value, mask = decoder.operands(3)

    def exchange(threads: Threads, party: Array, values: Array) -> Sequence[Array]:
        rows, present = _rows(threads, party, values)
        same = (present & (rows == values[:, None])) @ (1 << LANES)
        return (same if mode == "any" else same * (same == party)).astype(np.uint32), same == party

    result, predicate = pair(target)
    targets = [decoder.target(result, "b32"), decoder.target(predicate, "pred")]
    return in_warp(decoder, mask, exchange, [decoder.source(value, type)], targets)


def _active_mask(decoder: Decoder) -> Effect:
    write = decoder.target(decoder.operands(1)[0], decoder.need("b32"))
    return lambda threads: write(threads, threads.lanes_where(True)[threads.warps].astype(np.uint32))


DECODERS: Decoders = {
    "shfl": _shuffle,
    "vote": _vote,
    "redux": _reduce,
    "match": _match,
    "activemask": _active_mask,
}
