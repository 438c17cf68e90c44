"""Joins stages into groups that share loops, and then does the same inside each group's loops.

for i: for j: s[i] += x[i, j]               ->   for i:
for i: for j: y[i, j] = x[i, j] / s[i]               for j: s[i] += x[i, j]
                                                     for j: y[i, j] = x[i, j] / s[i]
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from looptc.fusion.kinds import PatternKind
from looptc.fusion.links import Link, horizontal_link
from looptc.fusion.ordering import Ordering
from looptc.fusion.profit import Free, Profit
from looptc.fusion.routes import spoiled
from looptc.fusion.shared_loops import SharedLoop, join_loops
from looptc.fusion.stages import Stage
from looptc.symbolic.index import Index

# A nest is offered to this many earlier nests of the same outer extent, which keeps the offers linear.
_HORIZONTAL_NEIGHBOURS = 2


@dataclass(eq=False)
class Group:
    """Stages, producers first, under the loops that they all share.

    `inner` holds the groups inside those loops, in the order that they run. A lone stage has none.
    """

    stages: list[Stage]
    loops: list[SharedLoop]
    inner: list[Group] = field(default_factory=list)


class Grouper:
    """Groups some stages along the axes that enclosing loops have left free.

    Afterwards `links` holds every link that was considered, and `refusals` a reason for each that failed.
    """

    def __init__(self, free: Free, links: list[Link], profit: Profit, outermost: bool) -> None:
        self.free, self.links, self.profit, self.outermost = free, list(links), profit, outermost
        self.position = {stage: position for position, stage in enumerate(free)}
        self.group_of = {
            stage: Group([stage], [SharedLoop({stage: (axis, 0)}) for axis in axes])
            for stage, axes in free.items()
        }
        self.uses = {(link.source, link.target): link for link in links if link.kind == "vertical"}
        edges = ((self.group_of[source], self.group_of[target]) for source, target in self.uses)
        self.ordering = Ordering(self.group_of.values(), edges)
        self.refusals: dict[Link, str] = {}
        self._refused_between: dict[Link, tuple[Group, Group]] = {}

    def run(self) -> list[Group]:
        refused = self._merge_all(sorted(self.links, key=self.profit.priority))
        if self.outermost:
            # These save no traffic, so they come last and cannot stand in the way of a merge that does.
            horizontal = self._horizontal_links()
            self.links += horizontal
            self._merge_all(horizontal + refused)
        inside: dict[Group, list[Link]] = defaultdict(list)
        for link in self.links:
            if self.group_of[link.source] is self.group_of[link.target]:
                inside[self.group_of[link.source]].append(link)
        for group, links in inside.items():
            free = {stage: self._still_free(group, stage) for stage in group.stages}
            group.inner = Grouper(free, links, self.profit, outermost=False).run()
        return self._ordered()

    def _ordered(self) -> list[Group]:
        return self.ordering.sorted(lambda group: self.position[group.stages[0]])

    def _still_free(self, group: Group, stage: Stage) -> list[str]:
        taken = {loop.axes[stage][0] for loop in group.loops}
        return [axis for axis in self.free[stage] if axis not in taken]

    def _merge_all(self, pending: list[Link]) -> list[Link]:
        """Tries the links until no more succeed, and returns the rest."""
        while True:
            refused = [link for link in pending if not self._try(link)]
            if len(refused) == len(pending):
                return refused
            pending = refused

    def _horizontal_links(self) -> list[Link]:
        """Links each nest's main stage to that of the nest before, and to a few with its outer extent."""
        links = []
        traits = self.profit.traits
        alike: dict[Index, list[Stage]] = defaultdict(list)
        previous: list[Stage] = []
        for group in self._ordered():
            main = max(group.stages, key=lambda stage: (traits[stage].trips, len(stage.reduced)))
            if (
                not main.extents
                or traits[main].kind is PatternKind.OPAQUE
                or any(loop.reach for loop in group.loops)
            ):
                continue
            earlier = alike[next(iter(main.extents.values()))]
            for other in dict.fromkeys(earlier[-_HORIZONTAL_NEIGHBOURS:] + previous):
                if not self.ordering.adjacent(self.group_of[other], group):
                    links.append(horizontal_link(other, main))
            earlier.append(main)
            previous = [main]
        return links

    def _try(self, link: Link) -> bool:
        pair = self.group_of[link.source], self.group_of[link.target]
        if pair[0] is not pair[1]:
            # The answer can change only when one of the two groups has grown.
            if self._refused_between.get(link) == pair:
                return False
            if refusal := self._merge(link, *pair):
                self.refusals[link], self._refused_between[link] = refusal, pair
                return False
        self.refusals.pop(link, None)
        return True

    def _uses(self, first: Group, second: Group) -> list[Link]:
        pairs = ((source, target) for source in first.stages for target in second.stages)
        return [self.uses[pair] for pair in pairs if pair in self.uses]

    def _merge(self, link: Link, first: Group, second: Group) -> str | None:
        """Merges the groups, or says why not."""
        uses = []
        if self.ordering.adjacent(first, second):
            uses = self._uses(first, second)
            if not uses:
                first, second, uses = second, first, self._uses(second, first)
        if link.kind == "horizontal" and not uses and link.misfit:
            return link.misfit
        if objection := self.profit.objection(link, uses, first.stages, second.stages, self.outermost):
            return objection
        loops = join_loops(first.loops, second.loops, uses or [link])
        if not loops:
            return _why_no_loops(uses or [link])
        stages = sorted(first.stages + second.stages, key=self.position.__getitem__)
        loops, refusal = self.profit.choose_loops(loops, stages, self.free, self.outermost, bool(uses))
        merged = Group(stages, loops)
        refusal = refusal or self.ordering.merge(first, second, merged)
        if not refusal:
            self.group_of.update(dict.fromkeys(stages, merged))
        return refusal


def _why_no_loops(links: list[Link]) -> str:
    for link in links:
        if unsupported := next(filter(None, map(spoiled, link.routes)), None):
            return unsupported.reason
        if link.kind == "vertical" and not link.source.kept:
            return "the value is a single number, which has to be complete before its consumer's loop starts"
        if not link.matches and len(link.routes) > 1:
            return "the value's uses take different routes, and no axis lines up in all of them"
        if not link.matches:
            return "no axis of one loop runs in step with an axis of the other"
    return "the axes that line up are not among those that each already shares with other stages"
