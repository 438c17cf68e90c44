"""The reasons for two stages to share loops, each with the routes between their loops."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from looptc.fusion.refine import Refinement
from looptc.fusion.routes import AppendAxis, Route, carry, invert, route_of_read, simplify
from looptc.fusion.stages import Stage
from looptc.graph.nodes import Node

# Readers of one array are paired with this many of the readers before them, which keeps links linear.
NEIGHBOURS = 3


@dataclass(frozen=True)
class Link:
    """`source` comes first. A vertical link has one route for each use of the source's value."""

    kind: Literal["vertical", "input"]
    source: Stage
    target: Stage
    routes: tuple[Route, ...]
    shared: Stage | Node

    def matches(self) -> dict[tuple[str, str], tuple[int, int]]:
        """The pairs of axes that every route joins, with the least and the most that the source is ahead."""
        source_axes, target_axes = list(self.source.extents), list(self.target.extents)
        offsets: dict[tuple[str, str], list[int]] = defaultdict(list)
        for route in self.routes:
            for axis, origin in zip(target_axes, carry(route, len(source_axes)), strict=True):
                if origin is not None:
                    offsets[source_axes[origin[0]], axis].append(origin[1])
        return {pair: (min(by), max(by)) for pair, by in offsets.items() if len(by) == len(self.routes)}


def find_links(refinements: dict[Stage, Refinement]) -> list[Link]:
    links = []
    readers: dict[Stage | Node, list[tuple[Stage, Route]]] = defaultdict(list)
    for stage, refinement in refinements.items():
        routes: dict[Stage | Node, list[Route]] = defaultdict(list)
        for read in refinement.reads:
            routes[read.source].append(route_of_read(read.subscripts, list(stage.extents)))
        for value, to_loop in routes.items():
            if isinstance(value, Stage):
                # A reduction's value is its loop without the reduced axes.
                to_value = invert((AppendAxis(tuple(range(len(value.kept), len(value.extents)))),))
                through = (simplify(to_value + route, len(value.extents)) for route in to_loop)
                links.append(Link("vertical", value, stage, tuple(dict.fromkeys(through)), value))
            for earlier, to_earlier in readers[value][-NEIGHBOURS:]:
                route = simplify(invert(to_earlier) + to_loop[0], len(earlier.extents))
                links.append(Link("input", earlier, stage, (route,), value))
            readers[value].append((stage, to_loop[0]))
    return links
