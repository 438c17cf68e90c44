"""Joins stages into groups that share loops, and then does the same inside each group's loops."""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

from looptc.fusion.links import Link
from looptc.fusion.profit import Profit
from looptc.fusion.routes import Route
from looptc.fusion.shared_loops import SharedLoop, join_loops
from looptc.fusion.stages import Stage


@dataclass(frozen=True)
class Decision:
    """One fusion that was considered. `route` leads from the first value's loop to the second's."""

    kind: str
    fused: bool
    route: Route | None
    reason: str


@dataclass(eq=False)
class Group:
    """Stages, producers first, under the loops that they all share.

    `inner` holds the groups inside those loops, in the order that they run. A lone stage has none.
    """

    stages: list[Stage]
    loops: list[SharedLoop]
    inner: list[Group] = field(default_factory=list)


@dataclass
class _Place:
    """A group's edges to the others, and its rank in a topological order of them."""

    rank: int
    before: set[Group] = field(default_factory=set)
    after: set[Group] = field(default_factory=set)


class Grouper:
    """Groups some stages along the axes that enclosing loops have left free."""

    def __init__(
        self, free: dict[Stage, list[str]], links: list[Link], profit: Profit, outermost: bool
    ) -> None:
        self.free, self.profit, self.outermost = free, profit, outermost
        self.position = {stage: position for position, stage in enumerate(free)}
        self.links = [link for link in links if link.source in free and link.target in free]
        self.group_of = {
            stage: Group([stage], [SharedLoop({stage: (axis, 0)}) for axis in axes])
            for stage, axes in free.items()
        }
        self.places = {group: _Place(rank) for rank, group in enumerate(self.group_of.values())}
        self.incoming: dict[Stage, list[Link]] = defaultdict(list)
        for link in self.links:
            self.incoming[link.target].append(link)
            if link.kind == "vertical":
                source, target = self.group_of[link.source], self.group_of[link.target]
                self.places[source].after.add(target)
                self.places[target].before.add(source)
        self.refusals: dict[Link, str] = {}

    def run(self) -> list[Group]:
        pending = sorted(self.links, key=self.profit.priority)
        while True:
            refused = [link for link in pending if not self._try(link)]
            if len(refused) == len(pending):
                break
            pending = refused
        groups = self._ordered()
        for group in groups:
            if len(group.stages) > 1:
                free = {stage: self._still_free(group, stage) for stage in group.stages}
                links = [link for stage in group.stages for link in self.incoming[stage]]
                group.inner = Grouper(free, links, self.profit, outermost=False).run()
        return groups

    def joined(self, link: Link) -> bool:
        return self.group_of[link.source] is self.group_of[link.target]

    def _still_free(self, group: Group, stage: Stage) -> list[str]:
        taken = {loop.axes[stage][0] for loop in group.loops}
        return [axis for axis in self.free[stage] if axis not in taken]

    def _try(self, link: Link) -> bool:
        first, second = self.group_of[link.source], self.group_of[link.target]
        if first is second:
            return True
        uses = [
            use
            for stage in (*first.stages, *second.stages)
            for use in self.incoming[stage]
            if use.kind == "vertical" and {self.group_of[use.source], self.group_of[stage]} == {first, second}
        ]
        if uses and self.group_of[uses[0].source] is second:
            first, second = second, first
        stages = sorted(first.stages + second.stages, key=self.position.__getitem__)
        loops = join_loops(first.loops, second.loops, uses or [link])
        if not loops:
            self.refusals[link] = "no loop of one lines up with a loop of the other in every use"
            return False
        loops, refusal = self.profit.judge(link, uses, stages, loops, self.free, self.outermost)
        refusal = refusal or self._merge(first, second, Group(stages, loops))
        if refusal:
            self.refusals[link] = refusal
        return not refusal

    def _merge(self, one: Group, other: Group, merged: Group) -> str | None:
        """Replaces the two groups, and repairs the topological order between their ranks."""
        places = self.places
        early, late = sorted((one, other), key=lambda group: places[group].rank)
        followers = self._between(early, late, forward=True)
        if not followers.isdisjoint(places[late].before):
            return "another nest has to run between them"
        leaders = self._between(late, early, forward=False)
        ranks = sorted(places[group].rank for group in (*leaders, *followers, early, late))
        place = places[merged] = _Place(ranks[len(leaders)])
        for moved, free_ranks in ((leaders, ranks), (followers, ranks[len(leaders) + 2 :])):
            for group, rank in zip(sorted(moved, key=lambda g: places[g].rank), free_ranks, strict=False):
                places[group].rank = rank
        place.before = (places[one].before | places[other].before) - {one, other}
        place.after = (places[one].after | places[other].after) - {one, other}
        for edges in [places[g].after for g in place.before] + [places[g].before for g in place.after]:
            edges -= {one, other}
            edges.add(merged)
        del places[one], places[other]
        self.group_of.update(dict.fromkeys(merged.stages, merged))
        return None

    def _between(self, start: Group, end: Group, forward: bool) -> set[Group]:
        """The groups that `start` reaches, among those ranked between the two."""
        low, high = sorted((self.places[start].rank, self.places[end].rank))
        found: set[Group] = set()
        stack = [start]
        while stack:
            place = self.places[stack.pop()]
            for group in place.after if forward else place.before:
                if group not in found and low < self.places[group].rank < high:
                    found.add(group)
                    stack.append(group)
        return found

    def _ordered(self) -> list[Group]:
        """A topological order that stays close to the order of the source."""
        waiting = {group: len(place.before) for group, place in self.places.items()}
        by_position = {self.position[group.stages[0]]: group for group in waiting}
        ready = sorted(position for position, group in by_position.items() if not waiting[group])
        order = []
        while ready:
            order.append(by_position[heapq.heappop(ready)])
            for group in self.places[order[-1]].after:
                waiting[group] -= 1
                if not waiting[group]:
                    heapq.heappush(ready, self.position[group.stages[0]])
        assert len(order) == len(waiting), "fusion made a cycle"
        return order
