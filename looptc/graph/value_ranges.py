"""Interval analysis of integer values, which shows that a subscript from data needs no check.

np.clip(level, 0, 10) * 2 + 1   ->   1 to 21
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache

import numpy as np

from looptc.graph import nodes
from looptc.graph.nodes import Node

_DEEPEST = 12
# These take their extreme values at their operands' extremes.
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
}


def value_range(root: Node) -> tuple[int, int]:
    """Bounds on every element of an array of integers or bools."""

    @cache
    def of(node: Node, depth: int) -> tuple[int, int]:
        whole = (0, 1) if node.dtype.kind == "b" else (np.iinfo(node.dtype).min, np.iinfo(node.dtype).max)
        ends = _ends(node, lambda source: of(source, depth + 1)) if depth < _DEEPEST else []
        # A value that may wrap may be anything.
        return (min(ends), max(ends)) if ends and whole[0] <= min(ends) and max(ends) <= whole[1] else whole

    return of(root, 0)


def without_offset(node: Node) -> tuple[Node, int]:
    """A simpler array of integers, and the number that added to it gives this one's values, with no wrap."""
    match node.operation, node.inputs:
        case nodes.Elementwise("cast"), [source] if source.dtype.kind in "iu" and value_range(
            source
        ) == value_range(node):
            return without_offset(source)
        case nodes.Elementwise("add"), [left, right]:
            (low, high), (least, most) = value_range(left), value_range(right)
            if least == most and value_range(node) == (low + least, high + most):
                base, offset = without_offset(left)
                return base, offset + least
    return node, 0


def _ends(node: Node, of: Callable[[Node], tuple[int, int]]) -> list[int]:
    """Some numbers between which the values lie, or none."""
    match node.operation:
        case nodes.Literal(data, False):
            return [int(np.frombuffer(data, node.dtype)[0])]
        case nodes.SizeValue(int(value)):
            return [value]
        case nodes.Iota() if isinstance(extent := node.shape[0], int):
            return [0, max(extent - 1, 0)]
        case nodes.View() | nodes.Named():
            return [*of(node.inputs[0])]
        case nodes.Elementwise(name) if node.dtype.kind != "b":
            operands = node.inputs[1:] if name == "where" else node.inputs
            if all(operand.dtype.kind in "biu" for operand in operands):
                return _of_operation(name, [*map(of, operands)])
    return []


def _of_operation(name: str, ranges: list[tuple[int, int]]) -> list[int]:
    match name, ranges:
        case "cast" | "where", _:
            return [end for ends in ranges for end in ends]
        case _, [left, right] if name in _MONOTONIC:
            return [_MONOTONIC[name](a, b) for a in left for b in right]
        case "floor_divide", [left, right] if right[0] > 0:
            return [a // b for a in left for b in right]
        case "remainder", [_, right] if right[0] > 0:
            return [0, right[1] - 1]
        case "bitwise_and", _ if masks := [high for low, high in ranges if low >= 0]:
            return [0, min(masks)]
    return []
