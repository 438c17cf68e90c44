"""atom and red. Threads that update one address at once take their turns by ascending id."""

from __future__ import annotations

import numpy as np

from looptc.simulator.access import MemoryAccess
from looptc.simulator.instructions.bits import LOGIC
from looptc.simulator.instructions.decoder import BITS, FLOATS, Decoder, Decoders, Operation
from looptc.simulator.instructions.floats import flushing
from looptc.simulator.instructions.pairs import on_each
from looptc.simulator.instructions.transfers import SCOPES, locate, operands_before_policy, take_space
from looptc.simulator.races import AccessKind
from looptc.simulator.state import Effect, Threads
from looptc.simulator.syntax import DTYPES, Array, Name

_WORDS = ("u32", "s32", "u64", "s64")
_UPDATES: dict[str, tuple[Operation, tuple[str, ...]]] = {
    **{name: (operation, ("b32", "b64")) for name, operation in LOGIC.items()},
    "add": (np.add, (*_WORDS, *FLOATS)),
    "min": (np.minimum, _WORDS),
    "max": (np.maximum, _WORDS),
    "inc": (lambda old, limit: np.where(old >= limit, 0, old + 1), ("u32",)),
    "dec": (lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1), ("u32",)),
    "exch": (lambda old, new: new, ("b32", "b64")),
    "cas": (lambda old, expected, new: np.where(old == expected, new, old), BITS),
}
# Sums of float32s that are zero or at least this large are multiples of the least normal number.
_NEVER_FLUSHED = 2.0**-103


def _in_turn(update: Operation, data: Array, cells: Array, operands: list[Array]) -> Array:
    """Updates the cells, and returns what each thread found there."""
    order = np.argsort(cells, kind="stable")
    _, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
    found = np.empty(cells.size, data.dtype)
    if isinstance(update, np.ufunc) and starts.size < sizes.max():
        for turns in np.split(order, starts[1:]):
            cell = cells[turns[0]]
            running = update.accumulate(np.append(data[cell], operands[0][turns]), dtype=data.dtype)
            found[turns], data[cell] = running[:-1], running[-1]
        return found
    for turn in range(sizes.max()):
        turns = order[starts[sizes > turn] + turn]
        found[turns] = old = data[cells[turns]]
        data[cells[turns]] = update(old, *[operand[turns] for operand in operands])
    return found


def _atomic(decoder: Decoder) -> Effect:
    name = decoder.need(*_UPDATES)
    update, types = _UPDATES[name]
    type, returns = decoder.need(*types), decoder.opcode == "atom"
    if type.startswith("f16"):
        decoder.need("noftz")
    releases = decoder.take("relaxed", "acquire", "release", "acq_rel") in ("release", "acq_rel")
    decoder.take(*SCOPES)
    operands = operands_before_policy(decoder, 2 + returns + (name == "cas"))
    target, place, *values = operands if returns else (Name("_"), *operands)
    write, readers = decoder.target(target, type), [decoder.source(value, type) for value in values]
    (address, space), dtype = locate(decoder, place, take_space(decoder)), DTYPES[type]
    access = MemoryAccess(
        decoder.instruction.line, space, AccessKind.ATOMIC_WRITE, dtype.itemsize, name != "exch", releases
    )
    decoder.stores = True

    def step(threads: Threads) -> None:
        found = np.empty(threads.ids.size, dtype)
        for piece in access.pieces(threads, address(threads)):
            data, cells = piece.region.data.view(dtype), piece.offsets // dtype.itemsize
            given = [threads.each(read(threads))[piece.positions] for read in readers]
            operation = on_each(update, type)
            # Only in global memory does the addition of float32s flush subnormal numbers.
            if type == "f32" and piece.region.space == "global":
                sizes = np.abs(np.append(data[cells], given))
                operation = flushing(update) if ((sizes > 0) & (sizes < _NEVER_FLUSHED)).any() else update
            found[piece.positions] = _in_turn(operation, data, cells, given)
        write(threads, found)

    return step


DECODERS: Decoders = dict.fromkeys(["atom", "red"], _atomic)
