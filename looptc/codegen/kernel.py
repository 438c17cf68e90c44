"""What the CPU back end hands to the runtime."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.codegen.llvm.builder import Module
from looptc.errors import Location
from looptc.symbolic.index import Index

KERNEL_NAME = "looptc_kernel"

# void looptc_parallel(ptr task, ptr context, i64 count, i64 grain) calls
# void task(ptr context, i64 begin, i64 end, i64 worker) on ranges that cover [0, count) once.
# `grain` iterations are worth handing to a thread. No two running tasks of one call share a `worker`,
# which is below the pool's thread count. The kernel's own thread is worker 0.
# While that one waits long for the others, it calls the task with an empty range now and then.
PARALLEL_NAME = "looptc_parallel"

SCRATCH_ALIGNMENT = 64

FAULT_WORDS = 4
WATCHER_WORD = 3


@dataclass(frozen=True)
class CheckSite:
    """A place where a call can fail: a subscript check, or with `failure` that error and its message."""

    axis: int
    where: Location | None
    failure: tuple[type[Exception], str] | None = None


@dataclass(frozen=True)
class KernelInterface:
    """What a caller must know of `void looptc_kernel(ptr arrays, ptr symbols, ptr scratch, ptr fault)`.

    `arrays` holds the data pointers of the graph's inputs, then of `constants`, then of its outputs.
    `symbols` holds an int64 for each name in `symbols`. `scratch` is aligned, and has room for
    `shared_bytes` followed by `worker_bytes` for each thread. `fault` is four zeroed words; a failed
    check leaves there one more than its position in `checks`, the subscript, and the extent. The last
    may instead point to `void watch(ptr fault)`, which long loops call on the kernel's own thread. It
    stops the call by setting the first word.
    `work` estimates the number of scalar operations in a call.
    """

    constants: tuple[np.ndarray[Any, Any], ...]
    symbols: tuple[str, ...]
    shared_bytes: Index
    worker_bytes: Index
    checks: tuple[CheckSite, ...]
    work: Index


@dataclass(frozen=True)
class Kernel(KernelInterface):
    module: Module
