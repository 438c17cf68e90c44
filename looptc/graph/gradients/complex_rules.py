"""Cotangents of complex values. The parts of each are the slopes along the value's two parts.

So that of a holomorphic function is multiplied by the conjugate of its derivative.
"""

from __future__ import annotations

from collections.abc import Sequence

from looptc.graph.gradients.formulas import Formula
from looptc.graph.nodes import Node

# Their entries in `DERIVATIVES` hold for complex numbers too.
HOLOMORPHIC = {
    *(
        "add",
        "subtract",
        "negative",
        "positive",
        "multiply",
        "divide",
        "reciprocal",
        "square",
        "sqrt",
        "power",
    ),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("cast", "compacted", "where"),
}
BY_PARTS = {"real", "imag", "complex", "conjugate", "absolute"}


def involves_complex(node: Node) -> bool:
    return any(x.dtype.kind == "c" for x in (node, *node.inputs))


def by_parts(name: str, position: int, given: Formula, result: Formula, operands: Sequence[Formula]) -> Node:
    """The cotangent of one operand of a primitive in `BY_PARTS`."""
    builder, zero = given.builder, given.filled(0)
    if name == "complex":
        return builder.parts(given.node)[position]
    if name == "conjugate":
        return given.apply("conjugate").node
    if name == "absolute":
        parts = [
            given.apply("masked_product", x.apply("masked_product", 1 / result)) for x in operands[0].parts
        ]
    else:
        parts = [given, zero] if name == "real" else [zero, given]
    return builder.from_parts(*(part.node for part in parts))
