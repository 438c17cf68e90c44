"""Settings that come from the environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from looptc.errors import Error
from looptc.support.cgroups import cpu_quota

# Far above any machine's core count. Each thread has its own scratch, so a slip of the finger is costly.
MAX_THREADS = 4096

_disabled: ContextVar[bool] = ContextVar("looptc_disabled")


def is_disabled() -> bool:
    return _disabled.get(os.environ.get("LOOPTC_DISABLE", "") not in ("", "0"))


@contextmanager
def disabled(value: bool) -> Iterator[None]:
    """Overrides `LOOPTC_DISABLE`, on this thread."""
    token = _disabled.set(value)
    try:
        yield
    finally:
        _disabled.reset(token)


def requested_threads() -> int | None:
    text = os.environ.get("LOOPTC_NUM_THREADS", "").strip()
    if not text:
        return None
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise Error(
            f"LOOPTC_NUM_THREADS is {text!r}, but must be a whole number from 1 to {MAX_THREADS}\n"
            "  Unset it to use every CPU that this process is allowed."
        )
    return int(text)


def thread_count() -> int:
    """The threads that were asked for, or else the process's CPU allowance (affinity and cgroup quota)."""
    requested = requested_threads()
    if requested is not None:
        return requested
    if sys.platform != "linux":
        return os.cpu_count() or 1
    # Each thread has its own affinity, and the one that asks may be pinned.
    allowed = len(os.sched_getaffinity(os.getpid()) | os.sched_getaffinity(0))
    return min(allowed, cpu_quota() or allowed)
