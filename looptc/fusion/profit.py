"""Judges a legal fusion: which of its shared loops are worth having, and whether any is."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import inf, prod
from typing import TypeAlias

from looptc.fusion.kinds import PatternKind
from looptc.fusion.links import Link, shape_of
from looptc.fusion.policy import Policy
from looptc.fusion.shared_loops import SharedLoop
from looptc.fusion.siblings import Siblings
from looptc.fusion.stages import Stage
from looptc.fusion.traits import Traits
from looptc.graph.nodes import ChunkReduce
from looptc.symbolic.constraints import Shapes
from looptc.targets.cpu import SHUFFLED_STEP

# Work or data that is less than one part in this many of a nest's does not get to shape its loops.
_MINOR = 4

# For each stage, the axes that enclosing loops have left free.
Free: TypeAlias = dict[Stage, list[str]]


class Profit:
    def __init__(self, traits: dict[Stage, Traits], shapes: Shapes, policy: Policy) -> None:
        self.traits, self.shapes, self.policy = traits, shapes, policy
        self.siblings = Siblings(traits, shapes, policy)
        # The trips of the largest stage that each stage leads to, itself included.
        self.ahead = {stage: own.trips for stage, own in traits.items()}
        for stage in reversed(traits):
            for source in stage.sources.values():
                self.ahead[source] = max(self.ahead[source], self.ahead[stage])

    def priority(self, link: Link) -> tuple[bool, int, bool]:
        """Sorts producers before siblings, and large savings before small.

        A reduction's small epilogue waits among the siblings, since joining it leaves the reduced loops
        unshared, which may be the ones that would read a large input only once.
        """
        is_epilogue = self.ahead[link.target] * _MINOR < self.traits[link.source].trips
        return link.kind != "vertical" or is_epilogue, -self._size(link), link.kind != "vertical"

    def objection(
        self, link: Link, uses: list[Link], source: Sequence[Stage], target: Sequence[Stage], outermost: bool
    ) -> str | None:
        """A reason to keep two groups apart, whichever loops they could share."""
        if any(stage.name is not None for stage in (*source, *target)):
            return "a named stage keeps the loops that it was written with"
        if len(source) + len(target) > self.policy.most_stages:
            return f"a nest holds at most {self.policy.most_stages} stages"
        sizes = [sum(stage.instructions for stage in side) for side in (source, target)]
        if all(sizes) and sum(sizes) > self.policy.most_instructions:
            return f"together they would have more than {self.policy.most_instructions} instructions"
        for use in uses:
            if self.traits[use.source].two_stage and self.traits[use.target].trips > self._size(use):
                return "the reduction runs in two stages, partial and final, so that every thread has work"
            if _is_chunked(use.source) and not _is_chunked(use.target) and self._combines(use):
                return "the chunks are reduced on their own, so that every thread has work"
        if uses:
            return None
        if any(self.traits[stage].kind is PatternKind.CONTRACTION for stage in (*source, *target)):
            return "a contraction gains more from its own tiles than from a sibling"
        work = max(self.traits[link.source].trips, self.traits[link.target].trips)
        if link.kind == "input" and self._size(link) * _MINOR < work:
            return "the shared input is a small part of the work"
        return self.siblings.refusal(link, source, target) if outermost else None

    def choose_loops(
        self, loops: list[SharedLoop], stages: list[Stage], free: Free, outermost: bool, passes_values: bool
    ) -> tuple[list[SharedLoop], str | None]:
        """The loops to share, or the reason to share none."""
        useful: list[SharedLoop] = []
        reason = None
        for loop in sorted(loops, key=_reduces):
            if flaw := self._flaw(loop, useful, free, allow_stencil=outermost and passes_values):
                reason = reason or flaw
                continue
            useful.append(loop)
            if loop.reach:
                # The rows of a rolling buffer are whole, so the loops inside it are not shared by all.
                break
        while (across := self._across_rows(useful, stages, free)) is not None:
            useful.remove(across)
            reason = "sharing an inner axis without the outer ones would walk an array across its rows"
        if not useful:
            return [], reason
        for stage in (stage for stage in stages if self.traits[stage].has_large_weights):
            shared = {loop.axes[stage][0] for loop in useful}
            if any(axis in free[stage] and axis not in shared for axis in stage.kept):
                return [], "a product with large weights gains more from its own blocks than from shared rows"
        if outermost and max(self.traits[stage].trips for stage in stages) >= self.policy.threaded_work:
            shared_trips = stages[0].trips(self.shapes, [loop.axes[stages[0]][0] for loop in useful])
            if shared_trips < self.policy.fewest_shared_trips:
                return [], "the shared loops are too short to divide among threads"
        return useful, None

    def _flaw(self, loop: SharedLoop, outer: list[SharedLoop], free: Free, allow_stencil: bool) -> str | None:
        """Why the loop should not be shared inside the `outer` ones."""
        ragged = _raggedness(loop)
        for stage, (axis, _) in loop.axes.items():
            # A contraction keeps a whole tile in registers while it alone runs over its reduced axes.
            if self.traits[stage].kind is PatternKind.CONTRACTION and (
                ragged or axis in stage.reduced or (axis == stage.kept[-1] and _reduces(loop))
            ):
                return "the loops that line up belong to a contraction's tile"
        if not ragged:
            return None
        # Parts of a concatenation are offset by as much as they are long, and so have little in common.
        shortest = min(stage.extents[axis].constant or inf for stage, (axis, _) in loop.axes.items())
        if not allow_stencil or ragged > min(self.policy.widest_stencil, shortest - 1):
            return "the loops that line up differ too much in range"
        if outer:
            stage = max(loop.axes, key=lambda stage: stage.trips(self.shapes, stage.kept))
            taken = {shared.axes[stage][0] for shared in outer}
            slab = stage.trips(
                self.shapes, [axis for axis in stage.kept if axis in free[stage] and axis not in taken]
            )
            row = slab // max(1, stage.trips(self.shapes, [loop.axes[stage][0]]))
            if row < self.policy.shortest_run and slab <= self.policy.cached_slab:
                return "whole rows fill vectors better than a window that slides along them"
        return None

    def _across_rows(self, loops: list[SharedLoop], stages: list[Stage], free: Free) -> SharedLoop | None:
        """A loop whose iterations would each pick short runs from many rows of some array."""
        walks = list(self._walks(stages, free))
        for stage, is_read, axes in walks:
            shared = {loop.axes[stage][0]: loop for loop in loops}
            last = self._picks_short_runs(stage, axes, shared)
            if last is None:
                continue
            # The scheduler can run a shared contiguous axis in lanes, and so read whole rows, unless those
            # lanes would go across the rows of another stage's array.
            is_contiguous = is_read and last == axes[-1] and last not in stage.reduced
            if not is_contiguous or any(
                self._strides(shared[last], other, order, loops) for other, _, order in walks
            ):
                return shared[last]
        return None

    def _walks(self, stages: list[Stage], free: Free) -> Iterator[tuple[Stage, bool, list[str]]]:
        """The free axes, in memory's order, of each stage's result and of what it reads from outside."""
        for stage in stages:
            traits = self.traits[stage]
            yield stage, False, [axis for axis in stage.kept if axis in free[stage]]
            # A contraction packs what it reads.
            for read, order in () if traits.kind is PatternKind.CONTRACTION else traits.walks:
                if read.source not in stages:
                    yield stage, True, [axis for axis in order if axis in free[stage]]

    def _strides(self, loop: SharedLoop, stage: Stage, axes: list[str], loops: list[SharedLoop]) -> bool:
        """Whether a long run of the stage's own lies inside each of the loop's iterations."""
        axis, shared = loop.axes[stage][0], {other.axes[stage][0] for other in loops}
        inside = axes[axes.index(axis) + 1 :] if axis in axes else []
        return stage.trips(self.shapes, [one for one in inside if one not in shared]) > SHUFFLED_STEP

    def _picks_short_runs(self, stage: Stage, axes: list[str], shared: Collection[str]) -> str | None:
        """The innermost shared axis, if a short run lies inside it and many unshared rows outside."""
        position = max((k for k, axis in enumerate(axes) if axis in shared), default=0)
        rows = prod(stage.extents[axis].constant or inf for axis in axes[:position] if axis not in shared)
        is_short = stage.trips(self.shapes, axes[position + 1 :]) < self.policy.shortest_run
        return axes[position] if rows > self.policy.longest_column and is_short else None

    def _combines(self, use: Link) -> bool:
        return bool(use.target.reduced) or self.traits[use.target].trips < self._size(use)

    def _size(self, link: Link) -> int:
        shape = (0,) if link.shared is None else map(self.shapes.estimate, shape_of(link.shared, self.shapes))
        return prod(shape)


def _is_chunked(stage: Stage) -> bool:
    return isinstance(stage.node.operation, ChunkReduce)


def _reduces(loop: SharedLoop) -> bool:
    return any(axis in stage.reduced for stage, (axis, _) in loop.axes.items())


def _raggedness(loop: SharedLoop) -> float:
    """By how many iterations the stages' ranges differ."""
    leads = [lead for _, lead in loop.axes.values()]
    extents = [stage.extents[axis] for stage, (axis, _) in loop.axes.items()]
    gaps = [0 if extent == extents[0] else (extent - extents[0]).constant for extent in extents]
    ends = [gap - lead for gap, lead in zip(gaps, leads, strict=True) if gap is not None]
    if len(ends) < len(gaps):
        return inf
    return max(loop.reach, max(leads) - min(leads), max(ends) - min(ends))
