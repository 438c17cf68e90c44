"""Writes a `Scatter` as a segmented reduction, in which each row of the target has one owner.

    keys, order = the stable sort of the rows that the updates name
    for row: for j in the row's segment of the keys: y[row] += x[order[j]]

An owner makes its updates in NumPy's order. One key may take most of them, as a padding token does. So where
updates may be regrouped, all but a segment's first are combined beforehand, in a tree over the sorted keys.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import gcd
from typing import TypeAlias

import numpy as np

from looptc.graph import nodes
from looptc.graph.dtypes import INT64, SHORT_FLOATS
from looptc.graph.loop_writer import LoopWriter
from looptc.graph.nodes import DType, Node
from looptc.graph.operations import neutral
from looptc.graph.positions import element_as_index
from looptc.graph.radix_sort import RadixSort
from looptc.graph.recorder import Recorder
from looptc.graph.statements import Verify
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Dim, element_count
from looptc.symbolic.facts import ALWAYS
from looptc.symbolic.index import ZERO, minimum
from looptc.targets.gpu import VECTOR_BYTES

# One thread for each column is through fewer updates before a sort's kernels have started.
_FEWEST_UPDATES = 64
# The iterations of a loop around a smaller scatter may be what fills the card.
_FEWEST_ELEMENTS_IN_A_LOOP = 1 << 21
# Atomic updates of a shorter row move less memory than sorting its key does.
_SHORTEST_ROW = 16
# With more rows than this for each update, only those that are named get an owner.
_MOST_ROWS_PER_UPDATE = 16
# Of the tree. A segment up to this long is never regrouped, and no thread takes twice as many at one level.
_FAN_IN = 32
# A symbolic number of updates gets a tree for at least this many.
_SYMBOLIC_UPDATES = 1 << 16
# For each update that may be regrouped, the reduction whose neutral value a group starts from.
_REGROUPED = {"add": "sum", "subtract": "sum", "maximum": "max", "minimum": "min"}
_ATOMIC = {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"}
# So many operations deep, terms are computed by the thread that takes them. The rest is stored.
_INLINED_DEPTH = 3

# Gives an element of a matrix, from its row and its column.
_Matrix: TypeAlias = Callable[[Dim, Dim], Node]
# Looks up the term at a place in a level of the tree. That gives an element for each column.
_Terms: TypeAlias = Callable[[Node], Callable[[Dim], Node]]


def is_worth_grouping(node: Node, shapes: Shapes, strict_fp: bool, is_in_loop: bool) -> bool:
    """Stores and updates of whole integers have a cheaper form, and so have sums of single floats."""
    if not isinstance(scatter := node.operation, nodes.Scatter):
        return False
    _, values, keys, *others = node.inputs
    count, dtype = element_count(keys.shape), node.dtype
    is_whole_integer = dtype.kind in "iu" and dtype.itemsize >= 4 and scatter.types[:1] == (dtype,)
    if (
        scatter.name is None
        or dtype.kind == "c"
        or (is_whole_integer and scatter.name in _ATOMIC)
        or shapes.implies(_FEWEST_UPDATES - 1, ">=", count)
        # A subscript that follows the loops already shows which updates can run at once.
        or any(element_as_index(x, [ZERO] * len(x.shape)) is not None for x in (keys, *others))
        or (is_in_loop and shapes.estimate(*values.shape) < _FEWEST_ELEMENTS_IN_A_LOOP)
    ):
        return False
    is_sum = dtype.kind == "f" and scatter.name in ("add", "subtract")
    if scatter.place or (is_sum and _may_regroup(scatter, dtype, strict_fp)):
        return shapes.estimate(*values.shape[scatter.place + len(keys.shape) :]) >= _SHORTEST_ROW
    return True


def _may_regroup(scatter: nodes.Scatter, dtype: DType, strict_fp: bool) -> bool:
    """A sum of 16 bits that is rounded at each step soon stops growing, which no other order repeats."""
    if scatter.name not in _REGROUPED or dtype.kind not in "iuf" or dtype in SHORT_FLOATS:
        return False
    if dtype.kind == "f" and _REGROUPED[scatter.name] == "sum":
        return not strict_fp and scatter.types[0].kind == "f"
    return scatter.types[0] == dtype


class GroupedScatter(LoopWriter):
    """The target is a matrix here, whose rows are its subscripted axes. So are the values, by update."""

    def __init__(self, builder: Recorder, counters: Sequence[Dim], node: Node, strict_fp: bool) -> None:
        super().__init__(builder, counters)
        assert isinstance(node.operation, nodes.Scatter)
        self._scatter, (self._base, self._values, *self._data) = node.operation, node.inputs
        self._count = element_count(self._data[0].shape)
        self._rows = element_count([node.shape[axis] for axis in self._scatter.axes])
        kept = [dim for axis, dim in enumerate(node.shape) if axis not in self._scatter.axes]
        self._width = element_count(kept)
        widest = max(node.dtype.itemsize, self._values.dtype.itemsize)
        self._lanes = gcd(builder.shapes.estimate(self._width), VECTOR_BYTES // widest)
        most = builder.shapes.estimate(self._count)
        most = most if isinstance(self._count, int) else max(most, _SYMBOLIC_UPDATES)
        # How many updates a term of each level of the tree stands for.
        self._spans = [1]
        while _may_regroup(self._scatter, node.dtype, strict_fp) and most > 2 * _FAN_IN * self._spans[-1]:
            self._spans.append(self._spans[-1] * _FAN_IN)

    def compute(self, in_place: bool, fill: Node | None) -> Node:
        """A `fill` is what all of a variable that is updated in place holds. The owners write that too."""
        builder, base, estimate = self._builder, self._base, self._builder.shapes.estimate
        whole = base if in_place else self._variable(nodes.UNNAMED, base.dtype, base.shape)
        target, (keys, order) = self._as_matrix(whole, self._scatter.axes), self._sorted()
        if fill or not in_place:
            start = self._as_matrix(fill or base, self._scatter.axes)
            self._reduce(keys, order, target, lambda *at: builder.at(start, at), skips_empty=False)
        elif estimate(self._rows) <= _MOST_ROWS_PER_UPDATE * estimate(self._count):
            self._reduce(keys, order, target, lambda *at: self._now(builder.at(target, at)))
        else:
            self._reduce_named_rows(keys, order, target)
        return whole if in_place else self._now(whole)

    def _as_matrix(self, array: Node, axes: Sequence[int]) -> Node:
        others = [axis for axis in range(len(array.shape)) if axis not in axes]
        shape = element_count([array.shape[axis] for axis in axes]), self._width
        return self._builder.reshape(self._builder.transpose(array, [*axes, *others]), shape)

    def _sorted(self) -> tuple[Node, Node]:
        """The keys in order, and where each came from. What is left out names a row past the last."""
        builder, scatter = self._builder, self._scatter
        keys = builder.filled(self._data[0], 0)
        for axis, number, subscripts in zip(scatter.axes, scatter.checked, self._data, strict=False):
            extent = self._base.shape[axis]
            if number is not None and not builder.is_inside(subscripts, extent):
                builder.add(Verify(builder.check_subscripts(subscripts, extent, number)))
                subscripts = builder.from_start(subscripts, extent)
            keys = builder.apply("add", builder.apply("multiply", keys, extent), subscripts)
        if len(self._data) > len(scatter.axes):
            keys = builder.apply("where", self._data[-1], keys, self._rows)
        most = self._rows if isinstance(self._rows, int) else np.iinfo(INT64).max
        keys = builder.cast(builder.reshape(keys, (self._count,)), np.min_scalar_type(most))
        types = keys.dtype, self._type_of_places(self._count)
        results = [self._variable(*x, keys.shape) for x in zip(("keys", "order"), types, strict=True)]
        RadixSort(builder, self._counters, nodes.Sort(True, True), keys).compute(*results, most=self._rows)
        return self._now(results[0]), self._now(results[1])

    def _reduce_named_rows(self, keys: Node, order: Node, target: Node) -> None:
        """The distinct keys are numbered, and each has its row made in a slot of that number."""
        builder, count = self._builder, self._count
        numbers, names = (
            self._variable("slots", order.dtype, (count,)),
            self._variable("names", INT64, (count,)),
        )
        last = self._variable("slot", order.dtype, ())
        builder.assign([(last, builder.filled(last, -1)), (names, builder.filled(names, self._rows))])
        with self._points((count,)) as (item,):
            step = builder.cast(self._is_end(keys, item, -1), order.dtype)
            builder.store(last, builder.apply("add", self._now(last), step))
            builder.store(builder.at(numbers, [item]), self._now(last))
        with self._points((count,)) as (item,), builder.only_if(self._is_end(keys, item, -1)):
            slot = self._subscript(builder.at(self._now(numbers), [item]), count - 1)
            self._store_once(names, slot, builder.cast(builder.at(keys, [item]), INT64))

        def start(slot: Dim, column: Dim) -> Node:
            name = builder.apply("minimum", builder.at(self._now(names), [slot]), self._rows - 1)
            return self._now(builder.at(target, [self._subscript(name, self._rows - 1), column]))

        slots = self._variable("rows", target.dtype, (count, self._width))
        self._reduce(self._now(numbers), order, slots, start)
        with self._points((count,)) as (slot,):
            name = builder.at(self._now(names), [slot])
            with builder.only_if(builder.apply("less", name, self._rows)):
                row = self._subscript(name, self._rows - 1)
                self._store_once(target, row, builder.at(self._now(slots), [slot]))

    def _reduce(
        self, keys: Node, order: Node, target: Node, start: _Matrix, skips_empty: bool = True
    ) -> None:
        builder, rows = self._builder, target.shape[0]
        starts, ends = self._segments(keys, rows)
        levels: list[_Terms] = [partial(self._updates, order)]
        for span in self._spans[1:]:
            levels.append(self._combined(keys, ends, levels[-1], span))
        with self._vectors(rows) as (row, column):
            first, end = (builder.cast(builder.at(table, [row]), INT64) for table in (starts, ends))
            with builder.only_if(builder.apply("less", first, end) if skips_empty else ALWAYS):
                totals = self._totals(target.dtype.type(0))
                self._in_lanes(column, lambda lane, at: (builder.at(totals, [lane]), start(row, at)))
                # A level takes over at its first term that lies a whole span past the segment's start.
                stops = [
                    builder.apply(
                        "minimum", end, builder.apply("multiply", self._spanning(first, span, 1), span)
                    )
                    for span in self._spans[1:]
                ]
                for span, terms, *part in zip(
                    self._spans, levels, [first, *stops], [*stops, end], strict=True
                ):
                    low, high = (self._spanning(at, span) for at in part)
                    self._take(totals, column, terms, low, high, partial(self._scattered, self._update(span)))
                self._put(totals, builder.at(target, [row]), column)

    def _segments(self, keys: Node, rows: Dim) -> tuple[Node, Node]:
        """Where each row's keys start and end."""
        builder, dtype = self._builder, self._type_of_places(self._count)
        tables = [self._variable(name, dtype, (rows + 1,)) for name in ("starts", "ends")]
        builder.assign([(table, builder.filled(table, 0)) for table in tables])
        with self._points(keys.shape) as (item,):
            for table, step, place in zip(tables, (-1, 1), (item, item + 1), strict=True):
                with builder.only_if(self._is_end(keys, item, step)):
                    row = self._subscript(builder.at(keys, [item]), rows)
                    self._store_once(table, row, builder.cast(builder.size_value(place), dtype))
        return self._now(tables[0]), self._now(tables[1])

    def _is_end(self, keys: Node, item: Dim, step: int) -> Node:
        """Whether the key is its segment's last, or for a step of -1 its first."""
        builder, last = self._builder, self._count - 1
        beside = minimum(item + 1, last) if step > 0 else item - minimum(item, 1)
        differs = builder.apply("not_equal", *(builder.at(keys, [at]) for at in (item, beside)))
        return builder.apply("bitwise_or", differs, builder.holds(((item - last if step > 0 else -item,),)))

    def _combined(self, keys: Node, ends: Node, terms: _Terms, span: int) -> _Terms:
        """The tree's next level. A term is what a segment has of one span, if it had all the one before."""
        builder, name = self._builder, self._update(span // _FAN_IN).name
        assert name is not None
        dtype, count = self._scatter.types[0], (self._count + span - 1) // span
        level = self._variable("partial", dtype, (count, self._width))
        with self._vectors(count - 1) as (before, column):
            part = before + 1
            key = builder.at(keys, [part * span])
            with builder.only_if(builder.apply("equal", builder.at(keys, [before * span]), key)):
                totals = self._totals(neutral(_REGROUPED[name], dtype))
                end = builder.cast(builder.gather(ends, [None], [builder.cast(key, INT64)]), INT64)
                high = builder.apply("minimum", self._spanning(end, span // _FAN_IN), (part + 1) * _FAN_IN)
                low = builder.size_value(part * _FAN_IN)
                self._take(totals, column, terms, low, high, partial(builder.apply, name))
                self._put(totals, builder.at(level, [part]), column)

        def row_at(place: Node) -> Callable[[Dim], Node]:
            row = self._subscript(place, count - 1)
            return lambda column: builder.at(self._now(level), [row, column])

        return row_at

    def _update(self, span: int) -> nodes.Scatter:
        """How a level's terms are taken. Subtracting a sum would give some zeros another sign."""
        is_negated = span > 1 and self._scatter.name == "subtract"
        return replace(self._scatter, name="add") if is_negated else self._scatter

    def _spanning(self, count: Node, span: int, more: int = 0) -> Node:
        """How many spans hold so many updates, and then `more`."""
        padded = self._builder.apply("add", count, (1 + more) * span - 1)
        return self._builder.apply("right_shift", padded, span.bit_length() - 1)

    def _updates(self, order: Node, place: Node) -> Callable[[Dim], Node]:
        builder, first = self._builder, self._scatter.place
        axes = range(first, first + len(self._data[0].shape))
        row = self._subscript(builder.gather(order, [None], [place]), self._count - 1)

        def element(node: Node, depth: int, column: Dim) -> Node:
            if depth and isinstance(node.operation, nodes.Elementwise):
                operands = [element(source, depth - 1, column) for source in node.inputs]
                return builder.node(node.operation, operands, (), node.dtype, node.where)
            return builder.at(self._as_matrix(node, axes), [row, column])

        return partial(element, self._values, _INLINED_DEPTH)

    def _totals(self, value: np.generic) -> Node:
        """A thread's own. That shows only if they get a value ahead of any look-up."""
        totals = self._variable("total", value.dtype, (self._lanes,))
        self._builder.store(totals, self._builder.full(totals.shape, value))
        return totals

    def _take(
        self,
        totals: Node,
        column: Dim,
        terms: _Terms,
        low: Node,
        high: Node,
        combine: Callable[[Node, Node], Node],
    ) -> None:
        builder = self._builder
        with self._points((self._subscript(builder.apply("subtract", high, low), self._count),)) as (item,):
            term_at = terms(builder.apply("add", low, item))

            def step(lane: Dim, at: Dim) -> tuple[Node, Node]:
                total = builder.at(totals, [lane])
                return total, combine(self._now(total), term_at(at))

            self._in_lanes(column, step)

    def _put(self, totals: Node, row: Node, column: Dim) -> None:
        at = self._builder.at
        self._in_lanes(column, lambda lane, place: (at(row, [place]), at(self._now(totals), [lane])))

    @contextmanager
    def _vectors(self, rows: Dim) -> Iterator[tuple[Dim, Dim]]:
        """A thread's row and first column. No schedule can put a look-up in lanes, so those are made here."""
        with self._points((rows, (self._width + self._lanes - 1) // self._lanes)) as (row, vector):
            yield row, vector * self._lanes

    def _in_lanes(self, first: Dim, store: Callable[[Dim, Dim], tuple[Node, Node]]) -> None:
        with self._points((self._lanes,)) as (lane,):
            is_whole = isinstance(self._width, int)
            with self._builder.only_if(ALWAYS if is_whole else ((self._width - 1 - first - lane,),)):
                self._builder.store(*store(lane, first + lane))

    def _subscript(self, value: Node, most: Dim) -> Dim:
        return self._builder.let(self._builder.cast(value, INT64), "position", 0, most)
