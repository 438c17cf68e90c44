"""Floating-point arithmetic. An .approx instruction gives the nearest value, which is within its bounds."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from looptc.simulator.instructions import rounding
from looptc.simulator.instructions.decoder import FLOATS, Decoder, Decoders, Operation
from looptc.simulator.instructions.pairs import on_each
from looptc.simulator.state import Effect
from looptc.simulator.syntax import Array, unsigned

# Each operation's arity, its function when rounding to nearest, and its function of any other `mode`.
_ROUNDED: dict[str, tuple[int, Operation, Operation]] = {
    "add": (2, np.add, lambda a, b, mode: rounding.directed_fma(a, np.ones(1, a.dtype), b, mode)),
    "sub": (2, np.subtract, lambda a, b, mode: rounding.directed_fma(b, -np.ones(1, a.dtype), a, mode)),
    "mul": (2, np.multiply, rounding.directed_product),
    "fma": (3, rounding.fma, rounding.directed_fma),
    "mad": (3, rounding.fma, rounding.directed_fma),
    "div": (2, np.divide, rounding.directed_quotient),
    "rcp": (1, np.reciprocal, lambda a, mode: rounding.directed_quotient(np.ones(1, a.dtype), a, mode)),
    "sqrt": (1, np.sqrt, rounding.directed_root),
}
_APPROXIMATE: dict[str, tuple[Operation, tuple[str, ...]]] = {
    "rcp": (np.reciprocal, ("f32", "f64")),
    "rsqrt": (lambda a: 1 / np.sqrt(a), ("f32", "f64")),
    "sqrt": (np.sqrt, ("f32",)),
    "sin": (np.sin, ("f32",)),
    "cos": (np.cos, ("f32",)),
    "lg2": (np.log2, ("f32",)),
    "ex2": (np.exp2, ("f16", "f16x2", "f32")),
    "tanh": (np.tanh, ("f16", "f16x2", "f32")),
}


def flush(a: Array) -> Array:
    """Subnormal numbers become zeros of the same sign."""
    return np.where(np.abs(a) < np.finfo(a.dtype).tiny, a * 0, a)


def canonical(a: Array) -> Array:
    """A card has one NaN of float32 and one of float16, in which every bit but the sign is set."""
    if a.dtype == np.float64 or not (is_nan := np.isnan(a)).any():
        return a
    bits = unsigned(a.dtype)
    return np.where(is_nan, np.iinfo(bits).max >> 1, a.view(bits)).view(a.dtype)


def saturate(a: Array) -> Array:
    return np.where(a > 0, np.minimum(a, 1), 0)


def rectify(a: Array) -> Array:
    return np.where(a <= 0, 0, a)


def then(first: Operation, second: Operation) -> Operation:
    return lambda *operands: second(first(*operands))


def flushing(operation: Operation) -> Operation:
    return lambda *operands: flush(operation(*map(flush, operands)))


def _finish(decoder: Decoder, operation: Operation, type: str, arity: int) -> Effect:
    if type != "f64" and decoder.take("ftz"):
        operation = flushing(operation)
    return decoder.compute(on_each(then(operation, canonical), type), type, *[type] * arity)


def _rounded(decoder: Decoder) -> Effect:
    opcode = decoder.opcode
    if "approx" in decoder.modifiers and opcode in _APPROXIMATE:
        return _approximate(decoder)
    divides = opcode in ("div", "rcp", "sqrt")
    types = ["f32", "f64"] if divides else [*FLOATS, *["f32x2"] * (opcode != "mad")]
    type = decoder.need(*types)
    arity, operation, directed = _ROUNDED[opcode]
    modes = ["rn"] if type.startswith("f16") else [*rounding.ROUNDINGS]
    modes += ["approx", "full"] * ((opcode, type) == ("div", "f32"))
    mode = decoder.need(*modes) if divides or arity == 3 else decoder.take(*modes)
    if mode in ("rz", "rm", "rp"):
        operation = partial(directed, mode=mode)
    elif mode == "approx":
        operation = _quick_quotient
    if type not in ("f64", "f32x2") and not divides and decoder.take("sat"):
        operation = then(operation, saturate)
    if opcode == "fma" and type.startswith("f16") and decoder.take("relu"):
        operation = then(operation, rectify)
    if type == "f32" and opcode in ("add", "sub", "fma") and (narrow := decoder.take("f16", "bf16")):
        return _mixed_precision(decoder, operation, narrow, arity)
    return _finish(decoder, operation, type, arity)


def _mixed_precision(decoder: Decoder, operation: Operation, narrow: str, arity: int) -> Effect:
    """All operands but the last have 16 bits, and become float32s exactly. There is no .ftz."""

    def widen(bits: Array) -> Any:
        if narrow == "bf16":
            return (bits.astype(np.uint32) << 16).view(np.float32)
        return bits.view(np.float16).astype(np.float32)

    def mixed(*operands: Array) -> Array:
        return canonical(operation(*map(widen, operands[:-1]), operands[-1]))

    return decoder.compute(mixed, "f32", *["b16"] * (arity - 1), "f32")


def _quick_quotient(a: Array, b: Array) -> Array:
    """div.approx multiplies by a reciprocal, which is zero for the largest divisors."""
    return np.where(np.abs(b) > 2.0**126, a * np.copysign(0, b), a / b)


def _upper_word(a: Array) -> Any:
    return np.where(np.isnan(a), a, (a.view(np.uint64) >> 32 << 32).view(np.float64))


def _approximate(decoder: Decoder) -> Effect:
    decoder.need("approx")
    function, types = _APPROXIMATE[decoder.opcode]
    type = decoder.need(*types)
    if type == "f64" and decoder.take("ftz"):
        return decoder.compute(flushing(lambda a: _upper_word(function(_upper_word(a)))), type, type)
    return _finish(decoder, lambda a: function(a.astype(np.float64)).astype(a.dtype), type, 1)


def _extreme(decoder: Decoder) -> Effect:
    """A NaN loses unless .NaN is given, and -0 is less than +0."""
    type, least = decoder.need(*FLOATS), decoder.opcode == "min"
    keeps_nan = type != "f64" and decoder.take("NaN")

    def pick(a: Array, b: Array) -> Array:
        first = (a < b if least else a > b) | (a != a if keeps_nan else b != b)
        return np.where(first | (a == b) & (np.signbit(a) == least), a, b)

    if type == "f32" and len(decoder.instruction.operands) == 4:
        measure: Operation = np.abs if decoder.take("abs") else np.asarray
        return _finish(decoder, lambda *operands: reduce(pick, map(measure, operands)), type, 3)
    return _finish(decoder, pick, type, 2)


def _sign(decoder: Decoder) -> Effect:
    return _finish(decoder, np.abs if decoder.opcode == "abs" else np.negative, decoder.need(*FLOATS), 1)


def _copy_sign(decoder: Decoder) -> Effect:
    type = decoder.need("f32", "f64")
    return decoder.compute(lambda sign, size: np.copysign(size, sign), type, type, type)


def _is_subnormal(a: Array) -> Any:
    return flush(a).view(unsigned(a.dtype)) != a.view(unsigned(a.dtype))


def _test(decoder: Decoder) -> Effect:
    tests: dict[str, Operation] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda a: a == a,
        "notanumber": np.isnan,
        # PTX counts zeros as normal.
        "normal": lambda a: np.isfinite(a) & ~_is_subnormal(a),
        "subnormal": _is_subnormal,
    }
    return decoder.compute(tests[decoder.need(*tests)], "pred", decoder.need("f32", "f64"))


DECODERS: Decoders = {
    **dict.fromkeys(_APPROXIMATE, _approximate),
    **dict.fromkeys(_ROUNDED, _rounded),
    **dict.fromkeys(["min", "max"], _extreme),
    **dict.fromkeys(["abs", "neg"], _sign),
    "copysign": _copy_sign,
    "testp": _test,
}
