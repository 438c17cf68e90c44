"""Judges the input and horizontal merges, in which no value passes from one group to the other."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from looptc.fusion.kinds import PatternKind
from looptc.fusion.links import Link
from looptc.fusion.policy import Policy
from looptc.fusion.stages import Stage
from looptc.fusion.traits import Traits
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index, product


class Siblings:
    def __init__(self, traits: dict[Stage, Traits], shapes: Shapes, policy: Policy) -> None:
        self.traits, self.shapes, self.policy = traits, shapes, policy

    def refusal(self, link: Link, source: Sequence[Stage], target: Sequence[Stage]) -> str | None:
        """Why two nests should stay apart. `source` and `target` are the stages of their groups."""
        policy, ours, theirs = self.policy, self._inputs(source), self._inputs(target)
        total, shared = len(ours) + len(theirs), len(ours & theirs)
        own_extents, other_extents = _reduced_extents(source), _reduced_extents(target)
        if (
            any(extent.constant is None for extent in own_extents + other_extents)
            and total - shared > policy.most_unshared_inputs
            and Fraction(shared, total) < policy.least_shared_inputs
        ):
            return (
                f"a reduction's extent is symbolic, and they share {shared} of {total} inputs: less than "
                f"{policy.least_shared_inputs} of them, with more than {policy.most_unshared_inputs} others"
            )
        if link.kind == "input":
            return None
        if not shared and not (own_extents and other_extents):
            longest = max((extent.constant or 0 for extent in own_extents + other_extents), default=0)
            if longest > policy.longest_joined_reduction:
                return (
                    f"they share no input, and the reduction's extent of {longest} "
                    f"is above {policy.longest_joined_reduction}"
                )
        stages = (*source, *target)
        streams = len(ours | theirs) + sum(not stage.reduced for stage in stages)
        if streams > policy.most_streams:
            return f"the nest would walk {streams} arrays at once, which is more than {policy.most_streams}"
        if max(self.traits[stage].trips for stage in stages) >= policy.threaded_work and not self._alike(
            link
        ):
            return "they walk memory in different ways, so each is faster with its own schedule"
        return None

    def _inputs(self, stages: Sequence[Stage]) -> set[Stage | Node]:
        """The distinct arrays that the stages read from outside their group. Scalars do not count."""
        arrays = {
            read.source for stage in stages for read in self.traits[stage].reads if _is_array(read.source)
        }
        return arrays.difference(stages)

    def _alike(self, link: Link) -> bool:
        """Whether one choice of vector loop and width suits both. All that a merge saves is a launch."""
        source, target = link.source, link.target
        if source.node.dtype.itemsize != target.node.dtype.itemsize:
            return False
        if list(source.extents.values()) != list(target.extents.values())[: len(source.extents)]:
            return False
        if len(source.extents) < len(target.extents) and not target.reduced:
            return False
        return self._streams(source) and self._streams(target)

    def _streams(self, stage: Stage) -> bool:
        """Whether the stage reads in the order of its loops, in runs that fill vectors."""
        traits, axes = self.traits[stage], list(stage.extents)
        if traits.kind is PatternKind.REDUCTION and traits.two_stage and stage.kept:
            return False
        for read in traits.reads:
            moving = [
                at.atom if at is not None else None for at in read.subscripts if at is None or at.variables
            ]
            if moving != [axis for axis in axes if axis in moving]:
                return False
        # Short rows still fill vectors if the loops can be walked as one.
        flat = not stage.reduced and len(traits.walks) == sum(_is_array(read.source) for read in traits.reads)
        return flat or stage.trips(self.shapes, axes[-1:]) >= self.policy.shortest_run


def _is_array(value: Stage | Node) -> bool:
    return any(dim != 1 for dim in (value.node if isinstance(value, Stage) else value).shape)


def _reduced_extents(stages: Sequence[Stage]) -> list[Index]:
    return [product(stage.extents[axis] for axis in stage.reduced) for stage in stages if stage.reduced]
