"""Covers a loop's range with whole vectors, then single registers, then one masked register."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from looptc.codegen.cpu.context import LANE, Accumulator, Context, Emit, Prefix
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.cpu.meter import metered_for
from looptc.codegen.cpu.statements import fold_into
from looptc.codegen.expressions import constant
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import BOOL, I32, I64, register_type
from looptc.graph.operations import neutral
from looptc.ir.analysis.dependences import interruptions
from looptc.ir.analysis.work import operations
from looptc.ir.statements import Store, elements, loads
from looptc.ir.syntax import Allocate, For, Run, control_variables, runs, walk
from looptc.symbolic.index import ZERO, Index
from looptc.targets.cpu import SHUFFLED_STEP, Cpu

# A vector loop of this few whole iterations is written out, which lets its locals stay in registers.
_UNROLLED_VECTORS = 2
# A body of this many operations costs little more than its loads.
_LIGHT_OPERATIONS = 12


def has_uniform_loops(node: For) -> bool:
    """Whether every inner loop has the same bounds in all lanes."""
    return not any(
        isinstance(inner, For) and node.loop.name in control_variables(inner) for inner in walk(node.body)
    )


class VectorLoop:
    def __init__(self, node: For, context: Context, cpu: Cpu, emit_body: Emit) -> None:
        self.node, self.context, self.function, self.emit_body = node, context, context.function, emit_body
        types = (element.dtype for run in runs(node.body) for element in elements(run.statement))
        self.wide = node.loop.marks.lanes
        self.narrow = min(
            self.wide, cpu.vector_bytes // min((t.itemsize for t in types if t.kind != "b"), default=1)
        )
        self.updates = _lane_reductions(node)
        self.touched = [
            {run: self.function.variable(BOOL, False) for run in self.updates} for _ in context.copies
        ]
        self.partials: list[dict[Run, list[Accumulator]]] = [
            {run: [] for run in self.updates} for _ in context.copies
        ]

    def emit(self, start: Index, stop: Index) -> None:
        trips = (stop - start).constant
        if trips is not None and trips < 1:
            return
        if trips is None:
            self._cover(self.context.value(start), self.context.value(stop))
        else:
            self._cover_exactly(start, trips)
        for copy, touched, partials in zip(self.context.copies, self.touched, self.partials, strict=True):
            # A short loop may have run as scalars alone.
            for run, store in (pair for pair in self.updates.items() if partials[pair[0]]):
                # The target may lie outside its buffer in iterations that never update it.
                with self.function.if_(touched[run].get()):
                    fold_into(
                        store, [part.lanes.get() for part in partials[run]], Accessor(self.context), copy
                    )

    def _version(self, lanes: int) -> Callable[[Value, Value | None], None]:
        """Prepares to emit the body at one width, which has accumulators of its own."""
        name = self.node.loop.name
        # LLVM takes a vector of three registers apart lane by lane, so such a width is three copies.
        piece = lanes & -lanes if lanes > self.narrow and lanes % self.narrow == 0 else lanes
        copies = []
        for copy, touched, partials in zip(self.context.copies, self.touched, self.partials, strict=True):
            for offset in range(0, lanes, piece):
                for run, store in self.updates.items():
                    identity = constant(self.function, neutral(store.reduction or "", store.target.dtype))
                    vector = self.function.variable(register_type(store.target.dtype, piece), identity)
                    partials[run].append(Accumulator(vector, touched[run]))
                own = replace(copy, accumulators={run: partials[run][-1] for run in self.updates})
                copies.append(own.at(name, Index.of(name) + Index.of(LANE) + offset))
        counted = self.context.bind(LANE, self.function.vector(I64, range(piece)))
        inside = replace(counted, copies=tuple(copies), lanes=piece)
        return lambda first, mask: self.emit_body(
            self.node.body, replace(inside.bind(name, first), mask=mask)
        )

    def _ends_in_scalars(self) -> bool:
        """Whether it transposes. Under a mask, each copy would load all the lanes one by one."""
        name, body = self.node.loop.name, list(runs(self.node.body))
        jams = [inner.loop.marks.jam for inner in walk(self.node.body) if isinstance(inner, For)]
        reads = (x for run in body for x in loads(run.statement) if not x.is_gather)
        crosses = any(
            abs((x.address.slope(name) or ZERO).offset) > SHUFFLED_STEP * x.dtype.itemsize for x in reads
        )
        if jams:
            return crosses and max(jams) > SHUFFLED_STEP
        is_light = sum(operations(run.block) for run in body) <= _LIGHT_OPERATIONS
        return crosses and is_light and len(self.context.copies) > 1

    def _scalars(self, first: Value, end: Value) -> None:
        with self.function.for_(first, end) as position:
            self.emit_body(self.node.body, self.context.bind(self.node.loop.name, position))

    def _cover_exactly(self, start: Index, trips: int) -> None:
        value, wide = self.context.value, self.wide
        whole, rest = divmod(trips, wide)
        if whole > _UNROLLED_VECTORS or (
            whole > 1 and not all(isinstance(node, Run) for node in self.node.body)
        ):
            emit = self._version(wide)
            first, end = value(start), value(start + whole * wide)
            with metered_for(self.node, self.context, first, end, wide) as position:
                emit(position, None)
        elif whole:
            emit = self._version(wide)
            for vector in range(whole):
                emit(value(start + vector * wide), None)
        registers, ragged = divmod(rest, self.narrow)
        if registers:
            self._version(registers * self.narrow)(value(start + whole * wide), None)
        if ragged > 1 and ragged.bit_count() == 1:
            # Half a register can be loaded as such.
            self._version(ragged)(value(start + trips - ragged), None)
        elif ragged and self._ends_in_scalars():
            self._scalars(value(start + trips - ragged), value(start + trips))
        elif ragged:
            mask = self.function.vector(BOOL, [lane < ragged for lane in range(self.narrow)])
            self.context = replace(
                self.context, prefix=Prefix(mask, ragged, {self.node.loop.name: start + trips - ragged})
            )
            self._version(self.narrow)(value(start + trips - ragged), mask)

    def _cover(self, first: Value, end: Value) -> None:
        function, narrow = self.function, self.narrow

        def mask(position: Value) -> Value:
            return function.vector(I32, range(narrow)) < (end - position).convert("trunc", I32)

        # With several copies, a version for whole single registers would cost more to compile than it saves.
        has_narrow = narrow == self.wide or len(self.context.copies) == 1
        for lanes in dict.fromkeys((self.wide, narrow) if has_narrow else (self.wide,)):
            emit = self._version(lanes)
            reached = first + (end - first).intrinsic("smax", 0).binary("udiv", lanes) * lanes
            # What the wide vectors leave is short.
            loop = partial(metered_for, self.node, self.context) if lanes == self.wide else function.for_
            with loop(first, reached, lanes) as position:
                emit(position, None)
            first = reached
        if self._ends_in_scalars():
            self._scalars(first, end)
        elif has_narrow:
            with function.if_(first < end):
                emit(first, mask(first))
        else:
            emit = self._version(narrow)
            with function.for_(first, end, narrow) as position:
                emit(position, mask(position))


def _lane_reductions(node: For) -> dict[Run, Store]:
    """The updates whose target is one element for the whole vector loop, which nothing else there uses."""
    inside = list(walk([node]))
    varying = {LANE, *(inner.loop.name for inner in inside if isinstance(inner, For))}
    local = {buffer for inner in inside if isinstance(inner, Allocate) for buffer in inner.buffers}
    blocks = [*dict.fromkeys(run.block for run in runs(node.body))]
    return {
        run: store
        for run in runs(node.body)
        if isinstance(store := run.statement, Store)
        and store.reduction is not None
        and store.target.buffer not in local
        and varying.isdisjoint(store.target.variables)
        and not any(interruptions(run.block, blocks, run.block.axes.index(node.loop.name)))
    }
