"""A dependence graph whose vertices can be merged, and which refuses a merge that would make a cycle."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

# A search for a path between two vertices gives up after this many edges, which keeps fusion linear.
LONGEST_SEARCH = 512


@dataclass
class _Vertex(Generic[T]):
    """A vertex's edges, and its rank in a topological order."""

    rank: int
    before: set[T] = field(default_factory=set)
    after: set[T] = field(default_factory=set)


class Ordering(Generic[T]):
    def __init__(self, vertices: Iterable[T], edges: Iterable[tuple[T, T]]) -> None:
        """The vertices come in a topological order."""
        self._places: dict[T, _Vertex[T]] = {vertex: _Vertex(rank) for rank, vertex in enumerate(vertices)}
        for source, target in edges:
            self._places[source].after.add(target)
            self._places[target].before.add(source)

    def adjacent(self, one: T, other: T) -> bool:
        return other in self._places[one].after or other in self._places[one].before

    def merge(self, one: T, other: T, merged: T) -> str | None:
        """Replaces the two vertices and repairs the order between their ranks, or says why it cannot."""
        places = self._places
        early, late = sorted((one, other), key=lambda vertex: places[vertex].rank)
        followers, leaders = (
            self._between(early, late, forward=True),
            self._between(late, early, forward=False),
        )
        if followers is None or leaders is None:
            return "too many other nests depend on the order of the two"
        if not followers.isdisjoint(leaders):
            return "another nest has to run between them, so joining them would make a cycle"
        ranks = sorted(places[vertex].rank for vertex in (*leaders, *followers, early, late))
        place = places[merged] = _Vertex(ranks[len(leaders)])
        for moved, free_ranks in ((leaders, ranks), (followers, ranks[len(leaders) + 2 :])):
            for vertex, rank in zip(sorted(moved, key=lambda v: places[v].rank), free_ranks, strict=False):
                places[vertex].rank = rank
        place.before = (places[one].before | places[other].before) - {one, other}
        place.after = (places[one].after | places[other].after) - {one, other}
        for edges in [places[v].after for v in place.before] + [places[v].before for v in place.after]:
            edges -= {one, other}
            edges.add(merged)
        del places[one], places[other]
        return None

    def _between(self, start: T, end: T, forward: bool) -> set[T] | None:
        """The vertices that `start` reaches, among those ranked between the two. None if they are many."""
        low, high = sorted((self._places[start].rank, self._places[end].rank))
        found: set[T] = set()
        stack, edges = [start], 0
        while stack:
            place = self._places[stack.pop()]
            neighbours = place.after if forward else place.before
            edges += len(neighbours)
            if edges > LONGEST_SEARCH:
                return None
            for vertex in neighbours:
                if vertex not in found and low < self._places[vertex].rank < high:
                    found.add(vertex)
                    stack.append(vertex)
        return found

    def sorted(self, position: Callable[[T], int]) -> list[T]:
        """The topological order that stays closest to the vertices' distinct positions."""
        waiting = {vertex: len(place.before) for vertex, place in self._places.items()}
        by_position = {position(vertex): vertex for vertex in waiting}
        ready = sorted(at for at, vertex in by_position.items() if not waiting[vertex])
        order = []
        while ready:
            order.append(by_position[heapq.heappop(ready)])
            for vertex in self._places[order[-1]].after:
                waiting[vertex] -= 1
                if not waiting[vertex]:
                    heapq.heappush(ready, position(vertex))
        assert len(order) == len(waiting), "fusion made a cycle"
        return order
