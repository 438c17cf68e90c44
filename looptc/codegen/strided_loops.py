"""Calls of a routine that has the form of a ufunc's strided loop."""

from __future__ import annotations

from collections.abc import Sequence

from looptc.codegen.llvm.builder import Function, Value
from looptc.codegen.llvm.types import I32, POINTER


def words(function: Function, values: Sequence[Value]) -> Value:
    """An array of int64s or pointers, on the stack."""
    memory = function.stack(8 * len(values))
    for slot, value in enumerate(values):
        memory.at(8 * slot).store(value)
    return memory


def call_loop(addresses: Value, data: Value, dims: Value, steps: Value) -> Value:
    """`addresses` points at those of the loop, its context and its auxiliary data."""
    loop, context, auxiliary = (addresses.at(8 * slot).load(POINTER) for slot in range(3))
    return addresses.function.call(loop, I32, context, data, dims, steps, auxiliary)
