"""The thread pool behind `looptc_parallel`.

A job is cut into one contiguous share for each thread. A thread takes chunks from its own share, so that a
repeated call finds its data in the same core's cache, and then from the others'.

Only the workers that have a share get a ticket for the job, and the rest sleep on. The caller wakes the
first few, and each of those a few more, so that no thread makes a system call for every core.

Workers enter a job through the gate: one word that holds the job's number, whether it is open, and how
many workers are inside. The caller works too. When no chunk is left it shuts the gate and waits only for
those inside, never for one that is still waking.

A new thread inherits its maker's floating-point mode and affinity. A worker keeps neither: it does each job
in the mode of that job's caller, and may run on all of the process's CPUs.
"""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import c_char, c_int64, c_void_p
from functools import cache

from looptc.codegen.kernel import PARALLEL_NAME
from looptc.codegen.llvm.builder import Function, Module, Operand, Value
from looptc.codegen.llvm.types import BOOL, I32, I64, POINTER, VOID
from looptc.runtime import abi, affinity
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.records import Record, define_function, imported
from looptc.support import settings
from looptc.support.float_mode import FloatMode

# A chunk is a quarter of what is left of its share: long runs first, for the prefetchers, then short ones
# so that the threads finish together. Below 1/32 of a share, balance gains less than a chunk's start costs.
CHUNK_DIVISOR = 4
SMALLEST_CHUNK_DIVISOR = 32

# An idle worker polls for about 0.2 ms, which bridges the Python between two calls and is a few times the
# cost of waking it. It offers its core to other threads every few microseconds.
POLLS_BEFORE_SLEEP = 8192
POLLS_PER_YIELD = 64
# A caller that waits for a long task gives its kernel this often the chance to notice Ctrl-C.
POLLS_PER_EMPTY_TASK = 1024

# A thread wakes this many others. 64 threads are then two wake-ups deep.
WAKE_FAN_OUT = 8

# Two cache lines, since processors fetch lines in pairs. A pthread mutex or condition fits in it too.
_SEPARATION = 128

_INSIDE_MASK = (1 << 16) - 1
_OPEN = 1 << 16
_JOB_SHIFT = 17

POOL_NAME = "looptc_threads"
# What a forked child, which has no workers, must set to 0.
WORKER_FIELDS = ("started", "busy", "gate")


class Share(ctypes.Structure):
    """`thread` is the `pthread_t` of the worker that starts on it, or 0. `ticket` is its latest job."""

    _fields_ = (
        ("next", c_int64),
        ("end", c_int64),
        ("thread", c_int64),
        ("ticket", c_int64),
        ("is_asleep", c_int64),
        ("mutex", c_char * _SEPARATION),
        ("wakeup", c_char * _SEPARATION),
    )


class Pool(ctypes.Structure):
    _fields_ = (
        ("size", c_int64),
        ("shares", c_void_p),
        ("started", c_int64),
        ("busy", c_int64),
        ("task", c_void_p),
        ("context", c_void_p),
        ("share_count", c_int64),
        ("smallest_chunk", c_int64),
        ("float_mode", FloatMode),
        ("cpus", c_int64 * affinity.CPU_SET_WORDS),
        ("cpu_count", c_int64),
        ("before_gate", c_char * _SEPARATION),
        ("gate", c_int64),
        ("after_gate", c_char * _SEPARATION),
    )


class ThreadPool:
    """`size` threads, the caller among them. They start at the first job, and last as long as the process."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._shares = (Share * size)()
        self._state = Pool(size=size, shares=ctypes.addressof(self._shares))
        imports = {POOL_NAME: ctypes.addressof(self._state)}
        self.imports = load_runtime(POOL_DEFINITIONS, [PARALLEL_NAME], imports)
        abi.keep_forever(self)
        os.register_at_fork(after_in_child=self._forget_workers)

    def _forget_workers(self) -> None:
        for field in WORKER_FIELDS:
            setattr(self._state, field, 0)


@cache
def thread_pool() -> ThreadPool:
    """The process's pool. Call it with the compiler's lock held."""
    return ThreadPool(settings.thread_count())


def _read(pointer: Value) -> Value:
    return pointer.load_atomic("seq_cst")


def _update(pointer: Value, operation: str, operand: Operand) -> Value:
    """An atomic `add`, `and` or `xchg`. Gives the old value."""
    function = pointer.function
    return function.instruction(
        I64, f"atomicrmw {operation} {pointer}, {function.operand(I64, operand)} seq_cst"
    )


def _emit_save_mode(mode: Value) -> None:
    # On x86 the C library would also save the x87 unit's state, which is slow, and which no kernel uses.
    is_x86 = mode.function.module.architecture == "x86_64"
    name, result = ("llvm.x86.sse.stmxcsr", VOID) if is_x86 else ("fegetenv", I32)
    mode.function.call(name, result, mode)


def _emit_adopt_mode(mode: Value) -> None:
    is_x86 = mode.function.module.architecture == "x86_64"
    name, result = ("llvm.x86.sse.ldmxcsr", VOID) if is_x86 else ("fesetenv", I32)
    mode.function.call(name, result, mode)


def _emit_spread(function: Function, pool: Record) -> None:
    """Lets the workers also run on the CPUs that the process has gained since the last time."""
    count = affinity.emit_add_allowed(pool.address("cpus"))
    with function.for_(1, count.eq(pool["cpu_count"]).select(1, pool["size"])) as worker:
        thread = Record(Share, pool["shares"]).neighbour(worker)["thread"]
        with function.if_(thread.ne(0)):
            affinity.emit_confine(thread, pool.address("cpus"))
    pool["cpu_count"] = count


def _define_relax(module: Module) -> None:
    """`relax(polls)` passes the time between two polls."""
    function = define_function(module, "relax", VOID, [I64])
    (polls,) = function.parameters
    if module.architecture == "x86_64":
        function.call("llvm.x86.sse2.pause", VOID)
    elif module.architecture == "aarch64":
        function.call("llvm.aarch64.isb", VOID, function.constant(I32, 15))
    with function.if_(((polls + 1) & (POLLS_PER_YIELD - 1)).eq(0)):
        function.call("sched_yield", I32)


def _define_drain(module: Module) -> None:
    """`drain(worker)` runs chunks until every share is empty."""
    function = define_function(module, "drain", VOID, [I64])
    (worker,) = function.parameters
    pool = Record(Pool, imported(function, POOL_NAME))
    share_count, smallest = pool["share_count"], pool["smallest_chunk"]
    with function.for_(0, share_count) as turn:
        share = Record(Share, pool["shares"]).neighbour((worker + turn).binary("urem", share_count))
        end = share["end"]
        with function.loop() as leave:
            begin = _read(share.address("next"))
            left = end - begin
            leave.when(left <= 0)
            length = left.binary("udiv", CHUNK_DIVISOR).intrinsic("smax", smallest)
            stop = (left - length < smallest).select(end, begin + length)
            with function.if_(share.address("next").replace_atomic(begin, stop, "seq_cst")):
                function.call(pool["task"], VOID, pool["context"], begin, stop, worker)


def _define_worker(module: Module) -> None:
    function = define_function(module, "worker", POINTER, [POINTER])
    worker = function.parameters[0].convert("ptrtoint", I64)
    pool = Record(Pool, imported(function, POOL_NAME))
    gate, share = pool.address("gate"), Record(Share, pool["shares"]).neighbour(worker)
    last_job = function.variable(I64, 0)
    polls = function.variable(I64, 0)
    with function.loop():
        with function.loop() as leave:
            leave.when(_read(share.address("ticket")).ne(last_job.get()))
            function.call("relax", VOID, polls.get())
            polls.set(polls.get() + 1)
            with function.if_(polls.get() >= POLLS_BEFORE_SLEEP):
                _emit_sleep(function, share, last_job.get())
        polls.set(0)
        last_job.set(_read(share.address("ticket")))
        with function.loop() as leave:
            state = _read(gate)
            leave.when((state & _OPEN).eq(0) | (state >> _JOB_SHIFT).ne(last_job.get()))
            entered = gate.replace_atomic(state, state + 1, "seq_cst")
            with function.if_(entered):
                function.call("wake", VOID, worker)
                _emit_adopt_mode(pool.address("float_mode"))
                function.call("drain", VOID, worker)
                _update(gate, "add", -1)
            leave.when(entered)


def _emit_sleep(function: Function, share: Record, last_job: Value) -> None:
    # The worker sets its flag and then reads its ticket. Its waker reads the flag after the ticket is set.
    # So at least one of them sees the other, and no wake-up is lost.
    function.call("pthread_mutex_lock", I32, share.address("mutex"))
    _update(share.address("is_asleep"), "xchg", 1)
    with function.if_(_read(share.address("ticket")).eq(last_job)):
        function.call("pthread_cond_wait", I32, share.address("wakeup"), share.address("mutex"))
    _update(share.address("is_asleep"), "xchg", 0)
    function.call("pthread_mutex_unlock", I32, share.address("mutex"))


def _define_wake(module: Module) -> None:
    """`wake(worker)` wakes its children in the tree of the job's workers."""
    function = define_function(module, "wake", VOID, [I64])
    first = function.parameters[0] * WAKE_FAN_OUT + 1
    pool = Record(Pool, imported(function, POOL_NAME))
    with function.for_(first, (first + WAKE_FAN_OUT).intrinsic("smin", pool["share_count"])) as child:
        share = Record(Share, pool["shares"]).neighbour(child)
        with function.if_(_read(share.address("is_asleep")).ne(0)):
            # Passing through the mutex lets a worker that has set its flag reach its wait.
            function.call("pthread_mutex_lock", I32, share.address("mutex"))
            function.call("pthread_mutex_unlock", I32, share.address("mutex"))
            function.call("pthread_cond_signal", I32, share.address("wakeup"))


def _emit_start(function: Function, pool: Record) -> None:
    null = function.constant(POINTER, 0)
    pool["started"] = 1
    with function.for_(1, pool["size"]) as worker:
        share, number = Record(Share, pool["shares"]).neighbour(worker), worker.convert("inttoptr", POINTER)
        share["ticket"] = share["is_asleep"] = 0
        function.call("pthread_mutex_init", I32, share.address("mutex"), null)
        function.call("pthread_cond_init", I32, share.address("wakeup"), null)
        arguments = share.address("thread"), null, function.address_of("worker"), number
        # If the system refuses a thread, the others take its share.
        with function.if_(function.call("pthread_create", I32, *arguments).ne(0)):
            share["thread"] = 0
    affinity.emit_clear(pool.address("cpus"))
    pool["cpu_count"] = 0


def _define_parallel(module: Module) -> None:
    function = define_function(module, PARALLEL_NAME, VOID, [POINTER, POINTER, I64, I64], exported=True)
    task, context, count, grain = function.parameters
    pool = Record(Pool, imported(function, POOL_NAME))
    gate, zero = pool.address("gate"), function.constant(I64, 0)
    function.return_if(count <= 0)
    grain = grain.intrinsic("smax", 1)
    share_count = count.binary("udiv", grain).intrinsic("smin", pool["size"])
    is_serial = function.variable(BOOL, 1)
    with function.if_(share_count > 1):
        is_serial.set(_update(pool.address("busy"), "xchg", 1).ne(0))
    with function.if_(is_serial.get()):
        function.call(task, VOID, context, zero, count, zero)
        function.return_()
    with function.if_(pool["started"].eq(0), rare=True):
        _emit_start(function, pool)
    # Not only at the start, when the main thread may itself have been pinned for a while.
    if sys.platform == "linux":
        with function.if_(pool["cpu_count"] < pool["size"], rare=True):
            _emit_spread(function, pool)

    length, longer = count.binary("udiv", share_count), count.binary("urem", share_count)
    pool["task"], pool["context"], pool["share_count"] = task, context, share_count
    pool["smallest_chunk"] = length.binary("udiv", SMALLEST_CHUNK_DIVISOR).intrinsic("smax", grain)
    _emit_save_mode(pool.address("float_mode"))
    with function.for_(0, share_count) as position:
        share = Record(Share, pool["shares"]).neighbour(position)
        share["next"] = position * length + position.intrinsic("smin", longer)
        share["end"] = (position + 1) * length + (position + 1).intrinsic("smin", longer)
    job = (_update(gate, "add", (1 << _JOB_SHIFT) + _OPEN) >> _JOB_SHIFT) + 1
    # From the last, so that a worker's children have their tickets before it has.
    with function.for_(1, share_count) as back:
        _update(Record(Share, pool["shares"]).neighbour(share_count - back).address("ticket"), "xchg", job)
    function.call("wake", VOID, zero)

    function.call("drain", VOID, zero)
    _update(gate, "and", ~_OPEN)
    polls = function.variable(I64, 0)
    with function.loop() as leave:
        leave.when((_read(gate) & _INSIDE_MASK).eq(0))
        function.call("relax", VOID, polls.get())
        polls.set(polls.get() + 1)
        with function.if_((polls.get() & (POLLS_PER_EMPTY_TASK - 1)).eq(0)):
            function.call(task, VOID, context, zero, zero, zero)
    _update(pool.address("busy"), "xchg", 0)


POOL_DEFINITIONS = (_define_relax, _define_drain, _define_wake, _define_worker, _define_parallel)
