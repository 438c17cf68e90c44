"""What is measured of each stage before any loops are shared."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.fusion.kinds import PatternKind
from looptc.fusion.policy import Policy
from looptc.fusion.refine import BufferRead, Refinement, is_contiguous
from looptc.fusion.stages import Stage
from looptc.fusion.two_stage import needs_two_stages
from looptc.graph import nodes
from looptc.symbolic.constraints import Shapes


@dataclass(frozen=True)
class Traits:
    kind: PatternKind
    trips: int
    # A two-stage reduction, or the small work that finishes one, such as the division of a mean.
    two_stage: bool
    reads: tuple[BufferRead, ...]
    # For each read that moves with every axis, those axes in the order that they have in memory.
    walks: tuple[tuple[BufferRead, tuple[str, ...]], ...]
    has_large_weights: bool


def measure(refinements: dict[Stage, Refinement], shapes: Shapes, policy: Policy) -> dict[Stage, Traits]:
    traits: dict[Stage, Traits] = {}
    for stage, refinement in refinements.items():
        kind, trips = _kind(stage, refinement, shapes, policy), stage.trips(shapes)
        two_stage = kind is PatternKind.REDUCTION and needs_two_stages(stage, refinement, shapes, policy)
        finishes = any(
            traits[source].two_stage and trips <= source.trips(shapes, source.kept)
            for source in stage.sources.values()
        )
        orders = ((read, _memory_order(stage, read, shapes)) for read in refinement.reads)
        walks = tuple((read, order) for read, order in orders if len(order) == len(stage.extents))
        weighty = kind is PatternKind.CONTRACTION and _has_large_weights(stage, refinement, shapes, policy)
        traits[stage] = Traits(kind, trips, two_stage or finishes, refinement.reads, walks, weighty)
    return traits


def _kind(stage: Stage, refinement: Refinement, shapes: Shapes, policy: Policy) -> PatternKind:
    if stage.name is not None or isinstance(stage.node.operation, nodes.CheckSubscripts):
        return PatternKind.OPAQUE
    if not stage.reduced:
        return PatternKind.ELEMENTWISE
    # In a contraction, each of two operands is reused along a kept axis that the other runs over.
    long = {axis for axis in stage.kept if stage.trips(shapes, [axis]) >= policy.contraction_extent}
    spans = {span & long for span in _spans(stage, refinement)}
    reuses = any(one - other and other - one for one in spans for other in spans)
    return PatternKind.CONTRACTION if reuses else PatternKind.REDUCTION


def _spans(stage: Stage, refinement: Refinement) -> set[frozenset[str]]:
    """The kept axes of each read that moves with the reduction."""
    used = (
        frozenset(name for at in read.subscripts if at is not None for name in at.variables)
        for read in refinement.reads
    )
    return {names.intersection(stage.kept) for names in used if not names.isdisjoint(stage.reduced)}


def _has_large_weights(stage: Stage, refinement: Refinement, shapes: Shapes, policy: Policy) -> bool:
    """Whether all rows meet one large matrix of a fixed size, as in a network's dense layer."""
    spans = _spans(stage, refinement)
    columns = frozenset[str]().union(*(span for span in spans if stage.kept[-1] in span))
    if any(span & columns and span != columns for span in spans):
        return False
    if any(stage.extents[axis].constant is None for axis in (*columns, *stage.reduced)):
        return False
    short, long = sorted((stage.trips(shapes, columns), stage.trips(shapes, stage.reduced)))
    is_large = short * long * stage.node.dtype.itemsize >= policy.large_weights
    return is_large and long <= policy.most_weight_aspect * short


def _memory_order(stage: Stage, read: BufferRead, shapes: Shapes) -> tuple[str, ...]:
    if not is_contiguous(read.source):
        return ()
    order: list[str] = []
    for at in read.subscripts:
        if at is not None:
            axes = [axis for axis in stage.extents if axis in at.variables]
            if len(axes) > 1:
                steps = {axis: at.slope(axis) for axis in axes}
                sizes = {
                    axis: shapes.estimate(step) if step is not None else 0 for axis, step in steps.items()
                }
                axes.sort(key=sizes.__getitem__, reverse=True)
            order += axes
    return tuple(dict.fromkeys(order))
