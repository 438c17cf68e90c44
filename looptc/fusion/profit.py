"""Judges a legal fusion: which of its shared loops are worth having, and whether any is."""

from __future__ import annotations

from math import prod

from looptc.fusion.elements import extents_of
from looptc.fusion.links import Link
from looptc.fusion.policy import Policy
from looptc.fusion.refine import Refinement
from looptc.fusion.shared_loops import SharedLoop
from looptc.fusion.stages import Stage
from looptc.shapes.constraints import Shapes
from looptc.shapes.ranges import estimate


class Profit:
    def __init__(self, refinements: dict[Stage, Refinement], shapes: Shapes, policy: Policy) -> None:
        self.shapes, self.policy = shapes, policy
        self.contractions = {
            stage for stage, refinement in refinements.items() if self._is_contraction(stage, refinement)
        }
        self.two_stage = {
            stage for stage, refinement in refinements.items() if self._is_two_stage(stage, refinement)
        }

    def priority(self, link: Link) -> tuple[bool, int]:
        """Sorts producers before siblings, and large savings before small."""
        return link.kind != "vertical", -self._size(link)

    def judge(
        self,
        link: Link,
        uses: list[Link],
        stages: list[Stage],
        loops: list[SharedLoop],
        free: dict[Stage, list[str]],
        outermost: bool,
    ) -> tuple[list[SharedLoop], str | None]:
        """The loops to share, or the reason to share none."""
        if any(stage.name is not None for stage in stages):
            return [], "a named stage keeps the loops that it was written with"
        if len(stages) > self.policy.most_stages:
            return [], f"a nest holds at most {self.policy.most_stages} stages"
        if not uses:
            if not self.contractions.isdisjoint(stages):
                return [], "a contraction gains more from its own tiles than from a shared input"
            if self._size(link) * 4 < max(link.source.trips(self.shapes), link.target.trips(self.shapes)):
                return [], "the shared input is a small part of the work"
        for use in uses:
            if use.source in self.two_stage and use.target.trips(self.shapes) > self._size(use):
                return [], "the reduction runs in two stages, so that every thread has work"
        loops = self._useful(loops, stages, free, outermost and bool(uses))
        if not loops:
            return [], "the loops that line up differ too much in range, or belong to a contraction's tile"
        for stage in stages:
            shared = {loop.axes[stage][0] for loop in loops}
            kept = [axis for axis in free[stage] if axis not in stage.reduced]
            if kept and kept[-1] in shared and not shared.issuperset(kept):
                return [], "sharing the contiguous axis alone would walk the array across its rows"
        if outermost and max(stage.trips(self.shapes) for stage in stages) >= self.policy.threaded_work:
            shared_trips = stages[0].trips(self.shapes, [loop.axes[stages[0]][0] for loop in loops])
            if shared_trips < self.policy.fewest_shared_trips:
                return [], "the shared loops are too short to divide among threads"
        return loops, None

    def _useful(
        self, loops: list[SharedLoop], stages: list[Stage], free: dict[Stage, list[str]], allow_stencil: bool
    ) -> list[SharedLoop]:
        useful: list[SharedLoop] = []
        for loop in sorted(loops, key=self._reduces):
            if self._breaks_tile(loop):
                continue
            ragged = self._raggedness(loop)
            if ragged:
                innermost = all(loop.axes[stage][0] == free[stage][-1] for stage in stages)
                if not allow_stencil or ragged > self.policy.widest_stencil or (innermost and useful):
                    continue
            useful.append(loop)
            if loop.reach:
                # The rows of a rolling buffer are whole, so the loops inside it are not shared by all.
                break
        return useful

    @staticmethod
    def _reduces(loop: SharedLoop) -> bool:
        return any(axis in stage.reduced for stage, (axis, _) in loop.axes.items())

    def _breaks_tile(self, loop: SharedLoop) -> bool:
        """A contraction keeps its results in registers while it alone runs over its reduced axes."""
        return any(
            axis in stage.reduced or (axis == stage.kept[-1] and self._reduces(loop))
            for stage, (axis, _) in loop.axes.items()
            if stage in self.contractions
        )

    def _raggedness(self, loop: SharedLoop) -> float:
        """By how many iterations the stages' ranges differ."""
        leads = [lead for _, lead in loop.axes.values()]
        ends = [stage.extents[axis] - lead for stage, (axis, lead) in loop.axes.items()]
        gaps = [(end - ends[0]).constant for end in ends]
        known = [gap for gap in gaps if gap is not None]
        if len(known) < len(gaps):
            return float("inf")
        return max(loop.reach, max(leads) - min(leads), max(known) - min(known))

    def _size(self, link: Link) -> int:
        shape = (link.shared.node if isinstance(link.shared, Stage) else link.shared).shape
        return prod(estimate(extent, self.shapes) for extent in extents_of(shape, self.shapes))

    def _is_contraction(self, stage: Stage, refinement: Refinement) -> bool:
        """Whether each of two operands is reused along a kept axis that the other runs over."""
        long = {
            axis for axis in stage.kept if stage.trips(self.shapes, [axis]) >= self.policy.contraction_extent
        }
        used = [
            {name for at in read.subscripts if at is not None for name in at.variables}
            for read in refinement.reads
        ]
        spans = [names & long for names in used if not names.isdisjoint(stage.reduced)]
        return any(one - other and other - one for one in spans for other in spans)

    def _is_two_stage(self, stage: Stage, refinement: Refinement) -> bool:
        if (
            stage in self.contractions
            or stage.trips(self.shapes, stage.reduced) < self.policy.two_stage_extent
        ):
            return False
        along_rows = len(stage.kept) == 1 and any(
            len(read.subscripts) > 1
            and read.subscripts[-1] is not None
            and stage.kept[0] in read.subscripts[-1].variables
            for read in refinement.reads
        )
        return along_rows or stage.trips(self.shapes, stage.kept) < self.policy.fewest_shared_trips
