"""Lists every fusion that was considered, as decisions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from looptc.fusion.access import route_of_read
from looptc.fusion.choose import Staging
from looptc.fusion.decisions import Decision, describe
from looptc.fusion.elements import NodeElement, extents_of
from looptc.fusion.groups import Grouper
from looptc.fusion.links import Link, loop_of
from looptc.fusion.refine import Refinement
from looptc.fusion.routes import Extents, Reshape, Route, simplify
from looptc.fusion.stages import Stage
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index


def record_decisions(
    staging: Staging, refinements: dict[Stage, Refinement], grouper: Grouper, shapes: Shapes
) -> tuple[Decision, ...]:
    """What became of each value, producers first, and then of each pair of stages."""
    recorder = _Recorder(staging, refinements, grouper, shapes)
    return (*recorder.values(), *recorder.links())


@dataclass(frozen=True)
class _Recorder:
    staging: Staging
    refinements: dict[Stage, Refinement]
    grouper: Grouper
    shapes: Shapes

    def values(self) -> Iterator[Decision]:
        costs = self.staging.costs
        copies: dict[Node, list[tuple[Stage, NodeElement]]] = defaultdict(list)
        readers: dict[Node, Stage] = {}
        for stage in self.staging.stages:
            for element in stage.computed:
                if element.node is not stage.node:
                    copies[element.node].append((stage, element))
            for node in stage.sources:
                readers.setdefault(node, stage)
        refusals = {stage.node: reason for stage, reason in self.staging.refusals.items()}
        for node in costs.order:
            if node in refusals and node in readers:
                reason = partial(str, refusals[node])
                yield Decision("recompute", False, node, readers[node].node, lambda: None, reason)
            # A view is no work: it shows in the routes of the values that pass through it.
            if node not in copies or not node.inputs or costs.kinds[node].is_view:
                continue
            if costs.roots[node] is not node:
                reason = partial(str, "every use leads there by elementwise work, so it is never stored")
                yield Decision("vertical", True, node, costs.roots[node], tuple, reason)
                continue
            count = len(copies[node])
            for stage, element in dict(copies[node]).items():
                route, reason = partial(self._inlined_route, stage, element), partial(_why_inlined, count)
                yield Decision(
                    "vertical" if count == 1 else "recompute", True, node, stage.node, route, reason
                )

    def links(self) -> Iterator[Decision]:
        for link in self.grouper.links:
            if link.kind == "vertical" and link.target.is_copy:
                continue
            refusal = self.grouper.refusals.get(link)
            reason = partial(self._why_joined, link) if refusal is None else partial(str, refusal)
            route = partial(self._link_route, link)
            yield Decision(link.kind, refusal is None, link.source.node, link.target.node, route, reason)

    def _inlined_route(self, stage: Stage, element: NodeElement) -> Route:
        shape = extents_of(element.node.shape, self.shapes)
        route, extents = self._to_loop(stage, list(zip(element.subscripts, shape, strict=True)))
        return self._as_written(route, extents, stage)

    def _link_route(self, link: Link) -> Route | None:
        if link.kind == "horizontal" and link.misfit:
            return None
        source, original = link.source, self.refinements[link.source].original
        # The loop as written runs over the whole value, of which the stage may compute only a window.
        names = iter(original)
        dimensions = []
        for window, axes, extent in zip(
            source.windows, source.layout, extents_of(source.node.shape, self.shapes), strict=True
        ):
            dimensions.append(
                (window.start + Index.of(next(names)) * window.step if axes else window.start, extent)
            )
        dimensions += [(Index.of(name), original[name]) for name in names]
        route, extents = self._to_loop(source, dimensions)
        return self._as_written(route + link.routes[0], extents, link.target)

    def _to_loop(self, stage: Stage, dimensions: list[tuple[Index, Index]]) -> tuple[Route, Extents]:
        """The route to the stage's refined loop from some dimensions, each a subscript and an extent."""
        real = [(at, extent) for at, extent in dimensions if extent != 1]
        ranges, values = stage.ranges(self.shapes), self.refinements[stage].values
        shape = tuple(extent for _, extent in real)
        subscripts = [ranges.simplify(at.substitute(values)) for at, _ in real]
        return route_of_read(subscripts, shape, stage.extents), shape

    def _as_written(self, route: Route, source: Extents, target: Stage) -> Route:
        """Continues a route from the target's refined loop to its written one, in the user's names."""
        written = Reshape(loop_of(target), tuple(self.refinements[target].original.values()))
        return tuple(
            replace(step, **{field.name: self._labelled(getattr(step, field.name)) for field in fields(step)})
            for step in simplify((*route, written), source)
        )

    def _labelled(self, value: Any) -> Any:
        if isinstance(value, Index):
            return value.substitute({name: Index.of(label) for name, label in self.shapes.labels.items()})
        return tuple(map(self._labelled, value)) if isinstance(value, tuple) else value

    def _why_joined(self, link: Link) -> str:
        loops, groups = [], [self.grouper.group_of[link.source]]
        while group := next((g for g in groups if link.source in g.stages and link.target in g.stages), None):
            loops += group.loops
            groups = group.inner
        extents = [str(self._labelled(link.target.extents[loop.axes[link.target][0]])) for loop in loops]
        text = f"they share the loop{'s' * (len(loops) > 1)} over {' x '.join(extents)}"
        if link.kind == "input" and link.shared is not None:
            shared = link.shared.node if isinstance(link.shared, Stage) else link.shared
            return f"both read {describe(shared)}, and {text}"
        if link.kind == "vertical" and any(loop.reach for loop in loops):
            return f"{text}, and the producer runs ahead in a rolling buffer"
        if link.kind == "vertical" and len(loops) < len(link.source.extents):
            return f"{text}, and the producer's other loops are nested inside"
        return text


def _why_inlined(copies: int) -> str:
    if copies == 1:
        return "it has one use, so it is computed there and never stored"
    return f"computing it at each of its {copies} uses costs less than storing it"
