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
from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I64, POINTER, VOID, Type
from looptc.simulator.syntax import Array
from looptc.targets.cpu import host_cpu

ROUNDINGS = ("rn", "rz", "rm", "rp")


@cache
def _fma_loop(itemsize: int) -> Any:
    """Bit k of `varying` says whether operand k is an array, not a single value."""
    module, kind = Module(), Type("float", 8 * itemsize)
    function = module.function("fma_loop", VOID, [I64, I64, *[POINTER] * 4], exported=True)
    count, varying, out, *operands = function.parameters
    with function.for_(0, count * itemsize, itemsize) as offset:
        a, b, c = (x.at(offset * (varying >> k & 1)).load(kind) for k, x in enumerate(operands))
        out.at(offset).store(a.intrinsic("fma", b, c))
    library = engine.load(engine.object_code(str(module), host_cpu()), [function.name])
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)
    return signature(library.address(function.name)), library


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
