"""Runs Python's signal handlers while a long kernel is at work, so that Ctrl-C ends it.

No handler is installed or replaced. The kernel calls the watcher now and then, and that does what the
interpreter does between bytecodes. If a handler raises, the call fails; otherwise it goes on.
"""

from __future__ import annotations

import ctypes
import os
import threading
import time
from ctypes import c_int64, c_void_p
from functools import cache

from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I32, I64, POINTER, VOID
from looptc.runtime import abi
from looptc.runtime.records import Record, define_function, imported, word

WATCH_NAME = "watch"

# The fault that says that a handler has raised. Its exception is already set.
INTERRUPTED = -1

# Taking the GIL from a busy thread can take 5 ms, which is little beside this.
_PERIOD_NANOSECONDS = 200_000_000

_MAIN_THREAD_NAME = "looptc_main_thread"


class Watch(ctypes.Structure):
    """A kernel's fault record, followed by what the watcher keeps for that call."""

    _fields_ = (
        ("fault", c_int64),
        ("subscript", c_int64),
        ("extent", c_int64),
        ("watcher", c_void_p),
        # Null while the call holds the GIL.
        ("thread_state", c_void_p),
        ("deadline", c_int64),
        # Such a call gives other threads the GIL only while it is in the watcher.
        ("needs_gil", c_int64),
    )


@cache
def watcher_imports() -> dict[str, int]:
    main_thread = ctypes.c_ulong(threading.main_thread().ident or 0)
    abi.keep_forever(main_thread)
    os.register_at_fork(after_in_child=lambda: setattr(main_thread, "value", threading.get_ident()))
    return {_MAIN_THREAD_NAME: ctypes.addressof(main_thread)}


def define_watch(module: Module) -> None:
    function = define_function(module, WATCH_NAME, VOID, [POINTER])
    watch, clock = Record(Watch, function.parameters[0]), function.stack(16)
    function.call("clock_gettime", I32, function.constant(I32, time.CLOCK_MONOTONIC), clock)
    now = clock.load(I64) * 10**9 + word(clock, 1).load(I64)
    deadline = watch["deadline"]
    function.return_if(now < deadline)
    watch["deadline"] = now + _PERIOD_NANOSECONDS
    function.return_if(deadline.eq(0))
    # A `while` can make a call long that was expected to be short.
    with function.if_(watch["thread_state"].eq(0)):
        watch["thread_state"] = function.call("PyEval_SaveThread", POINTER)
    # Only the main thread runs handlers. Another would be ended in mid-kernel, if it took the GIL at exit.
    main_thread = imported(function, _MAIN_THREAD_NAME).load(I64)
    with function.if_(function.call("PyThread_get_thread_ident", I64).eq(main_thread)):
        function.call("PyEval_RestoreThread", VOID, watch["thread_state"])
        with function.if_(function.call("PyErr_CheckSignals", I32) < 0):
            watch.address("fault").store_atomic(INTERRUPTED, "monotonic")
        watch["thread_state"] = function.call("PyEval_SaveThread", POINTER)
    with function.if_(watch["needs_gil"].ne(0)):
        function.call("PyEval_RestoreThread", VOID, watch["thread_state"])
        watch["thread_state"] = function.constant(POINTER, 0)
