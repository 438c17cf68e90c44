"""The operations that make a NumPy view: slices, transposes, reshapes and the like.

Each can read from a node and repeat itself on a real array. Most can put a new value back too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import TraceError, explain
from looptc.graph.bit_casts import bit_cast
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import DType, NDArray, Node
from looptc.symbolic.dims import Dim, Shape
from looptc.symbolic.index import Index

SizeOf: TypeAlias = Callable[[Dim], int]


@dataclass(frozen=True)
class Sliced:
    starts: Shape
    steps: tuple[int, ...]
    shape: Shape

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        return builder.slice(base, self.starts, self.steps, self.shape)

    def write(self, builder: GraphBuilder, base: Node, value: Node) -> Node:
        return builder.update(base, self.starts, self.steps, value)

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        view: NDArray = array[region([*map(size_of, self.starts)], self.steps, [*map(size_of, self.shape)])]
        return view


@dataclass(frozen=True)
class Transposed:
    axes: tuple[int, ...]

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        return builder.transpose(base, self.axes)

    def write(self, builder: GraphBuilder, base: Node, value: Node) -> Node:
        return builder.transpose(value, [self.axes.index(axis) for axis in range(len(self.axes))])

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        return array.transpose(self.axes)


@dataclass(frozen=True)
class Reshaped:
    """`np.ravel` is marked, because it copies in cases where `reshape(-1)` gives a view."""

    shape: Shape
    is_ravel: bool = False

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        return builder.reshape(base, self.shape)

    def write(self, builder: GraphBuilder, base: Node, value: Node) -> Node:
        return builder.reshape(value, base.shape)

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        return array.ravel() if self.is_ravel else array.reshape([*map(size_of, self.shape)])


@dataclass(frozen=True)
class ComplexPart:
    """`.real` or `.imag` of a complex array."""

    is_imaginary: bool

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        return builder.parts(base)[self.is_imaginary]

    def write(self, builder: GraphBuilder, base: Node, value: Node) -> Node:
        real, imag = builder.parts(base)
        return builder.from_parts(real, value) if self.is_imaginary else builder.from_parts(value, imag)

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        return array.imag if self.is_imaginary else array.real


@dataclass(frozen=True)
class BitCast:
    """The operation of `x.view(dtype)`."""

    dtype: DType

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        return bit_cast(builder, base, self.dtype)

    def write(self, builder: GraphBuilder, base: Node, value: Node) -> Node:
        if "b" in (self.dtype.kind, base.dtype.kind):
            cause = "a write through a view between bool and another type cannot be compiled"
            raise TraceError(explain(cause, "A compiled bool is only 0 or 1. Convert with `.astype`."))
        return builder.conform(bit_cast(builder, value, base.dtype), base.shape)

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        return array.view(self.dtype)


@dataclass(frozen=True)
class Stretched:
    """`np.broadcast_to`. `source_shape` has a plain 1 for each axis that is stretched."""

    source_shape: Shape
    shape: Shape

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        return builder.broadcast_to(builder.conform(base, self.source_shape), self.shape)

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        return np.broadcast_to(array, [*map(size_of, self.shape)])


@dataclass(frozen=True)
class Diagonal:
    """The main diagonal of the last two axes."""

    shape: Shape

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        extents = {f"i{k}": dim for k, dim in enumerate(self.shape)}
        subscripts = [*map(Index.of, extents)]
        return builder.reindex(base, extents, [*subscripts, subscripts[-1]])

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        return array.diagonal(0, -2, -1)


@dataclass(frozen=True)
class Windows:
    """`sliding_window_view`. The shape ends with the window's width along each of `axes`."""

    axes: tuple[int, ...]
    shape: Shape

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        extents = {f"i{k}": dim for k, dim in enumerate(self.shape)}
        subscripts, rank = [*map(Index.of, extents)], len(base.shape)
        for axis, offset in zip(self.axes, subscripts[rank:], strict=True):
            subscripts[axis] += offset
        return builder.reindex(base, extents, subscripts[:rank])

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        widths = tuple(map(size_of, self.shape[array.ndim :]))
        return np.lib.stride_tricks.sliding_window_view(array, widths, self.axes)


ReadOnlyOp: TypeAlias = Stretched | Diagonal | Windows
ViewOp: TypeAlias = Sliced | Transposed | Reshaped | ComplexPart | BitCast | ReadOnlyOp


def sizes_in(view_op: ViewOp) -> Shape:
    """The dimensions whose values its `replay` asks for."""
    return (*getattr(view_op, "starts", ()), *getattr(view_op, "shape", ()))


def region(starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> tuple[Any, ...]:
    """The NumPy subscript that reads what `nodes.SliceView` does. It gives a view at rank 0 too."""
    slices = []
    for start, step, extent in zip(starts, steps, shape, strict=True):
        stop = start + step * extent
        slices.append(slice(start, stop if stop >= 0 else None, step) if extent else slice(0, 0))
    return (*slices, ...)
