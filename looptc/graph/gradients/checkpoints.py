"""Reverses a long loop a segment at a time, so that its memory grows with the square root of its trips.

The forward run keeps only the state at the start of each segment. The reverse one runs a segment forward
again from there, keeping all that it needs, and then backward. If the number of trips is not known, the
segments grow: they start at the squares.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import isqrt
from typing import Protocol

from looptc.graph import nodes
from looptc.graph.dtypes import INT64
from looptc.graph.gradients.kept_values import aside
from looptc.graph.gradients.substitution import Rerun, Substitution
from looptc.graph.gradients.sweep import Sweep
from looptc.graph.gradients.tapes import IndexedTape, StackTape, trip_count
from looptc.graph.nodes import Node, Variable, root_of
from looptc.graph.outline import runs_once
from looptc.graph.recorder import Recorder
from looptc.graph.statements import Call, ForRange, Loop, Made, Statements, operands, walk
from looptc.symbolic.dims import Dim, normalise
from looptc.symbolic.index import Index, ceiling_divide, maximum, minimum

# Less than this stays in a cache, and is not worth a second forward run.
_LEAST_BYTES = 1 << 23
_MOST_SEGMENTS = 1 << 24


class Differentiated(Protocol):
    def input(self, node: Node) -> Node: ...

    def finish(self, outputs: Sequence[Node]) -> Callable[[Sequence[Node]], list[Node]]: ...


class _EvenSegments:
    """Segments of one length, for a known number of trips."""

    def __init__(self, builder: Recorder, loop: ForRange, length: int, state: Sequence[Variable]) -> None:
        self._builder, self._loop, self._length = builder, loop, length
        self._done = Index.of(loop.symbol) - loop.start
        self._count = normalise(ceiling_divide(Index.of(trip_count(loop)), length))
        self._saved = {
            x: IndexedTape(builder, [self._done // length], (self._count,), x.shape or (), x.dtype)
            for x in state
        }

    def prepare(self) -> None:
        """Before the forward run."""

    def save(self) -> None:
        """At the start of each trip."""
        with self._builder.only_if(((normalise(-(self._done % self._length)),),)):
            for variable, table in self._saved.items():
                table.push(self._builder.target(variable))

    def count(self) -> Dim:
        return self._count

    def segment(self, number: Dim) -> tuple[Dim, Dim, dict[Variable, Node]]:
        """The range of its counter, and the state at its start."""
        first = self._loop.start + Index.of(number) * self._length
        at_first = Substitution(self._builder, {self._loop.symbol: first}.get)
        stop = first + minimum(self._length, self._loop.stop - first)
        return (
            normalise(first),
            normalise(stop),
            {x: table.value(at_first) for x, table in self._saved.items()},
        )


class _GrowingSegments:
    """Segment `k` starts after `k * k` trips. The methods are those of `_EvenSegments`."""

    def __init__(self, builder: Recorder, loop: Loop, state: Sequence[Variable]) -> None:
        self._builder, self._symbol = builder, loop.symbol
        self._start, self._stop = (
            (loop.start, loop.stop)
            if isinstance(loop, ForRange)
            else (0, normalise(builder.shapes.spans[loop.symbol][1] + 1))
        )
        self._made = Variable("segments", INT64, ())
        self._saved = {x: StackTape(builder, x.shape or (), x.dtype) for x in state}

    def prepare(self) -> None:
        self._builder.store(self._made, self._builder.size_value(0))
        for table in self._saved.values():
            table.prepare()

    def save(self) -> None:
        builder, made = self._builder, self._builder.target(self._made)
        with builder.only_if(builder.apply("equal", Index.of(self._symbol), self._first(made))):
            for variable, table in self._saved.items():
                table.push(builder.target(variable))
            builder.store(made, builder.apply("add", made, 1))

    def count(self) -> Dim:
        return self._builder.let(self._builder.target(self._made), "segments", 0, _MOST_SEGMENTS)

    def segment(self, number: Dim) -> tuple[Dim, Dim, dict[Variable, Node]]:
        builder, span = self._builder, (self._start, normalise(maximum(Index.of(self._stop), self._start)))
        first, stop = (
            builder.let(builder.clamp(self._first(builder.size_value(k)), *span), "trip", *span)
            for k in (number, number + 1)
        )
        return first, stop, {x: table.item(number) for x, table in self._saved.items()}

    def _first(self, number: Node) -> Node:
        return self._builder.apply("add", self._builder.apply("multiply", number, number), self._start)


class Checkpoints:
    """`record` starts the differentiation of a segment."""

    def __init__(
        self,
        builder: Recorder,
        loop: Loop,
        state: Sequence[Variable],
        length: int | None,
        record: Callable[[], Differentiated],
    ) -> None:
        self._builder, self._loop, self._state, self._record = builder, loop, state, record
        self._segments = (
            _EvenSegments(builder, loop, length, state)
            if length and isinstance(loop, ForRange)
            else _GrowingSegments(builder, loop, state)
        )

    def preparation(self) -> Statements:
        return aside(self._builder, self._segments.prepare)

    def saving(self) -> Statements:
        """For the start of the loop's body."""
        return aside(self._builder, self._segments.save)

    def reverse(self, sweep: Sweep) -> None:
        builder, loop, memory, outline = self._builder, self._loop, sweep.memory, sweep.outline
        inside = list(walk(loop.body))
        own = {node: None for x in inside if isinstance(x, Made) for node in x.nodes if node in sweep.used}
        wanted = [*(x for node in own for x in node.inputs), *(x for one in inside for x in operands(one))]
        free = {node: memory.value(node) for node in wanted if node not in own and node in sweep.used}
        reads = [node for node in own if isinstance(node.operation, nodes.Read)]
        fixed = {read: root_of(read) for read in reads if not outline.is_written_in(root_of(read), loop)}
        sources: dict[Node | Variable, Node] = {fixed[x]: memory.value(outline.earlier[x]) for x in fixed}
        sources.update(free.items())
        count = self._segments.count()
        with builder.loop("segment", 0, count) as segment:
            first, stop, state = self._segments.segment(count - 1 - segment)
            recording = self._record()
            sources.update(state.items())
            varied = [x for x in sources if x in sweep.active]
            sources |= {x: recording.input(sources[x]) for x in varied}
            values = {node: sources[node] for node in free} | {x: sources[y] for x, y in fixed.items()}
            replay = Rerun(builder, memory.new, values, sweep.used)
            builder.assign([(replay.whole(variable), sources[variable]) for variable in state])
            replay.loop(loop, first, stop, is_counted=True)
            carried = [variable for variable in state if variable in sweep.active]
            pull_back = recording.finish([*map(replay.whole, carried)])
            cotangents = dict(zip(varied, pull_back([*map(sweep.adjoint, carried)]), strict=True))
            builder.assign([(sweep.adjoint(variable), cotangents[variable]) for variable in carried])
            for source in (x for x in varied if x not in state):
                sweep.accumulate(source, cotangents[source])


def _state(sweep: Sweep, loop: Loop) -> list[Variable]:
    """The variables that take values from one trip to the next, or out of the loop."""
    outline = sweep.outline
    written = [variable for variable in outline.writes if outline.is_written_in(variable, loop)]
    return [variable for variable in written if (loop, True) not in outline.home(variable, sweep.used)]


def checkpoints_for(sweep: Sweep, loop: Loop, record: Callable[[], Differentiated]) -> Checkpoints | None:
    """None if they do not pay, or the loop cannot be run again. It needs a rehearsed sweep."""
    outline, estimate, kept = sweep.outline, sweep.builder.shapes.estimate, sweep.memory.bytes_kept_in(loop)
    if kept < _LEAST_BYTES or outline.sites[loop].loops or outline.exits[loop] or runs_once(loop):
        return None
    reads = (
        variable
        for variable, own in outline.reads.items()
        for x in own
        if outline.is_inside(outline.sites[x], loop)
    )
    if any(isinstance(x, Call) for x in walk(loop.body)) or any(variable.shape is None for variable in reads):
        return None
    state = _state(sweep, loop)
    ends = (loop.start, loop.stop) if isinstance(loop, ForRange) else ()
    if outline.varies_inside(*ends, *(dim for variable in state for dim in variable.shape or ())):
        return None
    trips, state_bytes = (
        sweep.memory.usual_trips(loop),
        sum(estimate(*x.shape or ()) * x.dtype.itemsize for x in state),
    )
    # The checkpoints then take as much as one segment does.
    length = max(1, isqrt(trips * trips * state_bytes // kept))
    if 4 * length > trips:
        return None
    is_counted = isinstance(loop, ForRange) and not outline.can_end_early(loop)
    # What grows cannot be differentiated again.
    is_even = is_counted and (all(isinstance(end, int) for end in ends) or bool(sweep.builder.recordings))
    return Checkpoints(sweep.builder, loop, state, length if is_even else None, record)
