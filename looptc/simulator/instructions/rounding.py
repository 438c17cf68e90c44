"""Exactly rounded arithmetic that NumPy lacks: fused multiply-add, and the directed roundings."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from looptc.codegen.llvm import engine
from looptc.simulator.syntax import Array
from looptc.targets.cpu import host_cpu

ROUNDINGS = ("rn", "rz", "rm", "rp")

# Bit i of `varying` says whether operand i is an array, not a single value.
_FMA_LOOP = """
define void @fma_TYPE(i64 %count, i64 %varying, ptr %out, ptr %0, ptr %1, ptr %2) {
start:
  br label %loop
loop:
  %i = phi i64 [0, %start], [%next, %loop]
  OPERANDS
  %result = call TYPE @llvm.fma(TYPE %x0, TYPE %x1, TYPE %x2)
  %to = getelementptr TYPE, ptr %out, i64 %i
  store TYPE %result, ptr %to
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %end
end:
  ret void
}"""
_FMA_OPERAND = """
  %shifted{0} = lshr i64 %varying, {0}
  %step{0} = and i64 %shifted{0}, 1
  %index{0} = mul i64 %step{0}, %i
  %from{0} = getelementptr TYPE, ptr %{0}, i64 %index{0}
  %x{0} = load TYPE, ptr %from{0}"""


@cache
def _fma_loop(itemsize: int) -> Any:
    type = "float" if itemsize == 4 else "double"
    text = _FMA_LOOP.replace("OPERANDS", "".join(map(_FMA_OPERAND.format, range(3)))).replace("TYPE", type)
    library = engine.load(engine.object_code(text, host_cpu()), [f"fma_{type}"])
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)
    return signature(library.address(f"fma_{type}")), library


def fma(a: Array, b: Array, c: Array) -> Array:
    if a.itemsize == 2:
        # A float64 sum is inexact only if one term is far too small to bring the other near a tie.
        return (a.astype(np.float64) * b + c).astype(np.float16)
    arrays = [np.empty(max(a.size, b.size, c.size), a.dtype), *map(np.ascontiguousarray, (a, b, c))]
    varying = (a.size > 1) + 2 * (b.size > 1) + 4 * (c.size > 1)
    _fma_loop(a.itemsize)[0](arrays[0].size, varying, *[array.ctypes.data for array in arrays])
    return arrays[0]


def redirect(nearest: Array, excess: Array, mode: str) -> Array:
    """Rounds in another mode. `excess` has the sign of the exact value less the nearest, or is NaN."""
    up = (excess > 0) & (nearest < 0 if mode == "rz" else mode == "rp")
    down = (excess < 0) & (nearest > 0 if mode == "rz" else mode == "rm")
    towards = np.where(up, np.inf, -np.inf).astype(nearest.dtype)
    return np.where(up | down, np.nextafter(nearest, towards), nearest)


def _excess(exact: Callable[..., Fraction], nearest: Array, *operands: Array) -> Array:
    """The sign of `exact(nearest, *operands)`, by rational arithmetic on one element at a time."""

    def sign(result: float, *values: float) -> float:
        if math.isnan(result) or not all(map(math.isfinite, values)):
            return 0
        if math.isinf(result):
            return -result
        difference = exact(Fraction(result), *map(Fraction, values))
        return (difference > 0) - (difference < 0)

    return np.asarray(np.frompyfunc(sign, 1 + len(operands), 1)(nearest, *operands), np.float64)


def directed_fma(a: Array, b: Array, c: Array, mode: str) -> Array:
    # Rounding down makes an exact cancellation -0, and rounding up the negated sum does that too.
    if mode == "rm":
        return -directed_fma(-a, b, -c, "rp")
    nearest = fma(a, b, c)
    if a.itemsize == 8:
        return redirect(nearest, _excess(lambda r, x, y, z: x * y + z - r, nearest, a, b, c), mode)
    product = a.astype(np.float64) * b
    total = product + c
    part = total - product
    lost = (product - (total - part)) + (c - part)
    return redirect(nearest, (total - nearest) + lost, mode)


def directed_product(a: Array, b: Array, mode: str) -> Array:
    # This is the zero that changes no sum, not even in its sign.
    return directed_fma(a, b, np.array([0.0 if mode == "rm" else -0.0], a.dtype), mode)


def directed_quotient(a: Array, b: Array, mode: str) -> Array:
    nearest = a / b
    if a.itemsize == 8:
        return redirect(nearest, _excess(lambda r, x, y: x / y - r, nearest, a, b) * (b != 0), mode)
    return redirect(nearest, a.astype(np.float64) / b - nearest, mode)


def directed_root(a: Array, mode: str) -> Array:
    nearest = np.sqrt(a)
    if a.itemsize == 8:
        return redirect(nearest, _excess(lambda r, x: x - r * r, nearest, a), mode)
    return redirect(nearest, a - nearest.astype(np.float64) ** 2, mode)


def to_float(a: Array, dtype: np.dtype[Any], mode: str) -> Array:
    nearest = a.astype(dtype)
    if mode == "rn":
        return nearest
    if a.dtype.kind == "f" or a.itemsize < 8:
        return redirect(nearest, a.astype(np.float64) - nearest, mode)
    high = a >> 32 << 32
    return redirect(nearest, (high.astype(np.float64) - nearest) + (a - high), mode)
