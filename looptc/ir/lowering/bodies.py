"""The scalar expression that a stage computes at one point of its loop."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import assert_never

import numpy as np

from looptc.fusion import elements
from looptc.fusion.refine import Refinement, locate
from looptc.fusion.stages import Stage, is_array
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.graph.operations import REDUCTIONS
from looptc.ir.statements import Apply, Buffer, Element, Expression, Holds, IndexValue, Number, applied
from looptc.support.walk import postorder
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index
from looptc.symbolic.ranges import Ranges


def stage_value(
    stage: Stage, refinement: Refinement, buffers: Mapping[Stage | Node, Buffer], shapes: Shapes
) -> Expression:
    if 0 in stage.extents.values():
        return Number(stage.element.node.dtype.type(0))
    return _Body(stage, refinement, buffers, shapes).build()


def _as_index(subscript: Expression) -> Index | Expression:
    return subscript.index if isinstance(subscript, IndexValue) else subscript


class _Body:
    def __init__(
        self, stage: Stage, refinement: Refinement, buffers: Mapping[Stage | Node, Buffer], shapes: Shapes
    ) -> None:
        self.stage, self.refinement, self.buffers, self.shapes = stage, refinement, buffers, shapes
        self.ranges = stage.ranges(shapes)
        self.operands: dict[elements.NodeElement, list[elements.NodeElement]] = {}
        self.values: dict[elements.NodeElement, Expression] = {}

    def build(self) -> Expression:
        for element in postorder([self.stage.element], self._operands):
            if not self._is_stored(element):
                self.values[element] = self._compute(element)
            elif None not in element.index:
                self.values[element] = self._load(element, [])
        return self.values[self.stage.element]

    def _is_stored(self, element: elements.NodeElement) -> bool:
        return is_array(element.node) or element.node in self.stage.sources

    def _operands(self, element: elements.NodeElement) -> list[elements.NodeElement]:
        ranges = Ranges(self.refinement.original, self.shapes.sizes)
        found = [] if self._is_stored(element) else elements.operands(element, self.shapes, ranges)
        self.operands[element] = found
        return found

    def _refined(self, index: Index) -> Index:
        return self.ranges.simplify(index.substitute(self.refinement.values))

    def _load(self, element: elements.NodeElement, data: list[Expression]) -> Element:
        read = locate(self.stage, element, self.refinement.values, self.shapes)
        buffer = self.buffers[read.source]
        if isinstance(read.source, Stage):
            dims = [axes for at, axes in zip(element.index, read.source.layout, strict=True) if at is None]
            data = [subscript for subscript, axes in zip(data, dims, strict=True) if axes]
        remaining = iter(data)
        subscripts = tuple(_as_index(next(remaining)) if at is None else at for at in read.subscripts)
        # Where the guard fails, a subscript from data may be made of values that were never loaded.
        in_range = all(
            isinstance(at, Index)
            and (self.ranges.is_nonnegative(at) and self.ranges.is_nonnegative(extent - 1 - at))
            for at, extent in zip(subscripts, buffer.shape, strict=True)
        )
        return Element(buffer, subscripts, () if in_range else tuple(map(self._refined, element.guard)))

    def _compute(self, element: elements.NodeElement) -> Expression:
        dtype, operands = element.node.dtype, self.operands[element]
        match element.node.operation:
            case nodes.Literal(data, is_unset):
                return Number(np.frombuffer(data, dtype)[0], is_unset)
            case nodes.SizeValue(size):
                return IndexValue(Index.of(self.shapes.simplify(size)))
            case nodes.Iota():
                return IndexValue(self._refined(element.subscripts[0]))
            case nodes.Elementwise(name):
                return Apply(name, tuple(self.values[operand] for operand in operands), dtype)
            case nodes.Reduce(name):
                terms = [self.values[operand] for operand in operands]
                if name == "sum" and dtype.kind in "fc":
                    # NumPy's sum starts from +0.0, which shows when every term is -0.0.
                    terms.insert(0, Number(dtype.type(0)))
                return reduce(lambda a, b: applied(REDUCTIONS[name].combine, a, b), terms)
            case nodes.Gather():
                return self._load(operands[0], [self.values[operand] for operand in operands[1:]])
            case nodes.Concatenate() | nodes.Update():
                value = self.values[operands[0]] if operands else Number(dtype.type(0))
                for operand in operands[1:]:
                    own = tuple(self._refined(bound) for bound in operand.guard if bound not in element.guard)
                    chosen = self.values[operand]
                    value = Apply("where", (Holds(own), chosen, value), dtype) if own else chosen
                return value
            case nodes.View() | nodes.Reindex() | nodes.Named() | nodes.CheckSubscripts():
                return self.values[operands[0]] if operands else Number(dtype.type(0))
            case nodes.Input() | nodes.Constant() | nodes.Read() | nodes.Release() | nodes.Reserve():
                raise AssertionError(f"{element.node.operation} is loaded, and never computed")
            case nodes.Standalone():
                raise AssertionError(f"{element.node.operation} has statements of its own")
            case unknown:
                assert_never(unknown)
