"""Calls of a routine that has the form of a ufunc's strided loop."""

from __future__ import annotations

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I32, POINTER


def call_loop(addresses: Value, data: Value, dims: Value, steps: Value) -> Value:
    """`addresses` points at those of the loop, its context and its auxiliary data."""
    loop, context, auxiliary = (addresses.at(8 * slot).load(POINTER) for slot in range(3))
    return addresses.function.call(loop, I32, context, data, dims, steps, auxiliary)
