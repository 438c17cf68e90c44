"""The reasons for two stages to share loops, each with the routes between their loops."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from looptc.fusion.access import route_of_read
from looptc.fusion.elements import extents_of
from looptc.fusion.refine import Refinement
from looptc.fusion.routes import Extents, Route, carry, invert, rearrangement, simplify, spoiled, validate
from looptc.fusion.stages import Stage
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes

# Readers of one array are paired with this many of the readers before them, which keeps links linear.
NEIGHBOURS = 3


@dataclass(frozen=True, eq=False)
class Link:
    """Routes lead from the source's loop to the target's. A vertical link has one for each use of the value.

    `shared` is the array that joins the two: the source itself, an input of both, or nothing.
    """

    kind: Literal["vertical", "input", "horizontal"]
    source: Stage
    target: Stage
    routes: tuple[Route, ...]
    shared: Stage | Node | None

    @cached_property
    def matches(self) -> dict[tuple[str, str], tuple[int, int]]:
        """The pairs of axes that every route joins, with the least and the most that the source is ahead.

        A parked axis of a producer is a reduced one, or one that the consumer reads out of step. It has to
        finish first, so it stays an inner loop: this is fusion by nesting.
        """
        if any(map(spoiled, self.routes)):
            return {}
        source_axes = list(self.source.extents)
        offsets: dict[tuple[str, str], list[int]] = defaultdict(list)
        for route in self.routes:
            arrival = carry(route, loop_of(self.source), take_back=self.kind != "vertical")
            for axis, origin in zip(self.target.extents, arrival.origins, strict=True):
                if origin.offset is not None:
                    offsets[source_axes[min(origin.axes)], axis].append(origin.offset)
        return {pair: (min(by), max(by)) for pair, by in offsets.items() if len(by) == len(self.routes)}

    @cached_property
    def misfit(self) -> str | None:
        """Why the source's whole loop cannot become the target's along the first route."""
        return validate(
            self.routes[0], loop_of(self.source), len(self.source.reduced), len(self.target.reduced)
        )


def loop_of(stage: Stage) -> Extents:
    return tuple(stage.extents.values())


def shape_of(value: Stage | Node, shapes: Shapes) -> Extents:
    """The extents of the value's buffer."""
    return loop_of(value)[: len(value.kept)] if isinstance(value, Stage) else extents_of(value.shape, shapes)


def find_links(refinements: dict[Stage, Refinement], shapes: Shapes) -> list[Link]:
    """The vertical links and the input links."""
    links = []
    readers: dict[Stage | Node, list[tuple[Stage, Route]]] = defaultdict(list)
    for stage, refinement in refinements.items():
        routes: dict[Stage | Node, list[Route]] = defaultdict(list)
        for read in refinement.reads:
            routes[read.source].append(
                route_of_read(read.subscripts, shape_of(read.source, shapes), stage.extents)
            )
        for value, to_loop in routes.items():
            shape = shape_of(value, shapes)
            if isinstance(value, Stage):
                # A reduction's value is its loop without the reduced axes.
                to_value = rearrangement(range(len(shape)), loop_of(value), shape)
                through = dict.fromkeys(to_value + route for route in to_loop)
                links.append(Link("vertical", value, stage, tuple(through), value))
            if all(extent == 1 for extent in shape):
                continue
            for earlier, to_earlier in readers[value][-NEIGHBOURS:]:
                if earlier not in routes:
                    route = simplify(invert(to_earlier) + to_loop[0], loop_of(earlier))
                    links.append(Link("input", earlier, stage, (route,), value))
            readers[value].append((stage, to_loop[0]))
    return links


def horizontal_link(one: Stage, other: Stage) -> Link:
    """With no value between them, the route parks every axis and takes back those that fit.

    Both directions are tried. If neither is valid, the link's `misfit` says why.
    """
    links = []
    for source, target in ((one, other), (other, one)):
        old, new = loop_of(source), loop_of(target)
        route = simplify(rearrangement([None] * len(new), old, new), old, take_back=True)
        links.append(Link("horizontal", source, target, (route,), None))
    return min(links, key=lambda link: (link.misfit is not None, len(link.source.reduced)))
