"""Casts, comparisons and integer arithmetic, with NumPy's results at the edges.

Every function is total: it neither traps nor yields poison for any operands, because idle vector
lanes and unselected branches compute on arbitrary values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.codegen.llvm.types import register_type
from looptc.codegen.llvm.values import Value


@dataclass(frozen=True)
class Types:
    """The NumPy types of an operation's first operand and of its result. LLVM's types have no sign."""

    operand: np.dtype[Any]
    result: np.dtype[Any]

    @property
    def signed(self) -> bool:
        return self.operand.kind == "i"


def cast(types: Types, x: Value) -> Value:
    to = register_type(types.result)
    if types.result.kind == "b":
        return x.ne(0)
    if x.type.is_float and to.is_float:
        return x.convert("fpext" if to.bits > x.type.bits else "fptrunc", to)
    if to.is_float:
        return x.convert("sitofp" if types.signed else "uitofp", to)
    if x.type.is_float:
        whole = x.convert("fptosi" if types.result.kind == "i" else "fptoui", to)
        return x.function.pure(whole.type, f"freeze {whole}")
    return x.convert("trunc" if to.bits < x.type.bits else "sext" if types.signed else "zext", to)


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
