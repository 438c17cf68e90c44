"""Reverses a long loop a segment at a time, so that its memory grows with the square root of its trips.

The forward run keeps only the state at the start of each segment. The reverse one runs a segment forward
again from there, keeping all that it needs, and then backward.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import isqrt
from typing import Protocol

from looptc.graph import nodes
from looptc.graph.gradients.kept_values import aside
from looptc.graph.gradients.substitution import Rerun, Substitution, counted_loop, two_sided
from looptc.graph.gradients.sweep import Sweep
from looptc.graph.gradients.tapes import IndexedTape, trip_count
from looptc.graph.nodes import Node, Variable
from looptc.graph.placement import root_of
from looptc.graph.statements import Call, ForRange, Made, Statements, operands, walk
from looptc.symbolic.dims import normalise
from looptc.symbolic.index import Index, ceiling_divide, minimum

# Less than this stays in a cache, and is not worth a second forward run.
_LEAST_BYTES = 1 << 23


class Differentiated(Protocol):
    def input(self, node: Node) -> Node: ...

    def finish(self, outputs: Sequence[Node]) -> Callable[[Sequence[Node]], list[Node]]: ...


class Checkpoints:
    """`record` starts the differentiation of a segment."""

    def __init__(
        self, sweep: Sweep, loop: ForRange, length: int, record: Callable[[], Differentiated]
    ) -> None:
        self._builder, self._loop, self._length, self._record = sweep.builder, loop, length, record
        self._done = Index.of(loop.symbol) - loop.start
        self._count = normalise(ceiling_divide(Index.of(trip_count(loop)), length))
        self._saved = {
            variable: IndexedTape(
                sweep.builder, [self._done // length], (self._count,), variable.shape or (), variable.dtype
            )
            for variable in _state(sweep, loop)
        }

    def saving(self) -> Statements:
        """For the start of the loop's body."""

        def save() -> None:
            for variable, table in self._saved.items():
                table.push(self._builder.target(variable))

        is_start = ((normalise(-(self._done % self._length)),),)
        return aside(self._builder, lambda: two_sided(self._builder, is_start, save, lambda: None))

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
        with counted_loop(builder, "segment", 0, self._count) as segment:
            first = loop.start + (self._count - 1 - segment) * self._length
            at_first = Substitution(builder, {loop.symbol: first}.get)
            recording = self._record()
            sources |= {variable: table.value(at_first) for variable, table in self._saved.items()}
            varied = [x for x in sources if x in sweep.active]
            sources |= {x: recording.input(sources[x]) for x in varied}
            values = {node: sources[node] for node in free} | {x: sources[y] for x, y in fixed.items()}
            replay = Rerun(builder, memory.new, values, sweep.used)
            builder.assign([(replay.whole(variable), sources[variable]) for variable in self._saved])
            replay.loop(loop, normalise(first), normalise(first + minimum(self._length, loop.stop - first)))
            carried = [variable for variable in self._saved if variable in sweep.active]
            pull_back = recording.finish([*map(replay.whole, carried)])
            cotangents = dict(zip(varied, pull_back([*map(sweep.adjoint, carried)]), strict=True))
            builder.assign([(sweep.adjoint(variable), cotangents[variable]) for variable in carried])
            for source in (x for x in varied if x not in self._saved):
                sweep.accumulate(source, cotangents[source])


def _state(sweep: Sweep, loop: ForRange) -> list[Variable]:
    """The variables that take values from one trip to the next, or out of the loop."""
    outline = sweep.outline
    written = [variable for variable in outline.writes if outline.is_written_in(variable, loop)]
    return [variable for variable in written if (loop, True) not in outline.home(variable, sweep.used)]


def segment_length(sweep: Sweep, loop: ForRange) -> int | None:
    """None if checkpoints do not pay, or the loop cannot be run again. It needs a rehearsed sweep."""
    outline, estimate, kept = sweep.outline, sweep.builder.shapes.estimate, sweep.memory.bytes_kept_in(loop)
    if kept < _LEAST_BYTES or outline.sites[loop].loops or outline.can_end_early(loop):
        return None
    reads = (
        variable
        for variable, own in outline.reads.items()
        for x in own
        if outline.is_inside(outline.sites[x], loop)
    )
    if any(isinstance(x, Call) for x in walk(loop.body)) or any(variable.shape is None for variable in reads):
        return None
    state = [(variable.shape or (), variable.dtype.itemsize) for variable in _state(sweep, loop)]
    if outline.varies_inside(loop.start, loop.stop, *(dim for shape, _ in state for dim in shape)):
        return None
    trips, state_bytes = estimate(trip_count(loop)), sum(estimate(*shape) * size for shape, size in state)
    # The checkpoints then take as much as one segment does.
    length = max(1, isqrt(trips * trips * state_bytes // kept))
    return length if 4 * length <= trips else None
