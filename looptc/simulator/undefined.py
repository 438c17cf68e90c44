"""Follows the values that shuffles fetch from absent lanes, and loads from uninitialised shared memory.

These are undefined, but correct code often fetches and then ignores them. So they are a fault only once they
are used. A register's mark is the PTX line of the instruction to blame, or 0.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from looptc.simulator.access import Piece
from looptc.simulator.instructions.decoder import Decoder
from looptc.simulator.state import Threads
from looptc.simulator.syntax import Address, Array, Operand, Register

_DEFINED = np.zeros(1, np.int32)
# It is added to a load's line.
_LOADED = 1 << 30


def marks(threads: Threads, operand: Operand) -> Array:
    return _marks(threads, operand.name) if isinstance(operand, Register) else _DEFINED


def _marks(threads: Threads, name: str) -> Array:
    table = threads.wave.undefined.get((threads.depth, name))
    return _DEFINED if table is None else table[threads.ids]


def mark(threads: Threads, name: str, lines: Array) -> None:
    tables, key = threads.wave.undefined, (threads.depth, name)
    if key not in tables and np.count_nonzero(lines):
        tables[key] = np.zeros(threads.wave.size, np.int32)
    if key in tables:
        tables[key][threads.ids] = lines


def mark_loaded(
    threads: Threads, pieces: list[Piece], items: Sequence[Operand], size: int, line: int
) -> None:
    """Each of the items has just taken `size` bytes."""
    for piece, own, written in _shared(threads, pieces):
        for number, item in enumerate(items):
            if isinstance(item, Register):
                is_written = written[_bytes(piece, number, size)].all(axis=1)
                mark(own, item.name, np.where(is_written, marks(own, item), _LOADED + line))


def mark_stored(threads: Threads, pieces: list[Piece], items: Sequence[Operand], size: int) -> None:
    """Shared memory that is given an undefined value is uninitialised again."""
    for piece, own, written in _shared(threads, pieces):
        for number, item in enumerate(items):
            written[_bytes(piece, number, size)[own.each(marks(own, item)) != 0]] = 0


def _shared(threads: Threads, pieces: list[Piece]) -> Iterator[tuple[Piece, Threads, Array]]:
    """Each piece in shared memory, with its threads and the flags of its region's bytes."""
    for piece in pieces:
        if piece.region.written is not None:
            own = threads if isinstance(piece.positions, slice) else threads.part(piece.positions)
            yield piece, own, piece.region.written


def _bytes(piece: Piece, number: int, size: int) -> Array:
    return piece.offsets[:, None] + (number * size + np.arange(size))


def check_branch(threads: Threads, decoder: Decoder) -> None:
    for name in decoder.reads:
        lines = _marks(threads, name)
        _require_defined(threads, np.where(lines < _LOADED, 0, lines))


def _require_defined(threads: Threads, lines: Array) -> None:
    def cause(position: int) -> str:
        line = lines[position]
        if line >= _LOADED:
            return f"the load at PTX line {line - _LOADED} read uninitialised shared memory"
        return f"the shuffle at PTX line {line} read a lane that is not in its mask, or has exited"

    threads.require(lines == 0, lambda position: f"use of an undefined value: {cause(position)}")


def follow(threads: Threads, decoder: Decoder) -> None:
    """Marks the results of an instruction that is about to run. A shuffle marks its own."""
    if decoder.opcode == "shfl":
        return
    operands, lines = decoder.instruction.operands, _DEFINED
    for name in decoder.reads:
        lines = np.maximum(lines, _marks(threads, name))
    if decoder.stores:
        is_kept = decoder.opcode == "st" and "shared" in decoder.instruction.modifiers
        if is_kept and isinstance(place := operands[0], Address):
            lines = np.where(lines < _LOADED, lines, marks(threads, place.base))
        _require_defined(threads, lines)
    elif decoder.opcode == "selp":
        _, first, second, holds = operands
        chosen = np.where(
            decoder.source(holds, "pred")(threads), marks(threads, first), marks(threads, second)
        )
        lines = np.maximum(chosen, marks(threads, holds))
    elif decoder.opcode in ("and", "or") and "pred" in decoder.instruction.modifiers:
        for operand in operands[1:]:
            decides = decoder.source(operand, "pred")(threads) == (decoder.opcode == "or")
            lines = np.where(decides & (marks(threads, operand) == 0), 0, lines)
    for name in decoder.writes:
        mark(threads, name, lines)
