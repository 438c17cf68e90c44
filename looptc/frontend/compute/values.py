"""An expression's value as a whole array, with one axis for each index that it varies with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from looptc.frontend.compute.calls import Axis
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim


@dataclass(frozen=True)
class Spread:
    """`operand` is a traced array or a Python number. If `is_weak`, an array holds Python numbers."""

    operand: Any
    axes: tuple[Axis, ...] = ()
    is_weak: bool = False

    @staticmethod
    def of(node: Node, axes: Sequence[Axis], is_weak: bool = False) -> Spread:
        return Spread(new_result(node), tuple(axes), is_weak)

    def spread(self, axes: Sequence[Axis], extents: Mapping[Axis, Dim]) -> Tracer:
        """The value over `axes`, which include its own."""
        builder = current().builder
        places = [axes.index(axis) for axis in self.axes]
        node = builder.transpose(
            as_array(self.operand).node, sorted(range(len(places)), key=places.__getitem__)
        )
        return new_result(builder.broadcast(node, tuple(extents[axis] for axis in axes), sorted(places)))
