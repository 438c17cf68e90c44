"""The lock round tracing and compiling. isl and LLVM share state between threads."""

from __future__ import annotations

import os
import threading

COMPILER_LOCK = threading.RLock()

# A fork waits for a compilation in another thread, so that the child inherits no half-made state.
os.register_at_fork(
    before=COMPILER_LOCK.acquire, after_in_parent=COMPILER_LOCK.release, after_in_child=COMPILER_LOCK.release
)
