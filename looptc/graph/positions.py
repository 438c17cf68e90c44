"""Recognises an array of subscripts that is plain arithmetic on its own positions.

np.arange(n)[:, None] // 8   ->   i // 8, at the point (i, j)
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from looptc.graph import nodes
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import Node
from looptc.symbolic.index import ZERO, Index

# With larger factors int64 could wrap, as exact arithmetic does not.
_LARGEST_FACTOR = 1 << 20
_DEEPEST = 12
_ARITHMETIC = {"add": operator.add, "subtract": operator.sub}
_BY_A_NUMBER = {"multiply": operator.mul, "floor_divide": operator.floordiv, "remainder": operator.mod}


def element_as_index(node: Node, point: Sequence[Index], depth: int = 0) -> Index | None:
    def of(source: Node, at: Sequence[Index]) -> Index | None:
        return element_as_index(source, at, depth + 1)

    if node.dtype != INT64 or depth > _DEEPEST:
        return None
    found = None
    match node.operation:
        case nodes.Iota():
            found = point[0]
        case nodes.Literal(data, False):
            found = Index.of(int(np.frombuffer(data, INT64)[0]))
        case nodes.Broadcast(axes):
            found = of(node.inputs[0], [point[axis] for axis in axes])
        case nodes.ReshapeView() if _long_axes(node) == _long_axes(node.inputs[0]):
            moving = (at for at, dim in zip(point, node.shape, strict=True) if dim != 1)
            found = of(node.inputs[0], [ZERO if dim == 1 else next(moving) for dim in node.inputs[0].shape])
        case nodes.Elementwise(name) if name in _ARITHMETIC | _BY_A_NUMBER:
            left, right = (of(source, point) for source in node.inputs)
            if left is not None and right is not None and (name in _ARITHMETIC or (right.constant or 0) > 0):
                found = (_ARITHMETIC | _BY_A_NUMBER)[name](left, right)
    is_small = found is not None and all(abs(factor) < _LARGEST_FACTOR for factor in found.terms.values())
    return found if is_small else None


def _long_axes(node: Node) -> list[object]:
    return [dim for dim in node.shape if dim != 1]
