"""Index arithmetic as LLVM instructions."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from operator import mul

from looptc.codegen.llvm.builder import Function, Value
from looptc.codegen.llvm.types import I64
from looptc.symbolic.index import Atom, Index


def emit_index(function: Function, index: Index, values: Mapping[str, Value]) -> Value:
    """The index as an int64: a vector if any variable in it is one."""
    result: Value | None = None
    for monomial, factor in index.ordered_terms():
        if monomial:
            term = reduce(mul, (_emit_atom(function, atom, values) for atom in monomial))
            term = term if factor == 1 else term * factor
        else:
            term = function.constant(I64, factor)
        result = term if result is None else result + term
    return function.constant(I64, 0) if result is None else result


def _emit_atom(function: Function, atom: Atom, values: Mapping[str, Value]) -> Value:
    if isinstance(atom, str):
        return values[atom]
    left, right = emit_index(function, atom.left, values), emit_index(function, atom.right, values)
    if atom.kind in ("min", "max"):
        return left.intrinsic(f"s{atom.kind}", right)
    if atom.kind == "broadcast":
        return left.eq(1).select(right, left)
    divisor = atom.right.constant
    if divisor is not None and divisor.bit_count() == 1:
        return left >> (divisor.bit_length() - 1) if atom.kind == "//" else left & (divisor - 1)
    if divisor is None or divisor < 1:
        # The extent of an empty array can be a divisor; the quotient is then unused, but must not trap.
        right = right.intrinsic("smax", 1)
    # For a negative x, x // d is ~(~x // d).
    sign = left >> 63
    quotient = (left ^ sign).binary("udiv", right) ^ sign
    return quotient if atom.kind == "//" else left - quotient * right
