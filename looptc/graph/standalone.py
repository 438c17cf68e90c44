"""Gives scans, scatters, compactions and symmetric products the statements that compute them.

y = scan_add(x)   ->   value = -0.0
                       for item: value += x[item]; y[item] = value
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from looptc.graph import nodes
from looptc.graph.compaction import ScanCompaction, is_count_of
from looptc.graph.dtypes import INT64
from looptc.graph.grouped_scatter import GroupedScatter, is_worth_grouping
from looptc.graph.loop_writer import LoopWriter
from looptc.graph.nodes import UNNAMED, Node, Variable
from looptc.graph.operations import REDUCTIONS, neutral
from looptc.graph.positions import element_as_index
from looptc.graph.program import Graph
from looptc.graph.radix_sort import RadixSort
from looptc.graph.recorder import Recorder
from looptc.graph.statements import (
    Assign,
    Call,
    Loop,
    Made,
    Statement,
    Statements,
    Verify,
    rebuilt,
    walk,
)
from looptc.graph.symmetric import Gram, as_gram
from looptc.support.lines import at_line
from looptc.symbolic.dims import Dim, Shape, element_count
from looptc.symbolic.facts import ALWAYS
from looptc.symbolic.index import Index, minimum
from looptc.symbolic.scoped import ScopedShapes

# For these, a neutral value and the first element give exactly that element.
_NEUTRAL_FIRST = {REDUCTIONS[name].combine: name for name in ("sum", "prod", "max", "min")}

# For each variable that is sure to hold one value throughout, that value.
_Fills: TypeAlias = dict[Variable, Node]


def write_out_standalone(
    graph: Graph, halves_grams: bool, compacts_in_turn: bool, groups_scatters: bool
) -> Graph:
    """A graph that has none is returned itself."""
    order = graph.nodes()
    wanted = {node for node in order if isinstance(node.operation, nodes.Standalone)}
    # Named stages keep the loops that they were written with.
    if halves_grams and not any(isinstance(node.operation, nodes.Named) for node in order):
        wanted.update(node for node in order if as_gram(node, graph.shapes))
    if not wanted:
        return graph
    assert isinstance(graph.shapes, ScopedShapes)
    shapes, body = graph.shapes.copy(), graph.statements or (Made(tuple(order)),)
    # A scatter that is assigned to what it started from needs no copy.
    in_place = {
        value
        for statement in walk(body)
        if isinstance(statement, Assign)
        for target, value in zip(statement.targets, statement.values, strict=True)
        if isinstance(value.operation, nodes.Scatter) and value.inputs[0] is target
    }
    new: dict[Node, Node] = {}

    def written(node: Node, counters: Shape, earlier: Sequence[Node], fills: _Fills) -> Iterator[Statement]:
        new[node] = node.with_inputs(tuple(new[source] for source in node.inputs))
        if node not in wanted:
            return
        builder, is_in_place = Recorder(shapes), node in in_place
        if isinstance(node.operation, nodes.Compress) and not compacts_in_turn:
            new[node], count = at_line(
                node.where, partial(ScanCompaction(builder, counters).compute, new[node])
            )
            # From here on the scan's total stands for the count, which then needs no pass of its own.
            new.update((other, count) for other in earlier if is_count_of(other, node.inputs[1]))
        elif groups_scatters and is_worth_grouping(node, shapes, graph.strict_fp, bool(counters)):
            is_whole = is_in_place and isinstance(node.inputs[0].operation, nodes.Read)
            fill = fills.get(nodes.root_of(node.inputs[0])) if is_whole else None
            grouped = GroupedScatter(builder, counters, new[node], graph.strict_fp)
            new[node] = at_line(node.where, partial(grouped.compute, is_in_place, fill and new[fill]))
        else:
            new[node] = at_line(node.where, partial(Loops(builder, counters).compute, new[node], is_in_place))
        yield from builder.finish()

    def expanded(statements: Statements, counters: Shape) -> Iterator[Statement]:
        earlier: list[Node] = []
        fills: _Fills = {}
        for statement in statements:
            _note_fills(statement, fills)
            if isinstance(statement, Made):
                made: list[Node] = []
                for node in statement.nodes:
                    if own := list(written(node, counters, earlier, fills)):
                        yield from (Made(tuple(made)), *own)
                        made = []
                    else:
                        made.append(new[node])
                    earlier.append(node)
                yield Made(tuple(made))
            elif not (isinstance(statement, Assign) and in_place.issuperset(statement.values)):
                inside = (*counters, Index.of(statement.symbol)) if isinstance(statement, Loop) else counters
                yield rebuilt(statement, new.__getitem__, partial(written_out, counters=inside))

    def written_out(statements: Statements, counters: Shape) -> Statements:
        return tuple(expanded(statements, counters))

    body = written_out(body, ())
    return replace(graph.with_roots(new), shapes=shapes, statements=body)


def _note_fills(statement: Statement, fills: _Fills) -> None:
    for inner in walk([statement]):
        for target in inner.targets if isinstance(inner, Assign | Call) else ():
            fills.pop(nodes.root_of(target), None)
    match statement:
        case Assign(
            [Node(nodes.Read(Variable(argument=None) as whole))], [Node(nodes.Broadcast(())) as fill]
        ):
            fills[whole] = fill


class Loops(LoopWriter):
    def compute(self, node: Node, in_place: bool) -> Node:
        result = Variable(UNNAMED, node.dtype, node.shape)
        whole = node.inputs[0] if in_place else self._builder.target(result)
        match node.operation:
            case nodes.Scan() as scan:
                self._scan(scan, result, *node.inputs)
            case nodes.Compress(axis):
                self._compress(axis, whole, *node.inputs)
            case nodes.Sort() as sort:
                RadixSort(self._builder, self._counters, sort, node.inputs[0]).compute(whole)
            case nodes.Scatter() as scatter:
                self._builder.assign([] if in_place else [(whole, node.inputs[0])])
                self._scatter(scatter, whole, node.inputs[1], node.inputs[2:])
            case nodes.Reduce() if gram := as_gram(node, self._builder.shapes):
                self._gram(gram, whole)
            case nodes.Reduce("prod", axes):
                kept = [axis for axis in range(len(node.inputs[0].shape)) if axis not in axes]
                factors = self._builder.transpose(node.inputs[0], [*kept, *axes])
                factors = self._builder.reshape(
                    factors, (*node.shape, element_count(factors.shape[len(kept) :]))
                )
                self._scan(
                    nodes.Scan("multiply", len(kept)),
                    result,
                    factors,
                    self._builder.literal(node.dtype.type(1)),
                )
            case other:
                raise AssertionError(other)
        return whole if in_place else self._now(whole)

    def _scan(
        self,
        scan: nodes.Scan,
        result: Variable,
        terms: Node,
        start: Node | None = None,
        flags: Node | None = None,
    ) -> None:
        whole, extent = self._builder.target(result), terms.shape[scan.axis]
        keeps_all, is_last = len(whole.shape) == len(terms.shape), scan.axis == len(terms.shape) - 1
        if keeps_all and is_last and scan.name in _NEUTRAL_FIRST and whole.dtype.kind in "iuf":
            # A loop over the whole row keeps its alignment, and can merge with its neighbours.
            start = self._builder.literal(neutral(_NEUTRAL_FIRST[scan.name], whole.dtype))
        running = self._builder.target(Variable("value", whole.dtype, ()))
        with (
            self._builder.only_if(ALWAYS if start else ((extent - 1,),)),
            self._points(terms.shape[: scan.axis]) as row,
        ):

            def kept(counter: Dim) -> Node:
                return self._builder.at(whole, [*row, counter] if keeps_all else row)

            def store(counter: Dim, value: Node) -> None:
                # Along the last axis the total stays in a register.
                targets = [running] if is_last else []
                if keeps_all or not is_last:
                    targets.append(kept(counter))
                self._builder.assign([(target, value) for target in targets])

            if start is None:
                store(0, self._builder.cast(self._builder.at(terms, [*row, 0]), whole.dtype))
            else:
                first = running if is_last else kept(0)
                self._builder.store(first, self._builder.broadcast(start, first.shape, ()))
            with self._builder.loop("item", int(start is None), extent) as item:
                before = self._now(running if is_last else kept(item - 1))
                term = self._builder.at(terms, [*row, item])
                after = self._builder.elementwise(scan.name, [before, term], whole.dtype)
                if flags is not None:
                    after = self._builder.apply("where", self._builder.at(flags, [*row, item]), after, before)
                store(item, after)
            if is_last and not keeps_all:
                self._builder.store(kept(0), self._now(running))

    def _gram(self, gram: Gram, whole: Node) -> None:
        """Panels of columns down to the diagonal, each of which is mirrored while it is in the cache."""
        side, terms = whole.shape[0], gram.matrix.shape[gram.summed]
        with self._builder.loop("item", 0, (side + gram.panel - 1) // gram.panel) as panel:
            start = panel * gram.panel
            stop = minimum(start + gram.panel, side)
            shape = stop, terms, stop - start
            by_terms = self._builder.transpose(gram.matrix, (gram.summed, 1 - gram.summed))
            rows = self._builder.transpose(
                self._builder.slice(by_terms, (0, 0), (1, 1), (terms, stop)), (1, 0)
            )
            columns = self._builder.slice(by_terms, (0, start), (1, 1), shape[1:])
            factors = (
                self._builder.broadcast(rows, shape, (0, 1)),
                self._builder.broadcast(columns, shape, (1, 2)),
            )
            upper = self._builder.slice(whole, (0, start), (1, 1), (stop, stop - start))
            self._builder.store(upper, self._builder.sum_of_products(*factors, [1]))
            above = self._now(self._builder.slice(whole, (0, start), (1, 1), (start, stop - start)))
            lower = self._builder.slice(whole, (start, 0), (1, 1), (stop - start, start))
            self._builder.store(lower, self._builder.transpose(above, (1, 0)))

    def _compress(self, axis: int, whole: Node, values: Node, flags: Node) -> None:
        extent, count = flags.shape[0], self._builder.target(Variable("count", INT64, ()))
        is_last = axis == len(values.shape) - 1
        # A loop for each axis of the mask saves dividing one counter by their extents.
        mask = flags.inputs[0] if isinstance(flags.operation, nodes.ReshapeView) else flags
        values = self._builder.reshape(values, (*values.shape[:axis], *mask.shape, *values.shape[axis + 1 :]))
        with self._points(values.shape[:axis]) as row:
            self._builder.store(count, self._builder.size_value(0))
            with self._points(mask.shape) as item:
                flag, before = self._builder.at(mask, item), self._now(count)
                # To store one number and overwrite it later costs less than a branch that is hard to predict.
                with self._builder.only_if(ALWAYS if is_last else flag):
                    value = self._builder.at(values, [*row, *item])
                    if is_last and value.dtype.kind != "c":
                        value = self._builder.node(nodes.Elementwise("compacted"), [value], (), value.dtype)
                    place = self._builder.let(before, "position", 0, extent - 1)
                    self._builder.store(self._builder.at(whole, [*row, place]), value)
                self._builder.store(
                    count, self._builder.apply("add", before, self._builder.cast(flag, INT64))
                )

    def _scatter(self, scatter: nodes.Scatter, whole: Node, values: Node, data: Sequence[Node]) -> None:
        # The axes before the subscripts get the outer loops, where they can run in parallel.
        with self._points(values.shape[: scatter.place + len(data[0].shape)]) as point:
            picked = [self._builder.at(node, point[scatter.place :]) for node in data]
            with self._builder.only_if(picked[-1] if len(data) > len(scatter.axes) else ALWAYS):
                at: list[Dim | None] = [*point[: scatter.place], *[None] * (len(whole.shape) - scatter.place)]
                known = self._known_subscripts(scatter, whole, data, point[scatter.place :])
                for axis, number, subscript in zip(scatter.axes, scatter.checked, picked, strict=False):
                    if axis in known:
                        at[axis] = known[axis]
                        continue
                    safe = subscript
                    if number is not None and not self._builder.is_inside(subscript, whole.shape[axis]):
                        self._builder.add(
                            Verify(self._builder.check_subscripts(subscript, whole.shape[axis], number))
                        )
                        safe = self._builder.from_start(subscript, whole.shape[axis])
                    at[axis] = self._builder.let(safe, "position", 0, whole.shape[axis] - 1)
                target, value = self._builder.at(whole, at), self._builder.at(values, point)
                self._builder.store(target, self._scattered(scatter, self._now(target), value))

    def _known_subscripts(
        self, scatter: nodes.Scatter, whole: Node, data: Sequence[Node], point: Sequence[Dim]
    ) -> dict[int, Dim]:
        """Those that follow the loops and are in range, which shows which iterations can never meet.

        One is left as data if all do, since only a scatter's own schedules let iterations share an element.
        """
        shapes, known = self._builder.shapes, {}
        for axis, node in zip(scatter.axes, data, strict=False):
            index = element_as_index(node, [*map(Index.of, point)])
            if index is not None and shapes.proves(index) and shapes.proves(whole.shape[axis] - 1 - index):
                known[axis] = shapes.simplify(index)
        return known if len(known) < len(scatter.axes) else {}
