"""Settings that come from the environment."""

from __future__ import annotations

import os

from looptc.errors import Error

# Far above any machine's core count. Each thread has its own scratch, so a slip of the finger is costly.
MAX_THREADS = 4096


def is_disabled() -> bool:
    return os.environ.get("LOOPTC_DISABLE", "") not in ("", "0")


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
    # Importing loky takes longer than compiling a small function, which needs no threads.
    import loky

    return int(loky.cpu_count())
