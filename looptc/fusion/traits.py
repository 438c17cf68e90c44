"""What is measured of each stage before any loops are shared."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.fusion.kinds import Kind
from looptc.fusion.policy import Policy
from looptc.fusion.refine import Read, Refinement, is_contiguous
from looptc.fusion.stages import Stage
from looptc.fusion.two_stage import needs_two_stages
from looptc.graph import nodes
from looptc.shapes.constraints import Shapes
from looptc.shapes.ranges import estimate


@dataclass(frozen=True)
class Traits:
    kind: Kind
    trips: int
    # A two-stage reduction, or the small work that finishes one, such as the division of a mean.
    two_stage: bool
    reads: tuple[Read, ...]
    # For each read that moves with every axis, those axes in the order that they have in memory.
    walks: tuple[tuple[Read, tuple[str, ...]], ...]


def measure(refinements: dict[Stage, Refinement], shapes: Shapes, policy: Policy) -> dict[Stage, Traits]:
    traits: dict[Stage, Traits] = {}
    for stage, refinement in refinements.items():
        kind, trips = _kind(stage, refinement, shapes, policy), stage.trips(shapes)
        two_stage = kind is Kind.REDUCTION and needs_two_stages(stage, refinement, shapes, policy)
        finishes = any(
            traits[source].two_stage and trips <= source.trips(shapes, source.kept)
            for source in stage.sources.values()
        )
        orders = ((read, _memory_order(stage, read, shapes)) for read in refinement.reads)
        walks = tuple((read, order) for read, order in orders if len(order) == len(stage.extents))
        traits[stage] = Traits(kind, trips, two_stage or finishes, refinement.reads, walks)
    return traits


def _kind(stage: Stage, refinement: Refinement, shapes: Shapes, policy: Policy) -> Kind:
    if stage.name is not None or isinstance(stage.node.operation, nodes.CheckSubscripts):
        return Kind.OPAQUE
    if not stage.reduced:
        return Kind.ELEMENTWISE
    # In a contraction, each of two operands is reused along a kept axis that the other runs over.
    long = {axis for axis in stage.kept if stage.trips(shapes, [axis]) >= policy.contraction_extent}
    used = [
        {name for at in read.subscripts if at is not None for name in at.variables}
        for read in refinement.reads
    ]
    spans = {frozenset(names & long) for names in used if not names.isdisjoint(stage.reduced)}
    reuses = any(one - other and other - one for one in spans for other in spans)
    return Kind.CONTRACTION if reuses else Kind.REDUCTION


def _memory_order(stage: Stage, read: Read, shapes: Shapes) -> tuple[str, ...]:
    if not is_contiguous(read.source):
        return ()
    order: list[str] = []
    for at in read.subscripts:
        if at is not None:
            axes = [axis for axis in stage.extents if axis in at.variables]
            if len(axes) > 1:
                steps = {axis: at.slope(axis) for axis in axes}
                sizes = {
                    axis: estimate(step, shapes) if step is not None else 0 for axis, step in steps.items()
                }
                axes.sort(key=sizes.__getitem__, reverse=True)
            order += axes
    return tuple(dict.fromkeys(order))
