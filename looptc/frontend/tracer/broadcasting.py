"""NumPy's broadcasting, over extents that may be symbolic."""

from __future__ import annotations

from collections.abc import Sequence

from looptc.errors import ShapeError, explain
from looptc.frontend.tracer.context import current
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Dim, Shape

_RULE = "Counting from the last axis, extents must be equal or 1. Add an axis with `x[:, None]`."


def _is_one(shapes: Shapes, dim: Dim) -> bool:
    return shapes.example(dim) == 1 and shapes.require(dim, "==", 1)


def _is_open(shapes: Shapes, left: Dim, right: Dim) -> bool:
    """Whether no example says which of the two is stretched, so that each call must decide."""
    both = left, right
    return None in map(shapes.example, both) and not any(map(shapes.is_scoped, both))


def _common_extent(shapes: Shapes, left: Dim, right: Dim) -> Dim | None:
    left, right = shapes.simplify(left), shapes.simplify(right)
    if left == right or right == 1:
        return left
    if left == 1:
        return right
    if _is_open(shapes, left, right):
        return shapes.common_extent(left, right)
    if shapes.require(left, "==", right):
        return right if isinstance(right, int) else left
    return right if _is_one(shapes, left) else left if _is_one(shapes, right) else None


def broadcast_shape(*operands: Shape) -> Shape:
    shapes = current().shapes
    result: list[Dim] = [1] * max(map(len, operands), default=0)
    for shape in operands:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            extent = _common_extent(shapes, result[axis], dim)
            if extent is None:
                listed = " and ".join(shapes.show_shape(operand) for operand in operands if operand)
                raise ShapeError(explain(f"shapes {listed} cannot be broadcast together", _RULE))
            result[axis] = extent
    return tuple(map(shapes.simplify, result))


def aligned_shape(source: Shape, target: Shape) -> Shape:
    """The source, with each extent spelled as the target's or as 1. The target does not stretch.

    An extent that may be either, from call to call, keeps its own spelling.
    """
    shapes = current().shapes
    aligned: list[Dim] = []
    for have, want in zip(reversed(source), reversed(target), strict=False):
        if _is_open(shapes, have, want) and not shapes.equal(have, want) and not shapes.equal(have, 1):
            if shapes.require_stretch(have, want):
                aligned.append(want if shapes.implies(have, "==", want) else have)
        elif not shapes.equal(have, 1) and (shapes.equal(have, want) or shapes.require(have, "==", want)):
            aligned.append(want)
        elif _is_one(shapes, have):
            aligned.append(1)
    if len(aligned) < len(source):
        cause = f"shape {shapes.show_shape(source)} cannot be broadcast to {shapes.show_shape(target)}"
        raise ShapeError(explain(cause, _RULE))
    return tuple(reversed(aligned))


def stretch(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    builder = current().builder
    if not node.shape:
        return builder.broadcast(node, shape, ())
    return builder.broadcast_to(builder.conform(node, aligned_shape(node.shape, shape)), shape)


def elementwise_operands(operands: Sequence[Node]) -> list[Node]:
    distinct = {node.shape for node in operands if node.shape}
    shape = distinct.pop() if len(distinct) == 1 else broadcast_shape(*(node.shape for node in operands))
    return [stretch(node, shape) for node in operands]


def shapes_agree(left: Shape, right: Shape) -> bool:
    """For shapes that a call needs equal. With no example to go by, that becomes a condition."""
    presume = current().shapes.presume
    return len(left) == len(right) and all(presume(a, "==", b) for a, b in zip(left, right, strict=True))
