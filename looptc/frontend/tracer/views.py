"""NumPy's mutable memory as plain values: a cell that holds a node, and the steps of a view of it.

Each step can read from a node and repeat itself on a real array. Most can put a new value back too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import NDArray, region
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import UNNAMED, Node, Variable
from looptc.graph.recorder import Recorder, Scope
from looptc.symbolic.dims import Dim, Shape
from looptc.symbolic.index import Index

SizeOf: TypeAlias = Callable[[Dim], int]


@dataclass(eq=False)
class Storage:
    """The memory that an array and its views share.

    `source` is its present value, or a captured array that has not been read yet. `contiguous` says
    that NumPy's memory would surely be in C order. `write_refusal` is the cause and the advice of the
    error that a write would be.

    A write that is a step of its own moves the value into a `variable`. `home` is the scope in which
    `source` was set. `rivals` may or may not be the same memory in NumPy, depending on the path that the
    function takes, so a write to one leaves the others `is_doubtful`.
    """

    source: Node | NDArray
    contiguous: bool
    position: int | None = None
    written: bool = False
    write_refusal: tuple[str, str] | None = None
    name: str = UNNAMED
    variable: Variable | None = None
    home: Scope = field(default_factory=lambda: current().builder.scope)
    rivals: frozenset[Storage] = frozenset()
    is_doubtful: bool = False

    def read(self, builder: Recorder) -> Node:
        if self.is_doubtful:
            raise _sharing_error("this array may share memory with one that has been written to")
        if self.variable is not None:
            return builder.read(self.variable)
        if not isinstance(self.source, Node):
            current().has_swapped_constant |= not self.source.dtype.isnative
            native = self.source.astype(self.source.dtype.newbyteorder("="), copy=False)
            with builder.visit(self.home):
                self.source = builder.constant(native)
        return self.source

    def prepare_write(self, builder: Recorder, as_step: bool) -> None:
        """Moves the value into a variable, unless the write can simply make a new value."""
        self.written = True
        for rival in self.rivals:
            if rival.position is not None:
                raise _sharing_error(f"this writes to an array that may share memory with `{rival.name}`")
            if rival.home.is_open and not rival.is_doubtful:
                rival.is_doubtful = True
                rival._retrace_loops(builder)
        if self.variable is not None:
            return
        value = self.read(builder)
        if not as_step and builder.scope.owner is self.home.owner:
            self.home = builder.scope
            return
        argument = None if self.position is None else current().inputs[self.position]
        self.variable = Variable(self.name, value.dtype, value.shape, argument)
        if value is not argument:
            with builder.visit(self.home):
                builder.assign(builder.changed_parts(builder.target(self.variable), argument, value))
        self._retrace_loops(builder)

    def _retrace_loops(self, builder: Recorder) -> None:
        """The loops that this memory outlives may have read it earlier in their bodies, as it then was."""
        for body in builder.scope.loops:
            if body.depth > self.home.depth:
                body.is_stale = True
                return

    def forbid_writes(self, cause: str, advice: str) -> None:
        self.write_refusal = self.write_refusal or (cause, advice)


def _sharing_error(cause: str) -> TraceError:
    advice = (
        "A name that a compiled loop or branch rebinds can stand for either of two arrays. Give it a "
        "`.copy()`, or copy the elements with `a[...] = b` and leave the name as it is."
    )
    return TraceError(explain(cause, advice))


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
class Part:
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


ReadOnlyStep: TypeAlias = Stretched | Diagonal | Windows
Step: TypeAlias = Sliced | Transposed | Reshaped | Part | ReadOnlyStep
