"""This machine's limits, measured on all threads: its FMA peak and its bandwidth."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_int64, c_void_p
from functools import cache, partial, reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np

from looptc.codegen.kernel import PARALLEL_NAME
from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import F32, I64, POINTER, VOID
from looptc.runtime.records import word
from looptc.runtime.threads import thread_pool
from looptc.support.lock import COMPILER_LOCK
from looptc.targets.cpu import host_cpu

# Gives the seconds that a call takes.
Timer: TypeAlias = Callable[[Callable[[], object]], float]

# Independent chains of FMAs: more than latency times ports on any processor, and few enough for registers.
FMA_CHAINS = 12
FMA_STEPS = 4096
FMA_TASKS_PER_THREAD = 64

# The bandwidth kernel takes turns at reading and writing, in blocks so small that the two overlap.
BLOCK_BYTES = 2048
# It reads and writes this many vectors in a step, so that its own instructions are not the limit.
VECTORS_PER_STEP = 4

_VECTOR = F32.with_lanes(host_cpu().vector_bytes // 4)
_STEP_BYTES = VECTORS_PER_STEP * host_cpu().vector_bytes
_TASK_PARAMETERS = [POINTER, I64, I64, I64]
# A cache line for each thread's sum, which keeps the kernels' work from being optimised away.
_SINK_BYTES = 128


def operations_per_second(time: Timer) -> float:
    """The float32 peak of all cores, counting an FMA as two operations."""
    tasks = FMA_TASKS_PER_THREAD * thread_pool().size
    operations = 2 * _VECTOR.lanes * FMA_CHAINS * FMA_STEPS * tasks
    return operations / time(_job("multiply_add", tasks))


def bytes_per_second(read_bytes: int, written_bytes: int, time: Timer) -> float:
    """The bandwidth of all cores for this much reading and writing, with the better kind of store."""
    blocks = max((read_bytes + written_bytes) // BLOCK_BYTES, 1)
    reads, writes = (round(size / blocks / _STEP_BYTES) * _STEP_BYTES for size in (read_bytes, written_bytes))
    reads = max(reads, _STEP_BYTES)
    source, target = _aligned(blocks * reads), _aligned(blocks * writes)
    arguments = (source.ctypes.data, reads, target.ctypes.data, writes)
    times = [time(_job(name, blocks, *arguments)) for name in ("cached", "streaming")]
    return blocks * (reads + writes) / min(times)


def _aligned(size: int) -> np.ndarray[Any, Any]:
    room = np.ones(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size]


@cache
def _sinks() -> np.ndarray[Any, Any]:
    return _aligned(_SINK_BYTES * thread_pool().size)


def _job(name: str, count: int, *arguments: int) -> Callable[[], object]:
    parallel = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64, c_int64)(
        thread_pool().imports[PARALLEL_NAME]
    )
    # If two threads made these at once, the loser's would be freed while it ran.
    with COMPILER_LOCK:
        sinks, library = _sinks(), _library()
    context = (c_int64 * (1 + len(arguments)))(sinks.ctypes.data, *arguments)
    return partial(parallel, library.address(name), context, count, 1)


@cache
def _library() -> engine.Library:
    module = Module(has_fma=host_cpu().has_fma)
    _define_multiply_add(module)
    _define_move(module, "cached", "")
    _define_move(module, "streaming", ", !nontemporal !{i32 1}")
    return engine.load(engine.object_code(str(module), host_cpu()), module.functions)


def _define_multiply_add(module: Module) -> None:
    function = module.function("multiply_add", VOID, _TASK_PARAMETERS, exported=True)
    context, begin, end, worker = function.parameters
    chains = [function.variable(_VECTOR, start) for start in range(FMA_CHAINS)]
    with function.for_(begin * FMA_STEPS, end * FMA_STEPS):
        for chain in chains:
            chain.set(chain.get().multiply_add(0.75, 0.125))
    context.load(POINTER).at(worker * _SINK_BYTES).store(reduce(add, (chain.get() for chain in chains)))


def _define_move(module: Module, name: str, store_hint: str) -> None:
    function = module.function(name, VOID, _TASK_PARAMETERS, exported=True)
    context, begin, end, worker = function.parameters
    sink, source, reads, target, writes = (
        word(context, position).load(kind)
        for position, kind in enumerate([POINTER, POINTER, I64, POINTER, I64])
    )
    vector, size = _VECTOR.as_int(), host_cpu().vector_bytes
    sums = [function.variable(vector, 0) for _ in range(VECTORS_PER_STEP)]
    with function.for_(begin, end) as block:
        with function.for_(block * reads, (block + 1) * reads, _STEP_BYTES) as offset:
            for position, total in enumerate(sums):
                total.set(total.get() + source.at(offset + position * size).load(vector, size))
        with function.for_(block * writes, (block + 1) * writes, _STEP_BYTES) as offset:
            for position, total in enumerate(sums):
                address = target.at(offset + position * size)
                function.statement(f"store {total.get()}, {address}, align {size}{store_hint}")
    sink.at(worker * _SINK_BYTES).store(reduce(add, (total.get() for total in sums)))
