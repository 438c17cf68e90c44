"""NumPy's mutable memory as plain values: a cell that holds a node, and the steps of a view of it.

Each step can read from a node, put a new value back into it, and repeat itself on a real array.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from looptc.frontend.evaluation import NDArray, region
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node
from looptc.shapes.dims import Dim, Shape

SizeOf: TypeAlias = Callable[[Dim], int]


@dataclass(eq=False)
class Storage:
    """The memory that an array and its views share.

    `source` is its present value, or a captured array that has not been read yet. `contiguous` says
    that NumPy's memory would surely be in C order. `write_refusal` is the cause and the advice of the
    error that a write would be.
    """

    source: Node | NDArray
    contiguous: bool
    position: int | None = None
    written: bool = False
    write_refusal: tuple[str, str] | None = None

    def read(self, builder: GraphBuilder) -> Node:
        if not isinstance(self.source, Node):
            native = self.source.astype(self.source.dtype.newbyteorder("="), copy=False)
            self.source = builder.constant(native)
        return self.source

    def forbid_writes(self, cause: str, advice: str) -> None:
        self.write_refusal = self.write_refusal or (cause, advice)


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
class Stretched:
    """`np.broadcast_to`. `source_shape` has a plain 1 for each axis that is stretched."""

    source_shape: Shape
    shape: Shape

    def read(self, builder: GraphBuilder, base: Node) -> Node:
        return builder.broadcast_to(builder.conform(base, self.source_shape), self.shape)

    def write(self, builder: GraphBuilder, base: Node, value: Node) -> Node:
        raise AssertionError("a broadcast view is read-only")

    def replay(self, array: NDArray, size_of: SizeOf) -> NDArray:
        return np.broadcast_to(array, [*map(size_of, self.shape)])


Step: TypeAlias = Sliced | Transposed | Reshaped | Stretched
