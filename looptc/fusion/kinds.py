"""Pattern kinds: how the elements of an operation depend on those of its inputs."""

from __future__ import annotations

from enum import Enum, auto
from typing import assert_never

from looptc.fusion.elements import is_unrolled
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes


class PatternKind(Enum):
    # From the same element of each input, or from the index alone.
    ELEMENTWISE = auto()
    BROADCAST = auto()
    INJECTIVE = auto()
    # From a few elements each, with no loop: a table look-up, or a reduction that is written out.
    GATHER = auto()
    REDUCTION = auto()
    # A reduction that reuses two operands. Only a stage has this kind, since it shows in the reads.
    CONTRACTION = auto()
    # Never computed inside another stage.
    OPAQUE = auto()

    @property
    def is_view(self) -> bool:
        return self in (PatternKind.BROADCAST, PatternKind.INJECTIVE)

    @property
    def is_always_stored(self) -> bool:
        return self in (PatternKind.REDUCTION, PatternKind.CONTRACTION, PatternKind.OPAQUE)


def kind_of(node: Node, shapes: Shapes) -> PatternKind:
    match node.operation:
        case nodes.Elementwise() | nodes.Literal() | nodes.SizeValue() | nodes.Iota():
            return PatternKind.ELEMENTWISE
        case nodes.Broadcast():
            return PatternKind.BROADCAST
        case nodes.Gather():
            return PatternKind.GATHER
        case nodes.Reduce():
            return PatternKind.GATHER if is_unrolled(node, shapes) else PatternKind.REDUCTION
        case nodes.Input() | nodes.Constant() | nodes.Named() | nodes.CheckSubscripts() | nodes.Standalone():
            return PatternKind.OPAQUE
        case nodes.Read() | nodes.Release() | nodes.Reserve():
            return PatternKind.INJECTIVE
        case nodes.View() | nodes.Reindex() | nodes.Update() | nodes.Concatenate():
            return PatternKind.INJECTIVE
        case unknown:
            assert_never(unknown)
