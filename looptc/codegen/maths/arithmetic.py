"""Casts, comparisons and integer arithmetic, with NumPy's results at the edges.

Every function is total: it neither traps nor yields poison for any operands, because idle vector
lanes and unselected branches compute on arbitrary values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I32, Type, register_type
from looptc.codegen.maths import half
from looptc.codegen.maths.floats import INF, is_finite, magnitude
from looptc.graph.dtypes import BFLOAT16


@dataclass(frozen=True)
class Types:
    """The NumPy types of an operation's first operand and of its result. LLVM's types have no sign."""

    operand: np.dtype[Any]
    result: np.dtype[Any]

    @property
    def signed(self) -> bool:
        return self.operand.kind == "i"


def cast(types: Types, x: Value) -> Value:
    to, single = register_type(types.result), np.dtype(np.float32)
    if types.operand == np.float16:
        return cast(Types(single, types.result), half.widen(x))
    if types.operand == BFLOAT16:
        return cast(Types(single, types.result), half.widen_bfloat(x))
    if types.result == BFLOAT16:
        return half.narrow_to_bfloat(x if x.type.is_float else cast(Types(types.operand, single), x))
    if types.result == np.float16:
        # An integer that float32 would round is an infinity in float16 either way.
        return half.narrow(x if x.type.is_float else cast(Types(types.operand, single), x))
    if types.result.kind == "b":
        return x.ne(0)
    if x.type.is_float and to.is_float:
        return x.convert("fpext" if to.bits > x.type.bits else "fptrunc", to)
    if to.is_float:
        return x.convert("sitofp" if types.signed else "uitofp", to)
    if x.type.is_float:
        return _float_to_integer(x, to, signed=types.result.kind == "i")
    return x.convert("trunc" if to.bits < x.type.bits else "sext" if types.signed else "zext", to)


def bit_cast(types: Types, x: Value) -> Value:
    return x.ne(0) if types.result.kind == "b" else x.bitcast(register_type(types.result, x.type.lanes))


def _float_to_integer(x: Value, to: Type, *, signed: bool) -> Value:
    """C leaves NaN and values out of range undefined. As in NumPy, they get ARM's results, or else x86's."""
    if x.function.module.architecture == "aarch64":
        # NumPy's vector loops saturate at the float's own width, and then narrow.
        wide = Type("int", max(to.bits, x.type.bits)).with_lanes(x.type.lanes)
        name = f"llvm.fpto{'s' if signed or to.bits < wide.bits else 'u'}i.sat.{wide.suffix}.{x.type.suffix}"
        return x.function.call(name, wide, x, pure=True).convert("trunc", to)
    if to.bits < 32:
        return _float_to_integer(x, I32, signed=True).convert("trunc", to)
    top = 1 << (to.bits - 1)
    if signed:
        return (magnitude(x) < top).select(x.convert("fptosi", to), -top)
    upper = x >= top
    whole = _float_to_integer(upper.select(x - top, x), to, signed=True)
    return upper.select(whole ^ top, whole)


def add(types: Types, x: Value, y: Value) -> Value:
    return x | y if types.operand.kind == "b" else x + y


def ordering(predicate: str) -> Callable[[Types, Value, Value], Value]:
    def compare(types: Types, x: Value, y: Value) -> Value:
        return x.compare(("o" if x.type.is_float else "s" if types.signed else "u") + predicate, y)

    return compare


def maximum(types: Types, x: Value, y: Value) -> Value:
    if x.type.is_float:
        return y.is_nan().select(y, (y > x).select(y, x))
    return x.intrinsic("smax" if types.signed else "umax", y)


def minimum(types: Types, x: Value, y: Value) -> Value:
    if x.type.is_float:
        return y.is_nan().select(y, (y < x).select(y, x))
    return x.intrinsic("smin" if types.signed else "umin", y)


def fmax(types: Types, x: Value, y: Value) -> Value:
    return x.is_nan().select(y, (y > x).select(y, x)) if x.type.is_float else maximum(types, x, y)


def fmin(types: Types, x: Value, y: Value) -> Value:
    return x.is_nan().select(y, (y < x).select(y, x)) if x.type.is_float else minimum(types, x, y)


def absolute(types: Types, x: Value) -> Value:
    if x.type.is_float:
        return magnitude(x)
    return (x < 0).select(-x, x) if types.signed else x


def sign(types: Types, x: Value) -> Value:
    if x.type.is_float:
        return (x > 0).select(1, (x < 0).select(-1, magnitude(x)))
    return x.intrinsic("smin", 1).intrinsic("smax", -1) if types.signed else x.intrinsic("umin", 1)


def reciprocal(types: Types, x: Value) -> Value:
    if x.type.is_float:
        return 1 / x
    # NumPy casts the float quotient, which for 0 is an infinity.
    of_zero = -(1 << (x.type.bits - 1)) if types.signed and x.type.bits >= 32 else 0
    return absolute(types, x).eq(1).select(x, x.eq(0).select(of_zero, x.like(0)))


def rounding(intrinsic: str) -> Callable[[Types, Value], Value]:
    return lambda types, x: x.intrinsic(intrinsic) if x.type.is_float else x


def _constant_truth(x: Value, truth: bool) -> Value:
    return x.function.constant(x.type.as_int(1), truth)


def isnan(types: Types, x: Value) -> Value:
    return x.is_nan() if x.type.is_float else _constant_truth(x, False)


def isinf(types: Types, x: Value) -> Value:
    return magnitude(x).eq(INF) if x.type.is_float else _constant_truth(x, False)


def isfinite(types: Types, x: Value) -> Value:
    return is_finite(x) if x.type.is_float else _constant_truth(x, True)


def logical(opcode: str) -> Callable[[Types, Value, Value], Value]:
    return lambda types, x, y: x.ne(0).binary(opcode, y.ne(0))


def _shift_out(opcode: str, x: Value, count: Value) -> Value:
    """A negative count is a wide one, as in NumPy."""
    if x.type.bits < 64:
        return count.compare("ult", x.type.bits).select(x.binary(opcode, count), 0)
    # LLVM would leave that test to PTX's own shift, which sees only 32 bits of the count.
    # Two shifts by half of it need no test.
    count = count.intrinsic("umin", 64)
    half = count >> 1
    return x.binary(opcode, half).binary(opcode, count - half)


def left_shift(types: Types, x: Value, count: Value) -> Value:
    return _shift_out("shl", x, count)


def right_shift(types: Types, x: Value, count: Value) -> Value:
    if types.signed:
        return x >> count.intrinsic("umin", x.type.bits - 1)
    return _shift_out("lshr", x, count)


def heaviside(types: Types, x: Value, at_zero: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(0, x.eq(0).select(at_zero, x)))


def radians(types: Types, x: Value) -> Value:
    return x * float(types.operand.type(np.pi) / 180)


def degrees(types: Types, x: Value) -> Value:
    return x * float(180 / types.operand.type(np.pi))
