"""Lets a call be stopped from outside: long loops count their work on a meter, and poll when it runs out.

A loop that is sure to be short, or is one light pass over an array, is counted by the loop around it. Any
other runs in slices and counts between them, so the code of a hot loop stays as it is. Its first slice too
is counted by the loop around it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from looptc.codegen.cpu.context import Context
from looptc.codegen.cpu.heap import give_up
from looptc.codegen.faults import has_failed
from looptc.codegen.llvm.builder import Function, Value
from looptc.codegen.llvm.types import BOOL, I64, POINTER, VOID
from looptc.ir.analysis.work import work
from looptc.ir.statements import elements
from looptc.ir.syntax import Allocate, Body, For, Run, Syntax, held_by
from looptc.symbolic.index import Index, maximum, total
from looptc.targets.cpu import CACHE_LINE

# Among the context's values: a pointer to the work left before a poll, followed by the thread's watcher.
METER = "#meter"
# Where a probe may keep a word of the thread's own.
SPARE_METER_BYTE = 16
POLL_NAME = "looptc.poll"

# Some tens of microseconds, and more than the sum of a register tile in a matrix product.
_SLICE_WORK = 1 << 17
# Some milliseconds, or most of a second if every load waits for memory. Short loops of unknown length
# count as a slice each, and this many of them hide the cost of a poll.
_POLL_WORK = 256 * _SLICE_WORK
# A loop with no more work than this for each element passes over an array about as quickly as a ufunc does.
_LIGHT_WORK = 32
# Shorter slices are not worth a loop of their own.
_FEWEST_TRIPS = 8
# No loop makes so many trips.
_ENDLESS = 1 << 60
# How many lanes take the time of one scalar operation.
_LANES_AT_ONCE = 8


def new_meter(function: Function, watcher: Value) -> Value:
    """It has a cache line to itself, since other threads read what lies beside it on the stack."""
    meter = function.stack(CACHE_LINE, CACHE_LINE)
    meter.store(function.constant(I64, _POLL_WORK))
    meter.at(8).store(watcher)
    return meter


def poll(meter: Value, fault: Value) -> Value:
    """Refills the meter, calls its watcher if it has one, and says whether the call has failed."""
    module = meter.function.module
    if POLL_NAME not in module.functions:
        function = module.function(POLL_NAME, BOOL, [POINTER, POINTER], attributes="noinline cold")
        own_meter, own_fault = function.parameters
        own_meter.store(function.constant(I64, _POLL_WORK))
        watcher = own_meter.at(8).load(POINTER)
        with function.if_(watcher.ne(0) & ~has_failed(own_fault)):
            function.call(watcher, VOID, own_fault)
        function.return_(has_failed(own_fault))
    return meter.function.call(POLL_NAME, BOOL, meter, fault)


def return_if(condition: Value, context: Context) -> None:
    with context.function.if_(condition, rare=True):
        give_up(context)


def spend(amount: Value, context: Context) -> None:
    meter = context.values[METER]
    left = meter.load(I64, 8) - amount
    meter.store(left, 8)
    with context.function.if_(left < 0, rare=True):
        return_if(poll(meter, context.fault), context)


def unmetered_work(body: Body, symbols: frozenset[str]) -> Index:
    """About the most work that one pass through the body does without counting it."""
    return total(_unmetered_work(node, symbols) for node in body)


def _unmetered_work(node: Syntax, symbols: frozenset[str]) -> Index:
    match node:
        case Run(block):
            return work(block)
        case For(loop) if loop.kind in ("for", "while"):
            once = unmetered_work(node.body, symbols)
            whole = _unsliced_work(node, once, symbols)
            return once + _SLICE_WORK if whole is None else whole
    return unmetered_work(held_by(node), symbols)


def _unsliced_work(node: For, once: Index, symbols: frozenset[str]) -> Index | None:
    """The work of the whole loop, unless it must run in slices."""
    if once.constant is None:
        return None
    each, length = 1 + once.offset // _speed_up(node.loop.marks.lanes), node.stop - node.start
    known = [n for n in (length.constant, node.loop.extent.constant) if n is not None]
    if known and min(known) * each <= _SLICE_WORK:
        return Index.of(max(min(known), 1) * each)
    is_symbolic = length.variables and length.variables <= symbols
    if is_symbolic and each <= _LIGHT_WORK * _stride(node.body, node.loop.name):
        return maximum(length, 1) * each
    return None


def _speed_up(lanes: int) -> int:
    return min(lanes, _LANES_AT_ONCE)


def _stride(body: Body, name: str) -> int:
    """The most elements by which each trip of the named loop moves on through an array."""
    strides, following = [0], {name: Index.of(name) + 1}
    for node in body:
        if isinstance(node, Run):
            for element in elements(node.statement):
                if not element.guard and all(isinstance(at, Index) for at in element.subscripts):
                    distance = (element.address.substitute(following) - element.address).constant
                    strides.append(abs(distance or 0) // element.dtype.itemsize)
        elif isinstance(node, Allocate) or (isinstance(node, For) and node.loop.kind == "for"):
            strides.append(_stride(node.body, name))
    return max(strides)


def trip_work(node: For, context: Context, step: int) -> Index | None:
    """What to count when the loop moves on by `step`, or None if it need not count."""
    once = unmetered_work(node.body, context.symbols)
    if _unsliced_work(node, once, context.symbols) is not None:
        return None
    together = len(context.copies) * context.lanes * (step // node.step)
    return once * -(-together // _speed_up(context.lanes * node.loop.marks.lanes))


@contextmanager
def metered_for(node: For, context: Context, start: Value, stop: Value, step: int) -> Iterator[Value]:
    """`Function.for_`, over some of the node's range. A step may cover several of its iterations."""
    amount = trip_work(node, context, step)
    if amount is not None and amount.constant is not None and (node.stop.constant or 0) >= _ENDLESS:
        # It has no end to test for. Most leave after a few trips, which would not repay setting up a slice.
        trips = 1 << max(_SLICE_WORK // (amount.offset + 1), 1).bit_length() - 1
        function, done = context.function, context.function.variable(I64, 0)
        with function.loop():
            yield start + done.get() * step
            done.set(done.get() + 1)
            with function.if_((done.get() & trips - 1).eq(0), rare=trips > 1):
                spend(function.constant(I64, trips * (amount.offset + 1)), context)
        return
    with (
        context.function.for_(start, stop, step)
        if amount is None
        else in_slices(amount, context, start, stop, step)
    ) as position:
        yield position


@contextmanager
def in_slices(amount: Index, context: Context, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
    """`Function.for_`, counting `amount` for each trip."""
    function, each = context.function, context.value(amount + 1)
    if amount.offset * _FEWEST_TRIPS > _SLICE_WORK:
        with function.for_(start, stop, step) as position:
            spend(each, context)
            yield position
        return
    trips = each.like(_SLICE_WORK).binary("udiv", each.intrinsic("smax", 1)) + 1
    reached = function.variable(I64, start)
    with function.if_(start < stop), function.loop() as leave:
        first = reached.get()
        reached.set(last := first + (stop - first).intrinsic("umin", trips * step))
        with function.for_(first, last, step) as position:
            yield position
        with function.if_(last.ne(stop), rare=True):
            spend(trips * each, context)
        leave.when(last.eq(stop))
