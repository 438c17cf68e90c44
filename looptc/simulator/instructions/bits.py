"""Logic, shifts and bit fields. NumPy, like PTX, shifts every bit out when the count reaches the width."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.simulator.instructions.decoder import BITS, INTEGERS, Decoder, Decoders
from looptc.simulator.state import Effect
from looptc.simulator.syntax import Array, unsigned

LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_WORDS = ("u32", "u64", "s32", "s64")
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
# For each mode of prmt, the selectors that the low two bits of its last operand stand for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _logic(decoder: Decoder) -> Effect:
    type = decoder.need("pred", *BITS)
    if decoder.opcode in LOGIC:
        return decoder.compute(LOGIC[decoder.opcode], type, type, type)
    return decoder.compute(
        np.invert if decoder.opcode == "not" else lambda a: (a == 0).astype(a.dtype), type, type
    )


def _lookup(decoder: Decoder) -> Effect:
    def lop3(a: Array, b: Array, c: Array, table: Array) -> Any:
        terms = (
            (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & -(table >> row & 1)
            for row in range(8)
        )
        return sum(terms)

    return decoder.compute(lop3, decoder.need("b32"), *["b32"] * 4)


def _shift(decoder: Decoder) -> Effect:
    left = decoder.opcode == "shl"
    type = decoder.need(*BITS) if left else decoder.need(*BITS, *INTEGERS)
    shift, width = np.left_shift if left else np.right_shift, np.array([int(type[1:])], np.uint32)
    return decoder.compute(
        lambda a, count: shift(a, np.minimum(count, width).astype(a.dtype)), type, type, "u32"
    )


def _limited(count: Array, mode: str) -> Any:
    return np.minimum(count, 32) if mode == "clamp" else count & 31


def _joined(low: Array, high: Array) -> Any:
    return high.astype(np.uint64) << 32 | low


def _funnel(decoder: Decoder) -> Effect:
    left, mode = decoder.need("l", "r") == "l", decoder.need("clamp", "wrap")

    def shf(low: Array, high: Array, count: Array) -> Any:
        count = _limited(count, mode)
        return (_joined(low, high) >> (32 - count if left else count)).astype(np.uint32)

    return decoder.compute(shf, decoder.need("b32"), "b32", "b32", "u32")


def _permute(decoder: Decoder) -> Effect:
    mode = decoder.take(*_PERMUTATIONS)

    def prmt(a: Array, b: Array, selectors: Array) -> Any:
        if mode:
            selectors = np.array(_PERMUTATIONS[mode], np.uint32)[selectors & 3]
        pool, result = _joined(a, b), np.zeros(1, np.uint32)
        for position in range(4):
            selector = selectors >> 4 * position
            byte = (pool >> 8 * (selector & 7)).astype(np.uint32) & 255
            result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * position
        return result

    return decoder.compute(prmt, decoder.need("b32"), *["b32"] * 3)


def _ones(count: Array) -> Any:
    return ~(~np.zeros_like(count) << count)


def _extract(a: Array, position: Array, length: Array) -> Any:
    bits = unsigned(a.dtype)
    position, length = (position & 255).astype(bits), (length & 255).astype(bits)
    field = (a >> np.minimum(position, 64).astype(a.dtype)).view(bits) & _ones(length)
    if a.dtype.kind == "u":
        return field
    sign = field >> (np.minimum(length, 8 * a.itemsize) - 1) & 1
    return field | -sign & ~_ones(length)


def _insert(field: Array, base: Array, position: Array, length: Array) -> Any:
    position = (position & 255).astype(base.dtype)
    mask = _ones((length & 255).astype(base.dtype)) << position
    return base & ~mask | field << position & mask


def _bit_length(a: Array) -> Any:
    for step in range((8 * a.itemsize).bit_length() - 1):
        a = a | a >> (1 << step)
    return np.bitwise_count(a).astype(np.uint32)


def _reverse(a: Array) -> Any:
    return _REVERSED_BYTES[a.byteswap().view(np.uint8)].view(a.dtype)


def _on_words(decoder: Decoder) -> Effect:
    type = decoder.need("b32", "b64")
    match decoder.opcode:
        case "popc":
            return decoder.compute(lambda a: np.bitwise_count(a).astype(np.uint32), "u32", type)
        case "clz":
            return decoder.compute(lambda a: 8 * a.itemsize - _bit_length(a), "u32", type)
        case "brev":
            return decoder.compute(_reverse, type, type)
    return decoder.compute(_insert, type, type, type, "u32", "u32")


def _field(decoder: Decoder) -> Effect:
    type = decoder.need(*_WORDS)
    return decoder.compute(_extract, type, type, "u32", "u32")


def _find(decoder: Decoder) -> Effect:
    as_shift = decoder.take("shiftamt")

    def bfind(a: Array) -> Any:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where(length == 0, length - 1, 8 * a.itemsize - length) if as_shift else length - 1

    return decoder.compute(bfind, "u32", decoder.need(*_WORDS))


def _extend(decoder: Decoder) -> Effect:
    mode, type = decoder.need("clamp", "wrap"), decoder.need("u32", "s32")
    return decoder.compute(lambda a, n: _extract(a, np.zeros_like(n), _limited(n, mode)), type, type, "u32")


def _mask(decoder: Decoder) -> Effect:
    mode, type = decoder.need("clamp", "wrap"), decoder.need("b32")
    return decoder.compute(
        lambda start, n: _ones(_limited(n, mode)) << _limited(start, mode), type, type, type
    )


DECODERS: Decoders = {
    **dict.fromkeys([*LOGIC, "not", "cnot"], _logic),
    **dict.fromkeys(["shl", "shr"], _shift),
    **dict.fromkeys(["popc", "clz", "brev", "bfi"], _on_words),
    "lop3": _lookup,
    "shf": _funnel,
    "prmt": _permute,
    "bfe": _field,
    "bfind": _find,
    "szext": _extend,
    "bmsk": _mask,
}
