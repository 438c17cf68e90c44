"""Products of 8-bit matrices, as products of words that hold four terms each.

sum_k int32(a[i, k]) * int32(b[k, j])   ->   sum_w byte_dot(a_words[i, w], b_words[w, j])

One instruction takes four unsigned bytes by four signed ones. If both operands are of one kind, the top bits
of one are flipped, which adds 128 to each of its terms or takes 128 away, and the other's sums undo that.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from looptc.graph import nodes
from looptc.graph.bit_casts import bit_cast
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import DType, Node
from looptc.graph.program import Graph
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import element_count, floor_divide

_WORD, _TERMS = np.dtype(np.int32), 4
_TOP_BITS = int(np.uint32(0x80808080).astype(_WORD))
# A sum of this many terms cannot pass 32 bits, so a wider one is taken in 32 too.
_MOST_NARROW_TERMS = 2**31 // 255**2
# Each operand is copied, which pays if it has this many terms, and each is used this often.
_FEWEST_TERMS = 32
_FEWEST_USES = 8


def multiply_bytes_as_words(graph: Graph) -> Graph:
    # A named stage keeps the loops that its user will schedule.
    if any(isinstance(node.operation, nodes.Named) for node in graph.nodes()):
        return graph
    builder = GraphBuilder(graph.shapes)
    return graph.rewritten(lambda _, node: _in_words(builder, node))


def _in_words(builder: GraphBuilder, total: Node) -> Node | None:
    if not isinstance(total.operation, nodes.Reduce) or total.operation.name != "sum":
        return None
    (product,), summed, shapes = total.inputs, total.operation.axes, builder.shapes
    if product.operation == nodes.Elementwise("cast"):
        product = product.inputs[0]
    if product.operation != nodes.Elementwise("multiply") or not {product.dtype.kind, total.dtype.kind} <= {
        *"iu"
    }:
        return None
    count = element_count([product.shape[axis] for axis in summed])
    if total.dtype.itemsize > _WORD.itemsize and not (isinstance(count, int) and count <= _MOST_NARROW_TERMS):
        return None
    along = max(summed, key=lambda axis: shapes.estimate(product.shape[axis]))
    operands = [found for factor in product.inputs if (found := _operand(shapes, factor, summed))]
    if len(operands) < 2 or shapes.estimate(product.shape[along]) < _FEWEST_TERMS:
        return None
    (left, left_axes), (right, right_axes) = sorted(operands, key=lambda pair: pair[0].dtype.kind != "u")
    if product.dtype != total.dtype and not _holds_products(product.dtype, left.dtype, right.dtype):
        return None
    count_of_words = floor_divide(product.shape[along] + _TERMS - 1, _TERMS)
    shape = (*product.shape[:along], count_of_words, *product.shape[along + 1 :])
    unsigned, signed = (
        _words(builder, x, axes.index(along)) for x, axes in ((left, left_axes), (right, right_axes))
    )

    excess, axes = None, left_axes
    if left.dtype.kind == "i":
        unsigned = builder.apply("bitwise_xor", unsigned, _TOP_BITS)
        excess, axes = builder.apply("byte_dot", _TOP_BITS, signed), right_axes
    elif right.dtype.kind == "u":
        signed = builder.apply("bitwise_xor", signed, _TOP_BITS)
        excess = builder.apply("byte_dot", unsigned, _TOP_BITS)
    factors = builder.broadcast(unsigned, shape, left_axes), builder.broadcast(signed, shape, right_axes)
    result = replace(total, inputs=(builder.apply("byte_dot", *factors),), dtype=_WORD)
    if excess is not None:
        kept = [axis for axis in range(len(shape)) if axis not in summed]
        excess = builder.reduce("sum", excess, [axes.index(axis) for axis in summed])
        excess = builder.broadcast(excess, total.shape, [kept.index(axis) for axis in axes if axis in kept])
        result = builder.apply("subtract", result, excess)
    return builder.cast(result, total.dtype)


def _holds_products(dtype: DType, left: DType, right: DType) -> bool:
    ends = [(np.iinfo(one).min, np.iinfo(one).max) for one in (dtype, left, right)]
    return all(ends[0][0] <= x * y <= ends[0][1] for x in ends[1] for y in ends[2])


def _operand(shapes: Shapes, factor: Node, summed: tuple[int, ...]) -> tuple[Node, tuple[int, ...]] | None:
    """The bytes that a factor widens and repeats, and the product's axes that they have."""
    if not isinstance(factor.operation, nodes.Broadcast) or not set(summed) <= set(factor.operation.axes):
        return None
    views, source = [], factor.inputs[0]
    while isinstance(source.operation, nodes.View):
        views.append(source)
        source = source.inputs[0]
    if source.operation != nodes.Elementwise("cast") or source.inputs[0].dtype.name not in ("int8", "uint8"):
        return None
    size, narrow = shapes.estimate(*factor.inputs[0].shape), source.inputs[0]
    if size > shapes.estimate(*source.shape) or shapes.estimate(*factor.shape) < _FEWEST_USES * size:
        return None
    for view in reversed(views):
        narrow = replace(view, inputs=(narrow,), dtype=narrow.dtype)
    return narrow, factor.operation.axes


def _words(builder: GraphBuilder, operand: Node, axis: int) -> Node:
    """Zeros fill the last word."""
    order = [*(k for k in range(len(operand.shape)) if k != axis), axis]
    rows = builder.transpose(operand, order)
    *others, length = rows.shape
    padded = floor_divide(length + _TERMS - 1, _TERMS) * _TERMS
    rows = builder.concatenate(
        [rows, builder.full((*others, padded - length), rows.dtype.type(0))], len(others)
    )
    return builder.transpose(bit_cast(builder, rows, _WORD), np.argsort(order).tolist())
