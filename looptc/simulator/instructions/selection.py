"""Moves, comparisons and selections."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.simulator.instructions.bits import LOGIC
from looptc.simulator.instructions.decoder import (
    BITS,
    FLOATS,
    INTEGERS,
    Decoder,
    Decoders,
    Operation,
    assign,
    pair,
)
from looptc.simulator.instructions.floats import flush
from looptc.simulator.instructions.pairs import halves, packed
from looptc.simulator.state import Effect, Threads
from looptc.simulator.syntax import DTYPES, Array, InvalidPtx, OperandGroup

_VALUES = (*BITS, *INTEGERS, "f32", "f64")
_EQUALITY: dict[str, Operation] = {"eq": np.equal, "ne": np.not_equal}
_ORDER = _EQUALITY | {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
# By the first letter of the type.
_COMPARISONS: dict[str, dict[str, Operation]] = {
    "b": _EQUALITY,
    "s": _ORDER,
    "u": _ORDER | {"lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal},
    "f": _ORDER
    | {
        "ne": lambda a, b: (a < b) | (a > b),
        "equ": lambda a, b: ~((a < b) | (a > b)),
        "neu": np.not_equal,
        "ltu": lambda a, b: ~(a >= b),
        "leu": lambda a, b: ~(a > b),
        "gtu": lambda a, b: ~(a <= b),
        "geu": lambda a, b: ~(a < b),
        "num": lambda a, b: (a == a) & (b == b),
        "nan": lambda a, b: (a != a) | (b != b),
    },
}


def _move(decoder: Decoder) -> Effect:
    type, (target, source) = decoder.need("pred", *_VALUES), decoder.operands(2)
    vector = target if isinstance(target, OperandGroup) else source
    if not isinstance(vector, OperandGroup):
        return decoder.compute(np.asarray, type, type)
    width = 8 * DTYPES[type].itemsize // max(len(vector.items), 1)
    part = f"b{width}"
    if type not in BITS or len(vector.items) not in (2, 4) or part not in DTYPES:
        raise InvalidPtx(f"a .{type} cannot be made of {len(vector.items)} parts")
    shifts = range(0, width * len(vector.items), width)
    if vector is target:
        read, writers = decoder.source(source, type), [decoder.target(item, part) for item in vector.items]
        return lambda threads: assign(
            threads, writers, [(read(threads) >> n).astype(DTYPES[part]) for n in shifts]
        )
    write, readers = decoder.target(target, type), [decoder.source(item, part) for item in vector.items]

    def pack(threads: Threads) -> None:
        parts = [read(threads).astype(DTYPES[type]) << n for read, n in zip(readers, shifts, strict=True)]
        write(threads, sum(parts[1:], parts[0]))

    return pack


def _comparison(decoder: Decoder, type: str) -> tuple[Operation, list[str]]:
    """The function that gives the two predicates of setp, and its operands' types."""
    table = _COMPARISONS[type[0]]
    compare, logic = table[decoder.need(*table)], decoder.take(*LOGIC)
    flushes = type in ("f16", "f16x2", "f32") and decoder.take("ftz")

    def test(a: Array, b: Array) -> Any:
        return compare(flush(a), flush(b)) if flushes else compare(a, b)

    def both(a: Array, b: Array, *other: Array) -> list[Array]:
        if type == "f16x2":
            results = [*map(test, halves(a, type), halves(b, type))]
        else:
            results = [holds := test(a, b), ~holds]
        return [LOGIC[logic](result, *other) for result in results] if logic else results

    return both, [type, type, "pred"] if logic else [type, type]


def _set_predicate(decoder: Decoder) -> Effect:
    type = decoder.need(*_VALUES, *FLOATS)
    table, paired = (
        _COMPARISONS[type[0]],
        any(isinstance(o, OperandGroup) for o in decoder.instruction.operands),
    )
    if len(decoder.modifiers) == 1 and not paired and type != "f16x2":
        return decoder.compute(table[decoder.need(*table)], "pred", type, type)
    both, types = _comparison(decoder, type)
    first, *others = decoder.operands(1 + len(types))
    writers = [decoder.target(operand, "pred") for operand in pair(first)]
    readers = [decoder.source(operand, type) for operand, type in zip(others, types, strict=True)]
    return lambda threads: assign(threads, writers, both(*[read(threads) for read in readers]))


def _set(decoder: Decoder) -> Effect:
    result, type = (
        decoder.need("u16", "s16", "u32", "s32", "f16", "f16x2", "f32"),
        decoder.need(*_VALUES, *FLOATS),
    )
    both, types = _comparison(decoder, type)
    dtype = DTYPES[f"{result[0]}16" if type == "f16x2" else result]

    def value(*operands: Array) -> Any:
        low, high = (
            holds.astype(dtype) if dtype.kind == "f" else -holds.astype(dtype) for holds in both(*operands)
        )
        return packed(low, high) if type == "f16x2" else low

    return decoder.compute(value, result, *types)


def _select(decoder: Decoder) -> Effect:
    type = decoder.need(*_VALUES)
    return decoder.compute(lambda a, b, holds: np.where(holds, a, b), type, type, type, "pred")


def _select_by_sign(decoder: Decoder) -> Effect:
    type, sign = decoder.need(*_VALUES), decoder.need("s32", "f32")
    prepare: Operation = flush if sign == "f32" and decoder.take("ftz") else np.asarray
    return decoder.compute(lambda a, b, c: np.where(prepare(c) >= 0, a, b), type, type, type, sign)


DECODERS: Decoders = {
    "mov": _move,
    "setp": _set_predicate,
    "set": _set,
    "selp": _select,
    "slct": _select_by_sign,
}
