"""Hands a running total from block to block inside one launch, by decoupled look-back.

At `before = s; s += x`, a block publishes its `x` at once, and then `before + x` when it has that. It finds
`before` from the latest published total behind it, and the terms since. Those are added in the blocks' order,
so the bits are the same whichever total it starts from. Blocks start in the order of their numbers, so those
that one waits for are always running.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

from looptc.codegen.expressions import combine, constant
from looptc.codegen.gpu.threads import ThreadGroup
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I32, I64, Type
from looptc.graph.operations import REDUCTIONS, neutral
from looptc.ir.analysis.cooperation import handed_on, totals_handed_on
from looptc.ir.statements import Buffer, Element, Expression, Store, applied, buffers_of
from looptc.ir.syntax import Allocate, Body, For, Run, Syntax, map_bodies, runs, walk

# Each word of a block's record has one of these above 32 bits of a value, so it needs no fence.
_NOTHING, _TERM, _TOTAL = range(3)
_WORD_BYTES = 8
# Each lane looks at this many records. With fewer, the totals would spread more slowly than memory is read.
_RECORDS_PER_LANE = 4
_ORDERING = 'syncscope("device") monotonic'


@dataclass(frozen=True)
class Chain:
    """`records` is the zeroed array through which the blocks pass `total`."""

    total: Element
    term: Expression
    reduction: str
    records: Buffer

    @property
    def record_bytes(self) -> int:
        return _WORD_BYTES * -(-self.total.dtype.itemsize // 4)


def with_chains(body: Body) -> tuple[Body, dict[Run, Chain]]:
    """Makes one statement of each such pair that every block reaches, with its result in shared memory.

    If that leaves out one of the loop's totals, it makes none.
    """
    chains: dict[Run, Chain] = {}
    wanted: set[Buffer] = set()

    def is_only_use(total: Element) -> bool:
        return sum(total.buffer in buffers_of(run.statement) for run in runs(body)) == 2

    def link(inner: Body, name: str) -> Body:
        if len(inner) == 1 and isinstance(inner[0], Allocate):
            return (replace(inner[0], body=link(inner[0].body, name)),)
        nodes, passed = list(inner), []
        for place, total in handed_on([getattr(node, "statement", None) for node in inner]).items():
            read, update = inner[place : place + 2]
            assert isinstance(read, Run) and isinstance(update, Run) and isinstance(update.statement, Store)
            assert isinstance(read.statement, Store)
            if name not in total.variables and is_only_use(total) and (how := update.statement.reduction):
                slot = Element(Buffer(f"{total.buffer.name} before", total.dtype, (), scope="shared"), ())
                term = update.statement.value
                # The value only lists what is read.
                nodes[place] = step = Run(
                    update.block, Store(slot, applied(REDUCTIONS[how].combine, total, term))
                )
                nodes[place + 1] = Run(read.block, Store(read.statement.target, slot))
                chains[step] = Chain(
                    total, term, how, Buffer(f"{total.buffer.name} of each block", total.dtype, ())
                )
                passed.append(slot.buffer)
        return (Allocate(tuple(passed), tuple(nodes)),) if passed else inner

    def visit(node: Syntax) -> Syntax:
        if isinstance(node, For) and node.loop.marks.chained:
            wanted.update(totals_handed_on(node.loop))
            return replace(node, body=link(node.body, node.loop.name))
        return map_bodies(node, lambda inner: tuple(map(visit, inner)))

    linked = tuple(map(visit, body))
    return (linked, chains) if wanted == {chain.total.buffer for chain in chains.values()} else (body, {})


def takes_turns(body: Body) -> bool:
    """Whether the kernel's blocks along x were bound with running totals between them."""
    return any(isinstance(node, For) and node.loop.marks.chained for node in walk(body))


def look_back(
    chain: Chain, term: Value, home: Value, record: Value, lanes: ThreadGroup, place: Value, count: Value
) -> Value:
    """The total before the block at `place` of `count`. Only the first lane's `term` and result matter.

    `home` is where the total is before and after the launch, and `record` is this block's own.
    """
    function, dtype = term.function, chain.total.dtype
    merge, kind = partial(combine, chain.reduction, dtype), term.type
    before, is_first_lane = function.variable(kind, 0), lanes.rank.eq(0)
    with function.if_(place.eq(0) & is_first_lane):
        before.set(home.load_atomic(_ORDERING, kind))
    with function.if_(place.ne(0)):
        with function.if_(is_first_lane):
            _publish(record, _TERM, term)
        nothing = constant(function, neutral(chain.reduction, dtype))
        before.set(_total_behind(chain, record, place, lanes, merge, nothing))
    with function.if_(is_first_lane):
        _publish(record, _TOTAL, total := merge(before.get(), term))
        with function.if_(place.eq(count - 1)):
            home.store_atomic(total, _ORDERING)
    return before.get()


def _total_behind(
    chain: Chain,
    record: Value,
    place: Value,
    lanes: ThreadGroup,
    merge: Callable[[Value, Value], Value],
    nothing: Value,
) -> Value:
    function, window = record.function, _RECORDS_PER_LANE * lanes.count
    steps = [lanes.rank + k * lanes.count for k in range(_RECORDS_PER_LANE)]
    terms = [function.variable(nothing.type) for _ in steps]
    with function.loop() as leave:
        # Those before the first block read its record again, and its last copy is the one that counts.
        distances = [(window - step).intrinsic("smin", place) for step in steps]
        found = [_read(record.at(distance * -chain.record_bytes), nothing.type) for distance in distances]
        # The latest record that is not a term decides. It gives an odd number if it is a total.
        marks = [
            state.eq(_TERM).select(
                -2, (step * 2).convert("trunc", I32) + state.eq(_TOTAL).convert("zext", I32)
            )
            for step, (state, _) in zip(steps, found, strict=True)
        ]
        latest = lanes.combine_in_warp(reduce(_greater, marks), _greater, commutes=True)
        for variable, step, (_, value) in zip(terms, steps, found, strict=True):
            variable.set((step >= (latest >> 1).convert("sext", I64)).select(value, nothing))
        leave.when((latest & 1).ne(0))
    total = function.variable(nothing.type, nothing)
    for number, variable in enumerate(terms, 1):
        with function.if_(latest >> 1 < number * lanes.count):
            value = variable.get()
            total.set(reduce(merge, (lanes.from_lane(value, k) for k in range(lanes.count)), total.get()))
    return total.get()


def _greater(one: Value, other: Value) -> Value:
    return one.intrinsic("smax", other)


def _publish(record: Value, state: int, value: Value) -> None:
    bits = value.bitcast(value.type.as_int()).convert("zext", I64)
    for part in range(-(-value.type.bits // 32)):
        record.at(part * _WORD_BYTES).store_atomic((bits >> 32 * part) & 0xFFFFFFFF | state << 32, _ORDERING)


def _read(record: Value, kind: Type) -> tuple[Value, Value]:
    """Its state and value. A record whose halves are of different states is being written."""
    words = [record.at(part * _WORD_BYTES).load_atomic(_ORDERING) for part in range(-(-kind.bits // 32))]
    state = (words[0] >> 32).eq(words[-1] >> 32).select(words[0] >> 32, _NOTHING)
    bits = words[0] & 0xFFFFFFFF | words[-1] << 32
    return state, bits.convert("trunc", kind.as_int()).bitcast(kind)
