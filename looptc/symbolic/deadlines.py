"""Ends a call into isl at a deadline.

islpy keeps the GIL, so no Python thread or signal handler can run during a call. isl does look at a flag in
its context at every step, and a POSIX timer on this thread's CPU clock sets that. macOS has no such timers.
"""

from __future__ import annotations

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_long, c_void_p
from functools import cache

import islpy as isl

_SIGEV_THREAD = 2
_TIMER_ABSTIME = 1
# A timer that is this close to its end may fire while it is being stopped.
_MARGIN_SECONDS = 0.01
# The longest wait for a timer that is due. Its function runs on a new thread, which may fail to start.
_LONGEST_WAIT_SECONDS = 1.0


class _Event(ctypes.Structure):
    """`struct sigevent`."""

    _fields_ = (
        ("argument", c_void_p),
        ("signal", c_int),
        ("notify", c_int),
        ("function", c_void_p),
        ("rest", c_void_p * 5),
    )


class _Timer:
    """Aborts isl's work when the CPU time of the thread that made it reaches the last of `ends`."""

    def __init__(self) -> None:
        self.ends: list[float] = []
        self._handle = c_void_p()
        abort, context = abort_call()
        event = _Event(context, 0, _SIGEV_THREAD, abort)
        # Without a timer, as when the user's quota of them is used up, the count of operations is the bound.
        self._exists = not _librt().timer_create(
            time.CLOCK_THREAD_CPUTIME_ID, byref(event), byref(self._handle)
        )

    def push(self, end: float) -> None:
        self.ends.append(end)
        self._start()

    def pop(self) -> None:
        end, now = self.ends.pop(), time.thread_time()
        if self._exists and now > end - _MARGIN_SECONDS:
            # It must not fire later, in other work.
            while not isl.DEFAULT_CONTEXT.aborted() and time.thread_time() < now + _LONGEST_WAIT_SECONDS:
                pass
            isl.DEFAULT_CONTEXT.resume()
        if self.ends:
            self._start()

    def delete(self) -> None:
        if self._exists:
            _librt().timer_delete(self._handle)

    def _start(self) -> None:
        if self._exists:
            setting = (c_long * 4)(0, 0, *divmod(round(self.ends[-1] * 1e9), 10**9))
            _librt().timer_settime(self._handle, _TIMER_ABSTIME, setting, None)


# The compiler's lock keeps other threads away from it.
_timer: _Timer | None = None


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """After this much of the thread's CPU time, every call into isl fails until the block is left."""
    global _timer
    end = time.thread_time() + seconds
    if sys.platform != "linux" or (_timer and _timer.ends[-1] <= end + _MARGIN_SECONDS):
        yield
        return
    timer = _timer = _timer or _Timer()
    timer.push(end)
    try:
        yield
    finally:
        timer.pop()
        if not timer.ends:
            cancel_deadlines()


def cancel_deadlines() -> None:
    global _timer
    timer, _timer = _timer, None
    if timer:
        timer.delete()


@cache
def abort_call() -> tuple[int, int]:
    """The addresses of `isl_ctx_abort`, which is safe in a signal handler, and of the context to pass it."""
    library = ctypes.PyDLL(isl._isl.__file__)
    # islpy's object is nanobind's: after the header, the offset of a C++ object that starts with the pointer.
    wrapper = id(isl.DEFAULT_CONTEXT)
    offset = ctypes.c_int32.from_address(wrapper + object.__basicsize__).value
    assert offset + ctypes.sizeof(c_void_p) == isl.Context.__basicsize__, "islpy's context has another layout"
    context = c_void_p.from_address(wrapper + offset).value
    return ctypes.cast(library.isl_ctx_abort, c_void_p).value or 0, context or 0


@cache
def _librt() -> ctypes.PyDLL:
    return ctypes.PyDLL("librt.so.1")
