"""Powers with a small constant exponent, as multiplies, a division or a square root."""

from __future__ import annotations

import numpy as np

from looptc.errors import explain
from looptc.frontend.context import current
from looptc.graph import nodes
from looptc.graph.nodes import Node

# x**n by squaring is off by up to n - 1 roundings, and the promise is 4 ULP.
_MAX_FLOAT_EXPONENT = 4
_MAX_INTEGER_EXPONENT = 64

# NumPy itself computes these without `pow`, so they are the same under strict_fp.
_EXACT_EXPONENTS = (-1, 0, 0.5, 1, 2)


def constant_power(base: Node, exponent: Node) -> Node | None:
    """None if the general function is needed. Both nodes have the result's type."""
    context = current()
    builder, dtype = context.builder, base.dtype
    if isinstance(exponent.operation, nodes.SizeValue) and dtype.kind == "i":
        _require_natural(context.shapes.presume(exponent.operation.value, ">=", 0))
    if not isinstance(exponent.operation, nodes.Literal):
        return None
    power = np.frombuffer(exponent.operation.data, dtype)[0].item()
    one = builder.full(base.shape, dtype.type(1))
    if dtype.kind != "f":
        _require_natural(power >= 0)
        return _by_squaring(base, power, one) if power <= _MAX_INTEGER_EXPONENT else None
    if context.strict_fp and power not in _EXACT_EXPONENTS:
        return None
    if power == 0.5 and base.shape:
        return builder.elementwise("sqrt", [base], dtype)
    if power in (-1, -2):
        # Dividing first keeps a result that is subnormal, where x * x would overflow.
        return _by_squaring(builder.elementwise("divide", [one, base], dtype), int(-power), one)
    return _by_squaring(base, int(power), one) if power in range(_MAX_FLOAT_EXPONENT + 1) else None


def _require_natural(holds: bool) -> None:
    if not holds:
        cause = "Integers to negative integer powers are not allowed."
        raise ValueError(explain(cause, "Convert the base with `.astype(np.float64)`."))


def _by_squaring(base: Node, power: int, one: Node) -> Node:
    if power == 0:
        return one
    builder, result = current().builder, base
    for bit in f"{power:b}"[1:]:
        result = builder.elementwise("multiply", [result, result], base.dtype)
        if bit == "1":
            result = builder.elementwise("multiply", [result, base], base.dtype)
    return result
