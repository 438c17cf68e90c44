"""Exponents: small constant ones become multiplies, a division or a square root; negative integers raise."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.tracer.array import new_array
from looptc.frontend.tracer.broadcasting import elementwise_operands
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import as_array
from looptc.graph import nodes
from looptc.graph.dtypes import BOOL, FLOAT32, FLOAT64, SHORT_FLOATS
from looptc.graph.nodes import Node

# x**n by squaring is off by up to n - 1 roundings, and the promise is 4 ULP.
_MAX_FLOAT_EXPONENT = 4
_MAX_INTEGER_EXPONENT = 64
# Up to this, squaring in twice the precision is still faster than a logarithm and an exponential.
_MAX_LONG_EXPONENT = 16

# NumPy itself computes these without `pow`, so they are the same under strict_fp.
_EXACT_EXPONENTS = (-1, 0, 0.5, 1, 2)


def power_of(base: Node, exponent: Node, may_be_root: bool) -> Node:
    """Both nodes have the result's type. If `may_be_root`, one exponent for all is as in NumPy's loops.

    Those for float32 and float64 take a square root for 0.5, which differs from C at -0 and minus infinity.
    """
    is_one = not exponent.shape or (set(exponent.shape) == {1} and base.shape not in ((), exponent.shape))
    may_be_root = may_be_root and is_one and base.dtype in (FLOAT32, FLOAT64)
    if constant := _constant_power(base, exponent, may_be_root):
        return constant
    apply = current().builder.apply
    if not may_be_root:
        return apply("power", *elementwise_operands([base, exponent]))
    base, exponent, is_root = elementwise_operands([base, exponent, apply("equal", exponent, 0.5)])
    differs = apply("bitwise_and", is_root, apply("signbit", base))
    factor = apply("where", apply("equal", base, 0), current().builder.filled(base, -1), np.nan)
    return apply("multiply", apply("power", base, exponent), apply("where", differs, factor, 1))


def _constant_power(base: Node, exponent: Node, may_be_root: bool = False) -> Node | None:
    """None if the general function is needed."""
    context = current()
    builder, dtype = context.builder, base.dtype
    if not isinstance(exponent.operation, nodes.Literal) or dtype.kind == "c":
        return None
    power = np.frombuffer(exponent.operation.data, dtype)[0].item()
    if dtype in SHORT_FLOATS:
        result = _constant_power(builder.cast(base, FLOAT32), builder.literal(np.float32(power)))
        return result and builder.cast(result, dtype)
    one = builder.full(base.shape, dtype.type(1))
    if dtype.kind != "f":
        return _by_squaring(base, power, one) if 0 <= power <= _MAX_INTEGER_EXPONENT else None
    if context.strict_fp and power not in _EXACT_EXPONENTS:
        return None
    if power == 0.5 and may_be_root:
        return builder.apply("sqrt", base)
    if power in (0.5, 1.5, 2.5, -0.5, -1.5):
        return _with_root(base, power)
    if power in (-1, -2):
        # Dividing first keeps a result that is subnormal, where x * x would overflow.
        return _by_squaring(builder.apply("divide", one, base), int(-power), one)
    if power in range(_MAX_FLOAT_EXPONENT + 1):
        return _by_squaring(base, int(power), one)
    return _in_twice_the_precision(base, int(power)) if abs(power) in range(_MAX_LONG_EXPONENT + 1) else None


def _with_root(base: Node, power: float) -> Node:
    """As in C, -0 and minus infinity count as positive."""
    x = operand(new_array(base))
    size = xp.where(x == -np.inf, np.inf, x + 0)
    root = xp.sqrt(size)
    if power < 0:
        return as_array(1 / root if power == -0.5 else 1 / size / root).node
    return as_array(root if power == 0.5 else size * root if power == 1.5 else size * (size * root)).node


def _in_twice_the_precision(base: Node, power: int) -> Node:
    """Each float64 has the error of its rounding beside it. That is left out once it is not finite."""
    builder, x = current().builder, operand(new_array(base))
    if base.dtype == FLOAT32:
        wide = as_array(x.astype(np.float64) if power > 0 else 1 / x.astype(np.float64)).node
        return builder.cast(_by_squaring(wide, abs(power), wide), FLOAT32)

    def error(left: Any, right: Any) -> Any:
        return new_array(builder.apply("product_error", left.node, right.node))

    first = x if power > 0 else 1 / x
    start = result = first, None if power > 0 else first * (1 - first * x - error(first, x))
    for bit in f"{abs(power):b}"[1:]:
        for high, low in (result, start)[: 1 + int(bit)]:
            terms = [a * b for a, b in ((result[0], low), (high, result[1])) if b is not None]
            result = result[0] * high, sum(terms, error(result[0], high))
    high, low = result
    return as_array(xp.where(xp.isfinite(low) & (high != 0), high + low, high)).node


def refuse_negative_exponents(base: Node, exponent: Node, mask: Node | None) -> None:
    """Raises NumPy's error: now if the signed exponent is known, and otherwise from the call."""
    context = current()
    builder = context.builder
    cause = "Integers to negative integer powers are not allowed."
    message = explain(cause, "Convert the base with `.astype(np.float64)`.")
    if _is_natural(exponent):
        return
    zero = builder.literal(exponent.dtype.type(0))
    is_negative = builder.elementwise("less", elementwise_operands([exponent, zero]), BOOL)
    is_negative = elementwise_operands([is_negative, base])[0]
    if mask is not None:
        is_negative = builder.elementwise("bitwise_and", elementwise_operands([is_negative, mask]), BOOL)
    elif not exponent.shape and all(type(n) is int and n for n in base.shape) and _is_known(exponent):
        raise ValueError(message)
    builder.fail_if(builder.reduce("max", is_negative, range(len(is_negative.shape))), ValueError, message)


def _is_known(scalar: Node) -> bool:
    is_plain = isinstance(scalar.operation, nodes.Literal | nodes.SizeValue)
    return is_plain and Provenance.DATA not in current().evaluator.origin(scalar)


def _is_natural(node: Node) -> bool:
    """Whether the integers are sure to be at least 0, so that the call need not look."""
    context = current()
    while isinstance(node.operation, nodes.View) or (
        node.operation == nodes.Elementwise("cast") and np.can_cast(node.inputs[0].dtype, node.dtype)
    ):
        node = node.inputs[0]
    if node.dtype.kind in "ub" or isinstance(node.operation, nodes.Iota):
        return True
    if isinstance(node.operation, nodes.SizeValue):
        value, shapes = node.operation.value, context.shapes
        return shapes.proves(value) if shapes.is_scoped(value) else shapes.presume(value, ">=", 0)
    is_constant = context.evaluator.origin(node) in (Provenance.INDEX, Provenance.CAPTURED)
    return is_constant and bool((context.evaluator.value(node) >= 0).all())


def _by_squaring(base: Node, power: int, one: Node) -> Node:
    if power == 0:
        return one
    builder, result = current().builder, base
    for bit in f"{power:b}"[1:]:
        result = builder.apply("multiply", result, result)
        if bit == "1":
            result = builder.apply("multiply", result, base)
    return result
