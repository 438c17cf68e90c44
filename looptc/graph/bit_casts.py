"""The bytes of an array as another type, in terms of shifts, slices and casts of one element."""

from __future__ import annotations

import numpy as np

from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import DType, Node
from looptc.graph.operations import part_type
from looptc.symbolic.dims import floor_divide


def bit_cast(builder: GraphBuilder, source: Node, dtype: DType) -> Node:
    """The same bytes as another type. The last axis takes up a change in size, which must divide it."""
    source = builder.bits_from.get(source, source)
    result = _same_bytes(builder, source, dtype)
    builder.bits_from[result] = source
    return result


def _same_bytes(builder: GraphBuilder, source: Node, dtype: DType) -> Node:
    if source.dtype == dtype:
        return source
    if "c" in (source.dtype.kind, dtype.kind):
        return _by_parts(builder, source, dtype)
    if source.dtype.itemsize == dtype.itemsize:
        return _reinterpreted(builder, source, dtype)
    bits = _reinterpreted(builder, source, np.dtype(f"u{source.dtype.itemsize}"))
    resize = _split if dtype.itemsize < source.dtype.itemsize else _joined
    return _reinterpreted(builder, resize(builder, bits, np.dtype(f"u{dtype.itemsize}")), dtype)


def _by_parts(builder: GraphBuilder, source: Node, dtype: DType) -> Node:
    if not source.shape:
        return builder.reshape(_same_bytes(builder, builder.reshape(source, (1,)), dtype), ())
    *rows, length = source.shape
    if source.dtype.kind == "c":
        columns = [builder.reshape(part, (*source.shape, 1)) for part in builder.parts(source)]
        pairs = builder.concatenate(columns, len(source.shape))
        return _same_bytes(builder, builder.reshape(pairs, (*rows, 2 * length)), dtype)
    floats = _same_bytes(builder, source, part_type(dtype))
    shape, starts, steps = (*rows, floor_divide(floats.shape[-1], 2)), (0,) * len(rows), (1,) * len(rows)
    return builder.from_parts(*(builder.slice(floats, (*starts, k), (*steps, 2), shape) for k in range(2)))


def _reinterpreted(builder: GraphBuilder, source: Node, dtype: DType) -> Node:
    if source.dtype.kind in "biu" and dtype.kind in "iu":
        return builder.cast(source, dtype)
    return builder.elementwise("bit_cast", [source], dtype)


def _split(builder: GraphBuilder, words: Node, dtype: DType) -> Node:
    """Each word as several narrower ones, the lowest first."""
    count, rank = words.dtype.itemsize // dtype.itemsize, len(words.shape)
    shape = (*words.shape, count)
    shifts = builder.apply("multiply", builder.cast(builder.iota(count), words.dtype), 8 * dtype.itemsize)
    operands = [builder.broadcast(words, shape, range(rank)), builder.broadcast(shifts, shape, [rank])]
    parts = builder.cast(builder.apply("right_shift", *operands), dtype)
    return builder.reshape(parts, (*words.shape[:-1], words.shape[-1] * count))


def _joined(builder: GraphBuilder, parts: Node, dtype: DType) -> Node:
    count, zeros = dtype.itemsize // parts.dtype.itemsize, (0,) * (len(parts.shape) - 1)
    shape = (*parts.shape[:-1], floor_divide(parts.shape[-1], count))
    words = builder.full(shape, dtype.type(0))
    for k in range(count):
        part = builder.cast(builder.slice(parts, (*zeros, k), (*(1,) * len(zeros), count), shape), dtype)
        shifted = builder.apply("left_shift", part, 8 * parts.dtype.itemsize * k)
        words = builder.apply("bitwise_or", words, shifted) if k else part
    return words
