"""The packed types, such as .f16x2, which hold two values in one register."""

from __future__ import annotations

from typing import Any

from looptc.simulator.instructions.decoder import Operation
from looptc.simulator.syntax import DTYPES, Array, unsigned


def halves(word: Array, type: str) -> tuple[Array, Array]:
    """The low and the high value."""
    dtype = DTYPES[type.removesuffix("x2")]
    bits = unsigned(dtype)
    return word.astype(bits).view(dtype), (word >> 8 * dtype.itemsize).astype(bits).view(dtype)


def packed(low: Array, high: Array) -> Any:
    bits, word = unsigned(low.dtype), DTYPES[f"u{16 * low.itemsize}"]
    return high.view(bits).astype(word) << 8 * low.itemsize | low.view(bits)


def on_each(operation: Operation, type: str) -> Operation:
    """The operation on each value in registers of the type, which need not be a packed one."""
    if not type.endswith("x2"):
        return operation
    return lambda *words: packed(*map(operation, *(halves(word, type) for word in words)))
