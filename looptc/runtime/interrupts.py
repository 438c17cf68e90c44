"""Lets Ctrl-C end a compilation that is inside isl.

Python runs its handler only between bytecodes, and a call into isl can be long. So while the main thread
compiles, a native handler stands in front of Python's, and makes isl give up.
"""

from __future__ import annotations

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int, c_int64, c_void_p
from functools import cache

from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I32, VOID
from looptc.errors import LimitError, explain
from looptc.runtime import abi
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.records import Record, define_function, imported
from looptc.support.float_mode import default_float_mode
from looptc.support.lock import COMPILER_LOCK
from looptc.symbolic.budgets import clear_budgets
from looptc.symbolic.deadlines import abort_call

_HANDLER_NAME, _STATE_NAME = "looptc_interrupt", "looptc_interrupt_state"

_get_handler = ctypes.PYFUNCTYPE(c_void_p, c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(c_void_p, c_int, c_void_p)(("PyOS_setsig", ctypes.pythonapi))


class _State(ctypes.Structure):
    _fields_ = (("abort", c_void_p), ("context", c_void_p), ("pythons", c_void_p), ("is_raised", c_int64))


def _define_handler(module: Module) -> None:
    function = define_function(module, _HANDLER_NAME, VOID, [I32], exported=True)
    state = Record(_State, imported(function, _STATE_NAME))
    state["is_raised"] = 1
    function.call(state["abort"], VOID, state["context"])
    function.call(state["pythons"], VOID, *function.parameters)


@cache
def _handler() -> tuple[int, _State]:
    state = _State(*abort_call())
    addresses = load_runtime([_define_handler], [_HANDLER_NAME], {_STATE_NAME: ctypes.addressof(state)})
    abi.keep_forever(state)
    return addresses[_HANDLER_NAME], state


_inside = threading.local()


@contextmanager
def compiling() -> Iterator[None]:
    """Takes the compiler's lock, lets Ctrl-C end the work, and sets the default floating-point mode."""
    with COMPILER_LOCK:
        if getattr(_inside, "value", False):
            yield
            return
        try:
            _inside.value = True
            with default_float_mode(), _aborting_isl():
                yield
        except RecursionError:
            cause = f"compiling needs more than Python's {sys.getrecursionlimit():,} stack frames"
            raise LimitError(explain(cause, "Nest fewer loops and branches in each other.")) from None
        finally:
            _inside.value = False
            clear_budgets()


@contextmanager
def _aborting_isl() -> Iterator[None]:
    # Another handler may not raise, and then the work must go on.
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield
        return
    handler, state = _handler()
    if (present := _get_handler(signal.SIGINT)) != handler:
        state.pythons = present
    state.is_raised = 0
    try:
        _set_handler(signal.SIGINT, handler)
        yield
    except Exception:
        if not state.is_raised:
            raise
    finally:
        if _get_handler(signal.SIGINT) == handler:
            _set_handler(signal.SIGINT, state.pythons)
    # islpy drops an exception that comes in one of its callbacks.
    if state.is_raised:
        raise KeyboardInterrupt from None
