"""Writes large results past the caches, which saves reading each line before it is overwritten.

Such stores are weakly ordered, but on x86 a locked instruction drains them. Both the thread pool and the
GIL run one before another thread can look, and an exported function ends with a fence.
"""

from __future__ import annotations

from looptc.codegen.cpu.context import Context
from looptc.codegen.llvm import shuffles
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import BOOL, I64
from looptc.ir.statements import Buffer, Prefetch, Store, loads
from looptc.ir.syntax import Body, For, Run, runs
from looptc.symbolic.index import Index
from looptc.targets.cpu import CACHE_LINE, Cpu

# A line that is streamed in part costs more than it saves, so a run's ragged ends must be a small share.
_SHORTEST_RAGGED_RUN = 2048
# The processor gathers only a few lines at once.
_MOST_ROWS = 4
_ALIGNMENT = 32


def read_buffers(body: Body) -> frozenset[Buffer]:
    """What a nest wants in the cache."""
    statements = [run.statement for run in runs(body)]
    updated = (s.target.buffer for s in statements if isinstance(s, Store) and s.reduction)
    fetched = (s.buffer for s in statements if isinstance(s, Prefetch))
    return frozenset(read.buffer for s in statements for read in loads(s)).union(updated, fetched)


def streams_of(
    node: For, trips: Index, context: Context, cpu: Cpu, read: frozenset[Buffer]
) -> dict[Buffer, Value]:
    """The results that a vector loop may stream, each with whether it is large enough in this call."""
    streams: dict[Buffer, Value] = {}
    if cpu.streamed_bytes is None or not all(isinstance(part, Run) for part in node.body):
        return streams
    for target in (s.target for run in runs(node.body) if isinstance(s := run.statement, Store)):
        buffer, slope = target.buffer, target.address.slope(node.loop.name)
        if (
            buffer.role != "output"
            or buffer in read
            or slope is None
            or not (step := slope.constant or 0) > 0
        ):
            continue
        if len(context.copies) > _MOST_ROWS * step // buffer.dtype.itemsize:
            continue
        margins = [buffer.bytes - cpu.streamed_bytes]
        if trips.constant is None or trips.offset * step % CACHE_LINE:
            margins.append(trips * step - _SHORTEST_RAGGED_RUN)
        if all((margin.constant or 0) >= 0 for margin in margins):
            streams[buffer] = context.function.constant(BOOL, True)
            for margin in (margin for margin in margins if margin.constant is None):
                streams[buffer] &= context.value(margin) >= 0
    return streams


def store_whole(pointer: Value, value: Value, streams: Value | None) -> None:
    """Stores a vector, past the caches if `streams` holds and the address allows it."""
    function, lanes = pointer.function, 8 * _ALIGNMENT // value.type.bits
    if streams is None or value.type.lanes % lanes:
        pointer.store(value)
        return
    is_aligned = streams & (pointer.convert("ptrtoint", I64) & (_ALIGNMENT - 1)).eq(0)
    with function.if_(is_aligned):
        for number, piece in enumerate(shuffles.chunks(value, lanes)):
            place = pointer.at(number * _ALIGNMENT)
            function.statement(f"store {piece}, {place}, align {_ALIGNMENT}, !nontemporal !{{i32 1}}")
    with function.if_(~is_aligned):
        pointer.store(value)
