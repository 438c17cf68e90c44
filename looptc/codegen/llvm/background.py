"""Runs LLVM on another thread, so that the main one can take Ctrl-C meanwhile.

Nothing can stop LLVM itself. Work that has been interrupted runs to its end, and its result is dropped.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

# LLVM is through with a shorter module in a fraction of a second.
_LONG_TEXT = 50_000

_workers: set[threading.Thread] = set()


def in_background(text: str, translate: Callable[[], T]) -> T:
    """`translate` works on the module `text`."""
    if len(text) < _LONG_TEXT or threading.current_thread() is not threading.main_thread():
        return translate()
    result: Future[T] = Future()

    def work() -> None:
        try:
            result.set_result(translate())
        except BaseException as error:
            result.set_exception(error)

    worker = threading.Thread(target=work, name="looptc-llvm", daemon=True)
    worker.start()
    _workers.add(worker)
    result.exception()
    _wait_for_workers()
    return result.result()


def _wait_for_workers() -> None:
    for worker in list(_workers):
        worker.join()
        _workers.discard(worker)


@atexit.register
def _before_exit() -> None:
    """LLVM's destructors must not run under it. Ctrl-C ends the process by its signal, without them."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) or hasattr(sys, "ps1"):
        _wait_for_workers()


# A child would inherit llvmlite's lock, and nothing to release it.
os.register_at_fork(before=_wait_for_workers)
