"""Integer arithmetic."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.simulator.instructions.decoder import INTEGERS, SIGNED, Decoder, Decoders, Operation
from looptc.simulator.instructions.pairs import on_each
from looptc.simulator.state import Effect, Threads
from looptc.simulator.syntax import DTYPES, Array, InvalidPtx, unsigned

_CARRY = "carry.pred"
_PAIRS = ("u16x2", "s16x2")


def _doubled(type: str) -> str:
    if type.endswith("64"):
        raise InvalidPtx("there is no wide product of 64-bit integers")
    return f"{type[0]}{2 * int(type[1:])}"


def _high_product(a: Array, b: Array) -> Any:
    if a.itemsize < 8:
        wide = np.dtype(f"{a.dtype.kind}{2 * a.itemsize}")
        return (np.multiply(a, b, dtype=wide) >> 8 * a.itemsize).astype(a.dtype)
    x, y, low = a.view(np.uint64), b.view(np.uint64), 2**32 - 1
    first = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    second = (x & low) * (y >> 32) + (first & low)
    high = (x >> 32) * (y >> 32) + (first >> 32) + (second >> 32)
    return (high - y * (a < 0) - x * (b < 0)).view(a.dtype)


def _product(decoder: Decoder, type: str) -> tuple[Operation, str]:
    """The multiplication that the modifiers ask for, and its result's type."""
    if decoder.opcode.endswith("24"):
        shift = 16 * (decoder.need("lo", "hi") == "hi")
        return lambda a, b: ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift).astype(a.dtype), type
    half = decoder.need("lo", "hi", "wide")
    if half == "wide":
        wide = DTYPES[_doubled(type)]
        return lambda a, b: a.astype(wide) * b.astype(wide), _doubled(type)
    return (np.multiply if half == "lo" else _high_product), type


def _multiply(decoder: Decoder) -> Effect:
    type = decoder.need(*INTEGERS)
    return decoder.compute(*_product(decoder, type), type, type)


def _sum(decoder: Decoder) -> Effect:
    """add, sub and mad, which may saturate, take a carry, or give one."""
    if decoder.opcode == "add" and (pair := decoder.take(*_PAIRS)):
        return decoder.compute(on_each(np.add, pair), pair, pair, pair)
    type, subtracts = decoder.need(*INTEGERS), decoder.opcode.startswith("sub")
    product, result = _product(decoder, type) if decoder.opcode.startswith("mad") else (None, type)
    types = [type, type, result] if product else [type, type]
    takes, gives = decoder.opcode.endswith("c"), bool(decoder.take("cc"))
    combine: Operation = np.subtract if subtracts else np.add
    if takes or gives:
        return _chained(decoder, product, types, subtracts, takes, gives)
    if type == "s32" and decoder.take("sat"):
        plain, limits = combine, np.iinfo(np.int32)

        def combine(a: Array, b: Array) -> Any:
            return plain(a.astype(np.int64), b).clip(limits.min, limits.max).astype(np.int32)

    if product:
        return decoder.compute(lambda a, b, c: combine(product(a, b), c), result, *types)
    return decoder.compute(combine, result, *types)


def _chained(
    decoder: Decoder, product: Operation | None, types: list[str], subtracts: bool, takes: bool, gives: bool
) -> Effect:
    first, *others = decoder.operands(1 + len(types))
    write, bits = decoder.target(first, types[-1]), unsigned(DTYPES[types[-1]])
    readers = [decoder.source(operand, type) for operand, type in zip(others, types, strict=True)]
    decoder.reads.update([_CARRY] * takes)
    decoder.writes.update([_CARRY] * gives)

    def step(threads: Threads) -> None:
        *factors, last = (read(threads) for read in readers)
        a, b = (product(*factors) if product else factors[0]).view(bits), last.view(bits)
        carry = threads[_CARRY] if takes else False
        partial = a - b if subtracts else a + b
        total = partial - carry if subtracts else partial + carry
        write(threads, total)
        if gives:
            threads[_CARRY] = (a < b) | (total > partial) if subtracts else (partial < a) | (total < partial)

    return step


def _quotient(a: Array, b: Array) -> Any:
    """Rounds towards zero. Dividing by zero gives an unspecified value, and no fault."""
    return np.where(b == 0, ~b, (a - np.fmod(a, b)) // b)


def _remainder(a: Array, b: Array) -> Any:
    return np.where(b == 0, ~b, np.fmod(a, b))


def _same_type(operation: Operation, arity: int, types: tuple[str, ...] = INTEGERS) -> Any:
    def decode(decoder: Decoder) -> Effect:
        type = decoder.need(*types)
        return decoder.compute(operation, type, *[type] * arity)

    return decode


def _extreme(decoder: Decoder) -> Effect:
    type = decoder.need(*INTEGERS, *_PAIRS)
    pick = np.minimum if decoder.opcode == "min" else np.maximum
    if type in ("s32", "s16x2") and decoder.take("relu"):
        return decoder.compute(on_each(lambda a, b: np.maximum(pick(a, b), 0), type), type, type, type)
    return decoder.compute(on_each(pick, type), type, type, type)


def _dot(decoder: Decoder) -> Effect:
    """dp4a and dp2a: the bytes of b, times the bytes or halves of a."""
    left, right = decoder.need("u32", "s32"), decoder.need("u32", "s32")
    count = int(decoder.opcode[2])
    skipped = 2 * (count == 2 and decoder.need("lo", "hi") == "hi")

    def field(word: Array, position: int, width: int) -> Array:
        return (word << (32 - width * (position + 1)) >> (32 - width)).view(np.uint32)

    def dot(a: Array, b: Array, c: Array) -> Any:
        return sum((field(a, i, 32 // count) * field(b, i + skipped, 8) for i in range(count)), c)

    return decoder.compute(dot, "u32", left, right, "u32")


DECODERS: Decoders = {
    **dict.fromkeys(["add", "addc", "sub", "subc", "mad", "madc", "mad24"], _sum),
    **dict.fromkeys(["mul", "mul24"], _multiply),
    **dict.fromkeys(["min", "max"], _extreme),
    **dict.fromkeys(["dp4a", "dp2a"], _dot),
    "div": _same_type(_quotient, 2),
    "rem": _same_type(_remainder, 2),
    "abs": _same_type(np.abs, 1, SIGNED),
    "neg": _same_type(np.negative, 1, SIGNED),
    "sad": _same_type(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, 3),
}
