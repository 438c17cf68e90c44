"""Memory that takes one value from each run of a place in the forward statements, for the reverse ones."""

from __future__ import annotations

from collections.abc import Sequence

from looptc.graph import nodes
from looptc.graph.dtypes import INT64
from looptc.graph.gradients.outline import ForwardOutline
from looptc.graph.gradients.substitution import Substitution
from looptc.graph.nodes import DType, Node, Variable
from looptc.graph.outline import Site
from looptc.graph.recorder import Recorder
from looptc.graph.statements import ForRange
from looptc.symbolic.dims import Dim, Shape, element_count, normalise
from looptc.symbolic.index import Index, maximum

# A loop that may end early has room for all its trips only if they are this few.
_FEW_TRIPS = 1024
_MOST_ELEMENTS = 2**40


class IndexedTape:
    """Has an axis for each loop around the place, so that the loops stay free to be reordered."""

    def __init__(
        self, builder: Recorder, at: Sequence[Dim], extents: Shape, shape: Shape, dtype: DType
    ) -> None:
        self._builder, self._at = builder, tuple(at)
        self._variable = Variable("kept", dtype, (*extents, *shape))

    def prepare(self) -> None:
        """Before the forward run."""

    def rewind(self) -> None:
        """Before a reverse run."""

    def push(self, value: Node) -> None:
        self.replace(value)

    def replace(self, value: Node) -> None:
        """Changes the latest value."""
        self._builder.store(self._slot(self._at), value)

    def pop(self, new: Substitution) -> None:
        """Once for each `push`, before the value is asked for."""

    def value(self, new: Substitution) -> Node:
        return self._slot(new.shape(self._at))

    def _slot(self, at: Shape) -> Node:
        return self._builder.at(self._builder.target(self._variable), at)


class StackTape:
    """Grows, for trips or shapes that are known only as they come. The methods are those of `IndexedTape`."""

    def __init__(self, builder: Recorder, shape: Shape, dtype: DType) -> None:
        self._builder, self._shape = builder, shape
        self._items = Variable("kept", dtype, None)
        self._top, self._cursor = (Variable(name, INT64, ()) for name in ("top", "cursor"))

    def prepare(self) -> None:
        self._builder.store(self._top, self._builder.size_value(0))
        self._reserve(1)

    def rewind(self) -> None:
        self._builder.store(self._cursor, self._builder.target(self._top))

    def push(self, value: Node) -> None:
        start, count = self._position(self._top), element_count(self._shape)
        self._reserve(start + count)
        self._builder.store(self._slot(start, self._shape), value)
        self._builder.store(self._top, self._builder.size_value(start + count))

    def replace(self, value: Node) -> None:
        self._builder.store(self._slot(maximum(self._position(self._top) - 1, 0), ()), value)

    def pop(self, new: Substitution) -> None:
        start = maximum(self._position(self._cursor) - element_count(new.shape(self._shape)), 0)
        self._builder.store(self._cursor, self._builder.size_value(start))

    def value(self, new: Substitution) -> Node:
        return self._slot(self._position(self._cursor), new.shape(self._shape))

    def item(self, number: Dim) -> Node:
        """By the order of the pushes, whose shape is always the same."""
        return self._slot(number * element_count(self._shape), self._shape)

    def _position(self, variable: Variable) -> Dim:
        return self._builder.let(self._builder.target(variable), variable.name, 0, _MOST_ELEMENTS)

    def _reserve(self, count: Dim) -> None:
        builder = self._builder
        room = builder.node(nodes.Reserve(), (), (count,), self._items.dtype)
        builder.store(builder.target(self._items, room.shape), room)

    def _slot(self, start: Dim, shape: Shape) -> Node:
        builder = self._builder
        whole = builder.target(self._items, (2 * _MOST_ELEMENTS,))
        return builder.reshape(builder.slice(whole, (start,), [1], (element_count(shape),)), shape)


def trip_count(loop: ForRange) -> Dim:
    return normalise(maximum(Index.of(loop.stop - loop.start), 0))


def tape_for(
    builder: Recorder, outline: ForwardOutline, site: Site, shape: Shape, dtype: DType
) -> IndexedTape | StackTape:
    def is_known(loop: ForRange) -> bool:
        is_few = isinstance(trips := trip_count(loop), int) and trips <= _FEW_TRIPS
        return not outline.varies_inside(trips) and (is_few or not outline.can_end_early(loop))

    loops = [loop for loop in site.loops if isinstance(loop, ForRange) and is_known(loop)]
    if len(loops) < len(site.loops) or outline.varies_inside(*shape):
        return StackTape(builder, shape, dtype)
    at = [Index.of(loop.symbol) - loop.start for loop in loops]
    return IndexedTape(builder, at, tuple(map(trip_count, loops)), shape, dtype)
