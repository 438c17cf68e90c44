"""Draws an iteration space, and says in words what it shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import hypot

from looptc.tools.view.markup import Markup, aligned, card, prose, svg, tag
from looptc.tools.view.space import Arrow, Point, Space

_PITCH, _RADIUS = 40, 10
_TILE_HUES = ("green", "violet", "amber", "teal")
_MOST_DISTANCES = 6
_MEANINGS = {
    "flow": "reads what its tail wrote to `{}`",
    "anti": "overwrites what its tail read from `{}`",
    "output": "overwrites what its tail wrote to `{}`",
    "possible": "may touch the same element of `{}`",
    "reduction": "updates the same element of `{}`, in any order",
}


class SpacePicture:
    """What `Schedule.plot` returns: a picture in a notebook, and a grid of numbers in a terminal."""

    def __init__(self, function: str, space: Space) -> None:
        self._function, self._space = function, space
        self._window = [range(min(values), max(values) + 1) for values in zip(*space.steps, strict=True)]
        # Two iterations may depend on each other in several ways. The first kind that applies is drawn.
        by_kind = sorted(space.arrows, key=lambda arrow: list(_MEANINGS).index(arrow.kind))
        self._arrows = list({(arrow.tail, arrow.head): arrow for arrow in reversed(by_kind)}.values())
        self._left = 30 + 7 * max(len(str(row)) for row in self._window[0])

    def __repr__(self) -> str:
        space, (rows, columns) = self._space, self._window
        grid = [["\\".join(space.names), *map(str, columns)]]
        grid += [[str(row), *(str(space.steps.get((row, column), "")) for column in columns)] for row in rows]
        lines = aligned(grid, least=3) + [f"{' '.join(labels)}: {text}" for _, labels, text in self._key()]
        return "\n".join([*lines, self._verdict(), *self._remarks(), *(f"\n{x}" for x in space.producers)])

    def _repr_html_(self) -> str:
        space, (rows, columns) = self._space, self._window
        width, height = self._xy((rows[-1], columns[-1]))
        parts = [self._tiles(), self._axes(), map(self._arrow, self._arrows), self._points()]
        picture = svg(
            width + _PITCH * 0.6, height + _PITCH * 0.6, "The iterations and their dependences", parts
        )
        key = [
            tag("div.item", ([tag(f"span.badge.{hue}", label), " "] for label in labels), prose(meaning))
            for hue, labels, meaning in self._key()
        ]
        words = [
            tag("div.item", prose(self._verdict())),
            key,
            tag("div.item.faint", prose(" ".join(self._remarks()))),
        ]
        facts = [f"loops {' and '.join(space.names)}"]
        windows = (producer.html() for producer in space.producers)
        return card(
            self._function, "iteration space", facts, tag("div.beside", picture, tag("div", words)), windows
        )

    def _verdict(self) -> str:
        space = self._space
        if space.backwards:
            along = " and ".join(f"`{name}`" for name in space.backwards)
            return f"A dependence points backwards along {along}, so tiles cannot be rectangles here."
        if not space.is_complete:
            return "There are too many dependences to follow."
        if space.has_neighbours:
            return "No arrow points backwards, but dependences through the outer loop's other blocks may."
        return "No dependence points backwards, so rectangular tiles keep them all in order."

    def _remarks(self) -> Iterator[str]:
        space = self._space
        yield "The numbers give the order of execution, and equal ones may run together."
        if len(set(space.tiles.values())) > 1:
            yield f"It passes through {len(set(space.tiles.values()))} tiles."
        if space.fixed:
            yield f"Shown for {', '.join(f'`{name} = {value}`' for name, value in space.fixed.items())}."
        if self._window != space.whole:
            spans = (
                f"`{n}` from {v.start} to {v[-1]}" for n, v in zip(space.names, space.whole, strict=True)
            )
            yield f"This is a part of {' and '.join(spans)}."
        if space.hidden:
            yield f"A point stands for every iteration of {', '.join(f'`{name}`' for name in space.hidden)}."
        if not space.is_complete:
            yield "Some arrows are left out."

    def _key(self) -> Iterator[tuple[str, list[str], str]]:
        """A colour, some distances from tail to head, and what the arrows of those distances mean."""
        groups: dict[tuple[str, str], list[Point]] = defaultdict(list)
        seen: set[tuple[str, Point]] = set()
        for arrow in sorted(self._arrows, key=lambda arrow: list(_MEANINGS).index(arrow.kind)):
            hue, distance = _hue(arrow), _distance(arrow)
            if (hue, distance) not in seen:
                seen.add((hue, distance))
                groups[hue, _MEANINGS[arrow.kind].format(arrow.array)].append(distance)
        for (hue, meaning), distances in groups.items():
            labels = [str(distance) for distance in sorted(distances, key=lambda d: (hypot(*d), d))]
            more = len(labels) - _MOST_DISTANCES
            yield (
                hue,
                labels[:_MOST_DISTANCES] + [f"and {more} more"] * (more > 0),
                f"an arrow's head {meaning}",
            )

    def _xy(self, point: Point) -> tuple[float, float]:
        row, column = (at - values.start for at, values in zip(point, self._window, strict=True))
        return self._left + (column + 0.5) * _PITCH, 34 + (row + 0.5) * _PITCH

    def _axes(self) -> Iterator[Markup]:
        (rows, columns), (down, across) = self._window, self._space.names
        yield tag("text.start.strong", f"{across} →", x=self._left + 6, y=8)
        yield tag("text.start.strong", f"{down} ↓", x=0, y=25)
        stride = 1 + max(len(str(column)) for column in columns) // 7
        for column in columns[::stride]:
            yield tag("text.small.faint", str(column), x=self._xy((0, column))[0], y=25)
        for row in rows:
            yield tag("text.end.small.faint", str(row), x=self._left - 6, y=self._xy((row, 0))[1])

    def _tiles(self) -> Iterator[Markup]:
        members: dict[tuple[int, ...], list[Point]] = defaultdict(list)
        for point, tile in self._space.tiles.items():
            members[tile].append(point)
        hues: dict[Point, str] = {}
        for points in members.values() if len(members) > 1 else ():
            beside = {hues.get((r + dr, c + dc)) for r, c in points for dr in (-1, 0, 1) for dc in (-1, 0, 1)}
            hue = next((hue for hue in _TILE_HUES if hue not in beside), "grey")
            hues |= dict.fromkeys(points, hue)
            area = border = ""
            for row, column in points:
                x, y = (round(at - _PITCH / 2) for at in self._xy((row, column)))
                area += f"M{x} {y}h{_PITCH}v{_PITCH}h-{_PITCH}z"
                sides = {
                    (row - 1, column): f"M{x} {y}h{_PITCH}",
                    (row + 1, column): f"M{x} {y + _PITCH}h{_PITCH}",
                    (row, column - 1): f"M{x} {y}v{_PITCH}",
                    (row, column + 1): f"M{x + _PITCH} {y}v{_PITCH}",
                }
                border += "".join(side for neighbour, side in sides.items() if neighbour not in points)
            yield tag(f"path.tile.{hue}", d=area)
            yield tag("path.stroke.grey", d=border)

    def _points(self) -> Iterator[Markup]:
        last = max(self._space.steps.values())
        for point, step in self._space.steps.items():
            x, y = self._xy(point)
            shade = f"{0.1 + 0.3 * step / last:.2f}"
            yield tag("circle.solid.grey", cx=x, cy=y, r=_RADIUS, fill_opacity=shade)
            yield tag("text.small", str(step), x=x, y=y)

    def _arrow(self, arrow: Arrow) -> Markup:
        tail, head = (complex(*self._xy(point)) for point in (arrow.tail, arrow.head))
        # A long arrow bends, to miss the points on its way.
        bend = 0 if max(map(abs, _distance(arrow))) == 1 else 0.8 * _PITCH
        middle = (tail + head) / 2 + _unit(head - tail) * 1j * bend
        start, end = (at + _unit(middle - at) * (_RADIUS + 1.5) for at in (tail, head))
        barbs = [end + _unit(middle - end) * turn for turn in (4.5 + 2.6j, 4.5 - 2.6j)]
        a, b, c, d, e = (f"{at.real:.1f} {at.imag:.1f}" for at in (start, middle, end, *barbs))
        return tag(f"path.stroke.{_hue(arrow)}{'.thin' * bool(bend)}", d=f"M{a}Q{b} {c}M{d}L{c}L{e}")


def _distance(arrow: Arrow) -> Point:
    return arrow.head[0] - arrow.tail[0], arrow.head[1] - arrow.tail[1]


def _hue(arrow: Arrow) -> str:
    return "grey" if arrow.kind == "reduction" else "red" if min(_distance(arrow)) < 0 else "blue"


def _unit(vector: complex) -> complex:
    return vector / abs(vector)
