"""Draws a fused graph: a band for each group, in the order in which they run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from looptc.fusion.fuse import Fused
from looptc.fusion.groups import Group
from looptc.fusion.stages import is_array
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.support.walk import postorder
from looptc.tools.view.graph_text import node_name, node_options, node_type
from looptc.tools.view.layers import Box, lay_out
from looptc.tools.view.markup import Markup, shortened, svg, tag

_ROW, _BOX, _MARGIN = 52, 32, 26
# The widths of a character in the two sizes of the monospaced font.
_WIDE, _NARROW = 6.7, 5.5
_HUES = ("blue", "green", "violet", "teal")
_VIEWS = (nodes.TransposeView, nodes.ReshapeView, nodes.SliceView, nodes.Reindex)


@dataclass(eq=False)
class _Box:
    """A node in a group, or with no group an array in memory. A recomputed node has several boxes."""

    node: Node
    group: int | None
    is_stored: bool
    title: str
    detail: str
    place: Box


class GraphPicture:
    """It holds the first `most` operations. `hidden` counts the rest."""

    def __init__(self, fused: Fused, most: int) -> None:
        self._fused, self._shapes = fused, fused.graph.shapes
        self._boxes: list[_Box] = []
        self._edges: list[tuple[_Box, _Box]] = []
        self._in_memory: dict[Node, _Box] = {}
        self._bands: list[range] = []
        self.hidden = 0
        for number, group in enumerate(fused.groups):
            members = _members(group)
            room = max(most - len(self._boxes), 0)
            self.hidden += len(members[room:])
            if members[:room]:
                self._add_group(number, members[:room], {stage.node for stage in group.stages})

    def __len__(self) -> int:
        return len(self._boxes)

    def _add_group(self, number: int, members: Sequence[Node], stored: set[Node]) -> None:
        top = self._bands[-1].stop if self._bands else 0
        own: dict[Node, _Box] = {}
        operands = {node: [] if is_array(node) else _operands(node) for node in members}
        for source in dict.fromkeys(source for sources in operands.values() for source in sources):
            if source not in operands and source not in self._in_memory:
                self._in_memory[source] = self._box(source, None, True, top)
        top = max((box.place.row + 1 for box in self._boxes), default=0)
        for node in members:
            sources = [own.get(source) or self._in_memory[source] for source in operands[node]]
            row = max([top, *(source.place.row + 1 for source in sources)])
            own[node] = self._box(node, number, node in stored, row)
            self._edges += [(source, own[node]) for source in sources]
        self._in_memory |= {node: box for node, box in own.items() if node in stored}
        self._bands.append(range(top, max(box.place.row for box in own.values()) + 1))

    def _box(self, node: Node, group: int | None, is_stored: bool, row: int) -> _Box:
        literals = [
            node_name(s) for s in map(_unbroadcast, node.inputs) if isinstance(s.operation, nodes.Literal)
        ]
        title = shortened(" ".join([node_name(node), *literals]), 22)
        detail = shortened(node_type(node, self._shapes), 30)
        place = Box(row, max(len(title) * _WIDE, len(detail) * _NARROW) + 14)
        self._boxes.append(_Box(node, group, is_stored, title, detail, place))
        return self._boxes[-1]

    def svg(self, refusals: Mapping[Node, Sequence[int]]) -> Markup:
        """`refusals` gives the numbers to show on each node."""
        paths = lay_out([box.place for box in self._boxes], [(a.place, b.place) for a, b in self._edges])
        places = [*(box.place for box in self._boxes), *(place for path in paths for place in path)]
        titles = [self._band_title(number) for number in range(len(self._bands))]
        # The bands' titles have a column to themselves, where no edge crosses them.
        left = max((len(line) for title in titles for line in title), default=0) * _NARROW + _MARGIN
        width = left + max((place.x + place.width / 2 for place in places), default=0) + _MARGIN
        for place in set(places):
            place.x += left
        parts: list[Markup] = []
        for number, (band, title) in enumerate(zip(self._bands, titles, strict=True)):
            top, hue = self._y(band.start) - _BOX / 2 - 8, _HUES[number % len(_HUES)]
            height = self._y(band.stop - 1) + _BOX / 2 + 8 - top
            parts.append(tag(f"rect.area.{hue}", x=0, y=top, width=width, height=height, rx=8))
            parts.append(tag(f"text.start.strong.solid.{hue}", f"group {number + 1}", x=8, y=top + 13))
            parts += (
                tag("text.start.small.faint", t, x=8, y=top + 15 + 11 * k) for k, t in enumerate(title) if k
            )
        for (source, target), path in zip(self._edges, paths, strict=True):
            parts.append(self._edge(path, source.group not in (None, target.group)))
        parts += (self._draw(box, refusals.get(box.node, ())) for box in self._boxes)
        height = self._y(max((place.row for place in places), default=0)) + _BOX / 2 + 10
        return svg(width, height, "The graph, in its fused groups", parts)

    def _y(self, row: int) -> float:
        return _BOX / 2 + 10 + row * _ROW + 8 * sum(band.start <= row for band in self._bands)

    def _band_title(self, number: int) -> list[str]:
        group = self._fused.groups[number]
        stage = group.stages[-1]
        extents = [self._shapes.show(stage.extents[loop.axes[stage][0]]) for loop in group.loops]
        loops = (
            [f"loop{'s' * (len(extents) > 1)} over", shortened(" x ".join(extents), 20)] if extents else []
        )
        return [f"group {number + 1}  ", *loops]

    def _edge(self, path: Sequence[Box], through_memory: bool) -> Markup:
        outline = f"M{path[0].x:.0f} {self._y(path[0].row) + _BOX / 2:.0f}"
        for upper, lower in pairwise(path):
            start, end = self._y(upper.row) + _BOX / 2, self._y(lower.row) - _BOX / 2
            # An edge arrives on its own side of a box.
            x = min(max(upper.x, lower.x - lower.width / 3), lower.x + lower.width / 3)
            outline += f"C{upper.x:.0f} {end - 6:.0f} {x:.0f} {start + 2:.0f} {x:.0f} {end:.0f}"
            outline += "m-3 -4l3 4l3 -4" if lower.width else f"v{_BOX}"
        return tag("path.stroke.heavy.amber" if through_memory else "path.stroke.grey", d=outline)

    def _draw(self, box: _Box, refusals: Sequence[int]) -> Markup:
        node, x, y, width = box.node, box.place.x, self._y(box.place.row), box.place.width
        hue = "grey" if box.group is None else _HUES[box.group % len(_HUES)]
        style = "heavy" if box.is_stored else "dashed.hollow" if isinstance(node.operation, _VIEWS) else ""
        style = "" if box.group is None else style
        about = " ".join([node_name(node), *node_options(node, self._shapes)])
        parts = [
            tag("title", shortened(f"{about}\n{node.where or ''}".strip(), 300)),
            tag(f"rect.shape.{hue}.{style}", x=x - width / 2, y=y - _BOX / 2, width=width, height=_BOX, rx=6),
            tag("text.strong" if box.is_stored else "text", box.title, x=x, y=y - 6),
            tag("text.small.faint", box.detail, x=x, y=y + 7),
        ]
        if refusals and box.is_stored:
            numbers = shortened(",".join(map(str, refusals)), 6)
            parts.append(
                tag("text.end.strong.solid.red", f"✕{numbers}", x=x - width / 2 - 3, y=y - _BOX / 2 + 2)
            )
        return tag("g", parts)


def _members(group: Group) -> list[Node]:
    """The nodes that the group computes, operands first."""
    found: dict[Node, None] = {}
    for stage in group.stages:

        def computed(node: Node, stored: Mapping[Node, object] = stage.sources) -> Iterator[Node]:
            return (source for source in _operands(node) if source not in stored and not is_array(source))

        found |= dict.fromkeys([stage.node] if stage.is_copy else postorder([stage.node], computed))
    return list(found)


def _operands(node: Node) -> list[Node]:
    """Broadcasts and numbers would double the boxes and say little, so they get none."""
    sources = dict.fromkeys(map(_unbroadcast, node.inputs))
    return [source for source in sources if not isinstance(source.operation, nodes.Literal)]


def _unbroadcast(node: Node) -> Node:
    return node.inputs[0] if isinstance(node.operation, nodes.Broadcast) else node
