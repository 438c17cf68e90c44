"""Finds the value of a node while tracing, where it does not depend on an array argument."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Flag, auto
from typing import Any, assert_never

import numpy as np

from looptc.graph import nodes
from looptc.graph.nodes import NDArray, Node
from looptc.graph.operations import PRIMITIVES, REDUCTIONS
from looptc.graph.views import region
from looptc.support.walk import postorder
from looptc.symbolic.dims import Shape
from looptc.symbolic.index import Index
from looptc.symbolic.scoped import ScopedShapes

_RunTime = nodes.Read | nodes.Release | nodes.Reserve | nodes.CheckSubscripts | nodes.Standalone


class Provenance(Flag):
    """What a node depends on. With no flag, it can be computed from its index alone."""

    INDEX = 0
    CAPTURED = auto()
    SCALARS = auto()  # Symbolic sizes, and Python ints and floats that were arguments.
    DATA = auto()  # Array arguments, and whatever changes as the function runs.


class Evaluator:
    def __init__(self, shapes: ScopedShapes) -> None:
        self.shapes = shapes
        self.float_arguments: dict[Node, float] = {}
        self.pinned: set[Node] = set()
        self._origins: dict[Node, Provenance] = {}
        self._values: dict[Node, NDArray] = {}

    def origin(self, root: Node) -> Provenance:
        origins = self._origins
        if root not in origins:
            if any(origins.get(source) is Provenance.DATA for source in root.inputs):
                origins[root] = Provenance.DATA  # Beside it, no other flag matters.
                return Provenance.DATA
            for node in postorder([root], lambda node: [x for x in node.inputs if x not in origins]):
                origin = self._own_origin(node)
                for source in node.inputs:
                    origin |= origins[source]
                origins[node] = Provenance.DATA if Provenance.DATA in origin else origin
        return origins[root]

    def treat_as_data(self, node: Node) -> None:
        self._origins[node] = Provenance.DATA

    def _own_origin(self, node: Node) -> Provenance:
        if isinstance(node.operation, nodes.Input):
            return Provenance.SCALARS if node in self.float_arguments else Provenance.DATA
        if isinstance(node.operation, nodes.Constant):
            return Provenance.CAPTURED
        symbols = nodes.symbols_of(node)
        if isinstance(node.operation, _RunTime) or any(self.shapes.is_scoped(Index.of(x)) for x in symbols):
            return Provenance.DATA
        return Provenance.SCALARS if symbols else Provenance.INDEX

    def value(self, root: Node) -> NDArray:
        """The value, not to be written. The program then holds only for the scalars that went into it."""
        known = self._values
        if root not in known:
            values: dict[Node, NDArray] = {}
            with np.errstate(all="ignore"):
                for node in postorder([root], lambda node: [x for x in node.inputs if x not in known]):
                    operands = [known[x] if x in known else values[x] for x in node.inputs]
                    values[node] = np.asarray(self._compute(node, operands), node.dtype)
            known[root] = values[root]
        return known[root]

    def _compute(self, node: Node, operands: list[NDArray]) -> Any:
        concrete = self.shapes.concrete
        shape = tuple(map(concrete, node.shape))
        assert not isinstance(node.operation, _RunTime), f"{node.operation} has no value"
        match node.operation:
            case nodes.Input():
                self.pinned.add(node)
                return self.float_arguments[node]
            case nodes.Constant(array):
                return array
            case nodes.Literal(data):
                return np.frombuffer(data, node.dtype)[0]
            case nodes.SizeValue(value):
                return concrete(value)
            case nodes.Iota():
                return np.arange(shape[0])
            case nodes.Elementwise("cast"):
                return operands[0].astype(node.dtype)
            case nodes.Elementwise("bit_cast"):
                bits = np.array(operands[0])
                return bits.view(np.uint8) != 0 if node.dtype.kind == "b" else bits.view(node.dtype)
            case nodes.Elementwise(name):
                return PRIMITIVES[name].evaluate(*operands)
            case nodes.Broadcast(axes):
                new_axes = [axis for axis in range(len(shape)) if axis not in axes]
                return np.broadcast_to(np.expand_dims(operands[0], new_axes), shape)
            case nodes.TransposeView(axes):
                return operands[0].transpose(axes)
            case nodes.ReshapeView():
                return operands[0].reshape(shape)
            case nodes.SliceView(starts, steps):
                return operands[0][region([*map(concrete, starts)], steps, shape)]
            case nodes.Reindex(names, positions):
                return self._reindexed(operands[0], names, positions, shape)
            case nodes.Named():
                return operands[0]
            case nodes.Update(starts, steps):
                updated = operands[0].copy()
                updated[region([*map(concrete, starts)], steps, operands[1].shape)] = operands[1]
                return updated
            case nodes.Concatenate(axis):
                return np.concatenate(operands, axis)
            case nodes.Gather(followed):
                grid, subscripts = np.indices(shape, sparse=True), iter(operands[1:])
                return operands[0][tuple(next(subscripts) if k is None else grid[k] for k in followed)]
            case nodes.Reduce(name, axes):
                reduction = REDUCTIONS[name]
                combine = getattr(np, reduction.combine)
                return combine.reduce(operands[0], axes, node.dtype, initial=reduction.identity(node.dtype))
            case unknown:
                assert_never(unknown)

    def _reindexed(
        self, source: NDArray, axes: Sequence[str], subscripts: Shape, shape: tuple[int, ...]
    ) -> NDArray:
        if not source.size or 0 in shape:
            return np.zeros(shape, source.dtype)
        grid = dict(zip(axes, np.indices(shape, sparse=True), strict=True))

        def positions(subscript: Index, extent: int) -> NDArray:
            names = sorted(subscript.variables)
            values = [
                grid[name] if name in grid else self.shapes.concrete(self.shapes.simplify(Index.of(name)))
                for name in names
            ]
            at = np.vectorize(lambda *point: subscript.evaluate(lambda name: point[names.index(name)]))
            clipped: NDArray = np.clip(at(*values), 0, extent - 1)
            return clipped

        return np.broadcast_to(source[tuple(map(positions, map(Index.of, subscripts), source.shape))], shape)
