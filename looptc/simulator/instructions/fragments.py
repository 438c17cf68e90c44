"""wmma: loads, products and stores of whole matrices, which a warp holds as fragments.

PTX leaves open which lane holds which element. Here a matrix is cut into 32-bit words, and word w is in
register w // 32 of lane w % 32. An operand's words are in the order that they had in memory, and a sum's are
in row-major order. A fragment with room to spare, as float16's have, repeats them.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from looptc.simulator.access import MemoryAccess
from looptc.simulator.actions import Meeting
from looptc.simulator.instructions.decoder import Decoder, Decoders, elements
from looptc.simulator.instructions.matrices import ELEMENTS, multiply_add, require_whole_warps, sums_for
from looptc.simulator.instructions.transfers import gather, locate, scatter, take_space
from looptc.simulator.instructions.warps import in_warp
from looptc.simulator.races import AccessKind
from looptc.simulator.state import ALL_LANES, Threads
from looptc.simulator.syntax import Array, Immediate, InvalidPtx
from looptc.targets.gpu import WARP

_SHAPES = ("m16n16k16", "m32n8k16", "m8n32k16")
_OPERANDS, _SUMS = ("f16", "bf16", "s8", "u8"), ("f16", "f32", "s32")
_WORD_BYTES = 4
_HALF_OPERAND_REGISTERS = 8
# Of each row, or column, in memory.
_ALIGNMENT = 16


@dataclass(frozen=True)
class _Fragment:
    """Of the matrix `role`: the operand "a" or "b", or the sum "c" or "d"."""

    role: str
    shape: str
    type: str
    layout: str = "row"

    @property
    def is_sum(self) -> bool:
        return self.role in "cd"

    @property
    def lines(self) -> tuple[int, int]:
        """How many rows, or columns, it has in memory, and their length."""
        m, n, k = map(int, re.findall(r"\d+", self.shape))
        height, width = {"a": (m, k), "b": (k, n)}.get(self.role, (m, n))
        return (height, width) if self.layout == "row" else (width, height)

    @property
    def registers(self) -> int:
        if self.type == "f16" and not self.is_sum:
            return _HALF_OPERAND_REGISTERS
        return math.prod(self.lines) * int(ELEMENTS[self.type].itemsize) // (WARP * _WORD_BYTES)

    def matrices(self, registers: Sequence[Array]) -> Array:
        """One for each warp."""
        words = np.concatenate([values.reshape(-1, WARP) for values in registers], axis=1)
        count, length = self.lines
        lines: Array = words.view(ELEMENTS[self.type])[:, : count * length].reshape(-1, count, length)
        return lines if self.layout == "row" else lines.swapaxes(1, 2)

    def places(self) -> tuple[Array, Array, int]:
        """By access and lane, the line in memory and the bytes into it. Then the bytes of an access."""
        (count, length), size = self.lines, ELEMENTS[self.type].itemsize
        per_word = _WORD_BYTES // size
        held = np.arange(self.registers * WARP * per_word).reshape(-1, WARP, per_word) % (count * length)
        if self.is_sum and self.layout == "col":
            within, line = np.divmod(held.swapaxes(1, 2).reshape(-1, WARP), count)
            return line, within * size, size
        line, within = np.divmod(held[..., 0], length)
        return line, within * size, _WORD_BYTES


def _transfer(decoder: Decoder, loads: bool) -> Meeting:
    role, shape = decoder.need(*("abc" if loads else "d")), decoder.need(*_SHAPES)
    type = decoder.need(*(_OPERANDS if role in "ab" else _SUMS))
    fragment = _Fragment(role, shape, type, decoder.need("row", "col"))
    operands = decoder.operands(3 if len(decoder.instruction.operands) > 2 else 2)
    value, place = operands[:2][:: 1 if loads else -1]
    stride = decoder.source(operands[2] if operands[2:] else Immediate(fragment.lines[1]), "u32")
    address, space = locate(decoder, place, take_space(decoder))
    lines, offsets, size = fragment.places()
    access = MemoryAccess(
        decoder.instruction.line, space, AccessKind.READ if loads else AccessKind.WRITE, size, loads
    )
    unit, element_bytes = np.dtype(f"u{size}"), ELEMENTS[type].itemsize
    alignment = min(_ALIGNMENT, fragment.lines[1] * element_bytes)
    decoder.stores = not loads

    def exchange(
        threads: Threads, party: Array, starts: Array, strides: Array, *words: Array
    ) -> Sequence[Array]:
        require_whole_warps(threads, party)
        starts, strides = threads.each(starts), threads.each(strides).astype(np.int64) * element_bytes
        threads.require(
            (starts == starts[::WARP].repeat(WARP)) & (strides == strides[::WARP].repeat(WARP)),
            lambda _: "all threads of the warp must give wmma one address and one stride",
        )
        threads.require(
            (starts | strides) % alignment == 0,
            lambda _: f"misaligned matrix: its address and stride must be multiples of {alignment} bytes",
        )
        addresses = starts + lines[:, threads.lanes] * strides + offsets[:, threads.lanes]
        if loads:
            units = [gather(threads, access.pieces(threads, each), unit, 1)[0] for each in addresses]
            return list(np.stack(units, axis=1).view(np.uint32).T)
        stored = np.stack([*map(threads.each, words)], axis=1).view(unit).T
        for each, values in zip(addresses, stored, strict=True):
            scatter(threads, access.pieces(threads, each), unit, [values])
        return []

    registers = elements(value, fragment.registers)
    sources = [] if loads else [decoder.source(item, "b32") for item in registers]
    targets = [decoder.target(item, "b32") for item in registers] if loads else []
    return in_warp(decoder, Immediate(ALL_LANES), exchange, [address, stride, *sources], targets)


def _multiply(decoder: Decoder) -> Meeting:
    shape, layouts = decoder.need(*_SHAPES), [decoder.need("row", "col") for _ in "ab"]
    result, named = decoder.need(*_SUMS), [*iter(lambda: decoder.take("bf16", "s8", "u8"), None)]
    addend = decoder.need(*_SUMS)
    # Operands of float16 go without saying.
    types = named or ["f16", "f16"]
    if types != types[:1] * 2 or not {result, addend} <= {*sums_for(types[0])}:
        raise InvalidPtx("there is no `wmma.mma` for these types")
    given = [*map(_Fragment, "ab", [shape] * 2, types, layouts), _Fragment("c", shape, addend)]
    total, (d, *operands) = _Fragment("d", shape, result), decoder.operands(4)

    def exchange(threads: Threads, party: Array, *registers: Array) -> Sequence[Array]:
        require_whole_warps(threads, party)
        words = map(threads.each, registers)
        a, b, c = (fragment.matrices([next(words) for _ in range(fragment.registers)]) for fragment in given)
        sums = multiply_add(a, b.swapaxes(1, 2), c, result).reshape(len(c), -1).view(np.uint32)
        return [part.ravel() for part in np.split(sums, total.registers, axis=1)]

    sources = [
        decoder.source(item, "b32")
        for fragment, operand in zip(given, operands, strict=True)
        for item in elements(operand, fragment.registers)
    ]
    targets = [decoder.target(item, "b32") for item in elements(d, total.registers)]
    return in_warp(decoder, Immediate(ALL_LANES), exchange, sources, targets)


def _decode(decoder: Decoder) -> Meeting:
    step = decoder.need("load", "store", "mma")
    return _multiply(decoder) if step == "mma" else _transfer(decoder, step == "load")


DECODERS: Decoders = {"wmma": _decode}
