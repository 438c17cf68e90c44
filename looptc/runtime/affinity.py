"""Native code that finds the CPUs which the pool's threads may use. Only Linux has affinities."""

from __future__ import annotations

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I32, I64
from looptc.runtime.records import WORD_BYTES, word

# A bit for each CPU, of as many as Linux can be built for. The system refuses a set that is too small.
CPU_SET_WORDS = 8192 // 64


def emit_add_allowed(cpus: Value) -> Value:
    """Adds the CPUs of the process's main thread and of this one to the set, and gives its new size."""
    function = cpus.function
    size = function.constant(I64, CPU_SET_WORDS * WORD_BYTES)
    found, count = function.stack(CPU_SET_WORDS * WORD_BYTES), function.variable(I64, 0)
    for thread in (function.call("getpid", I32), function.constant(I32, 0)):
        is_read = function.call("sched_getaffinity", I32, thread, size, found).eq(0)
        with function.for_(0, is_read.select(size.like(CPU_SET_WORDS), 0)) as position:
            word(cpus, position).store(word(cpus, position).load(I64) | word(found, position).load(I64))
    with function.for_(0, CPU_SET_WORDS) as position:
        count.set(count.get() + word(cpus, position).load(I64).intrinsic("ctpop"))
    return count.get()


def emit_clear(cpus: Value) -> None:
    with cpus.function.for_(0, CPU_SET_WORDS) as position:
        word(cpus, position).store(position.like(0))


def emit_confine(thread: Value, cpus: Value) -> None:
    """Gives the set to a `pthread_t`."""
    size = cpus.function.constant(I64, CPU_SET_WORDS * WORD_BYTES)
    cpus.function.call("pthread_setaffinity_np", I32, thread, size, cpus)
