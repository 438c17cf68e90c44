"""Takes several iterations of a loop through its body together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import and_

from looptc.codegen.cpu.context import LANE, Context, Emit
from looptc.codegen.cpu.meter import metered_for, spend, trip_work
from looptc.codegen.llvm.types import I64
from looptc.ir.statements import Store
from looptc.ir.syntax import Allocate, For, Run, control_variables, walk
from looptc.symbolic.index import Index, ceiling_divide, minimum


def emit_jammed(node: For, start: Index, stop: Index, context: Context, emit: Emit) -> None:
    name, jam, step = node.loop.name, node.loop.marks.jam, node.step

    def group(first: Index, count: int, where: Context) -> None:
        copies = tuple(copy.at(name, first + k * step) for copy in where.copies for k in range(count))
        emit(node.body, replace(where, copies=copies))

    ragged = _ragged_loops(node) if len(context.copies) == 1 else []
    if ragged:
        _jam_where_bounds_agree(node, ragged, start, stop, context, group)
        return
    trips = ceiling_divide(stop - start, step)
    rest_start, rest = start + trips // jam * (jam * step), (trips % jam).constant
    if rest is None and len(context.copies) == 1 and _is_tile_of_independent_rows(node):
        # The last tile repeats the last row. That is quicker than single rows, and needs no code of its own.
        with metered_for(node, context, context.value(start), context.value(stop), jam) as position:
            rows = [Index.of(name), *(minimum(Index.of(name) + k, stop - 1) for k in range(1, jam))]
            inside = context.bind(name, position)
            for k, row in enumerate(rows):
                inside = inside.bind(f"{name}#{k}", inside.value(row))
            copies = tuple(context.copies[0].at(name, Index.of(f"{name}#{k}")) for k in range(jam))
            emit(node.body, replace(inside, copies=copies))
        return
    if trips // jam == 1:
        group(start, jam, context)
    elif trips // jam != 0:
        first, end = context.value(start), context.value(rest_start)
        with metered_for(node, context, first, end, jam * step) as position:
            group(Index.of(name), jam, context.bind(name, position))
    if trips.constant is None and rest != 0:
        begin = context.value(rest_start).intrinsic("smax", context.value(start))
        with context.function.for_(begin, context.value(stop), step) as position:
            group(Index.of(name), 1, context.bind(name, position))
    elif rest:
        group(rest_start, rest, context)


def _is_tile_of_independent_rows(node: For) -> bool:
    """Whether the body sums in vectors, and two copies with one position would do just what one does.

    They would if they never part ways, and each statement reads all its operands before it writes.
    """
    name, inside = node.loop.name, list(walk(node.body))
    loops = [inner for inner in inside if isinstance(inner, For)]
    vectors = [loop for loop in loops if loop.loop.marks.lanes > 1]
    if (
        node.step != 1
        or len(vectors) != 1
        or not any(isinstance(part, For) for part in walk(vectors[0].body))
    ):
        return False
    if any(loop.loop.kind != "for" or loop.loop.marks.jam > 1 for loop in loops):
        return False
    local = {b for part in walk(vectors[0].body) if isinstance(part, Allocate) for b in part.buffers}
    # Copies also part ways at a test of the lanes, since each gets a mask of its own.
    tile = {name, vectors[0].loop.name}
    return all(
        isinstance(store := part.statement, Store)
        and part.block.target is not None
        and (store.target.buffer in local or tile <= store.target.variables & part.block.target.variables)
        if isinstance(part, Run)
        else tile.isdisjoint(control_variables(part))
        for part in inside
    )


def _jam_where_bounds_agree(
    node: For,
    ragged: list[For],
    start: Index,
    stop: Index,
    context: Context,
    group: Callable[[Index, int, Context], None],
) -> None:
    """In a tiled triangle, rows go together away from the diagonal and one at a time along it."""
    function, name, jam = context.function, node.loop.name, node.loop.marks.jam
    position = function.variable(I64, context.value(start))
    with function.loop() as leave:
        here = context.bind(name, current := position.get())
        leave.when(current >= context.value(stop))
        if (amount := trip_work(node, context, jam * node.step)) is not None:
            spend(context.value(amount), context)
        together = current + (jam - 1) * node.step < context.value(stop)
        for bound in (end for inner in ragged for end in (inner.start, inner.stop)):
            copies = (here.copies[0].at(name, Index.of(name) + k * node.step) for k in range(jam))
            first, *others = (here.value(bound.substitute(copy.positions)) for copy in copies)
            together = reduce(and_, (other.eq(first) for other in others), together)
        with function.if_(together):
            group(Index.of(name), jam, replace(here, agreed=here.agreed.union(ragged)))
        with function.if_(~together):
            group(Index.of(name), 1, here)
        position.set(current + together.select(current.like(jam * node.step), node.step))


def _ragged_loops(node: For) -> list[For]:
    """The inner loops whose bounds change with this one, and with no other loop inside it."""
    inner = [loop for loop in walk(node.body) if isinstance(loop, For)]
    names = {loop.loop.name for loop in inner} | {LANE}
    return [
        loop
        for loop in inner
        if node.loop.name in (used := control_variables(loop)) and used.isdisjoint(names)
    ]
