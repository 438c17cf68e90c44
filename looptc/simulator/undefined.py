"""Follows the values that shuffles fetch from absent lanes.

These are undefined, but correct code often fetches and then ignores them. So they are a fault only once they
are stored. A register's mark is the PTX line of the shuffle to blame, or 0.
"""

from __future__ import annotations

import numpy as np

from looptc.simulator.instructions.decoder import Decoder
from looptc.simulator.state import Threads
from looptc.simulator.syntax import Array, Operand, Register

_DEFINED = np.zeros(1, np.int32)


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


def follow(threads: Threads, decoder: Decoder) -> None:
    """Marks the results of an instruction that is about to run. A shuffle marks its own."""
    if decoder.opcode == "shfl":
        return
    operands, lines = decoder.instruction.operands, _DEFINED
    for name in decoder.reads:
        lines = np.maximum(lines, _marks(threads, name))
    if decoder.stores:
        threads.require(
            lines == 0,
            lambda position: (
                f"use of an undefined value: the shuffle at PTX line {lines[position]} read a lane that is "
                "not in its mask, or has exited"
            ),
        )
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
