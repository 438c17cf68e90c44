"""Puts the runtime's thread pool into an object, with native code for what Python does to set it up.

Its state is in weak symbols, so all the exported functions of a program share one pool.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import sys

from looptc.codegen.llvm.builder import Function, Module, Value
from looptc.codegen.llvm.types import I8, I32, I64, POINTER, VOID
from looptc.runtime import affinity
from looptc.runtime.records import WORD_BYTES, Record
from looptc.runtime.threads import POOL_DEFINITIONS, POOL_NAME, WORKER_FIELDS, Pool, Share
from looptc.support.settings import MAX_THREADS
from looptc.targets.cpu import Cpu
from looptc.tools.export import abi
from looptc.tools.export.processor import portable_function

_COUNT_NAME = "looptc_thread_count"
_FORGET_NAME = "looptc.forget_workers"


def define_set_threads(module: Module, cpu: Cpu) -> None:
    function = portable_function(module, cpu, abi.SET_THREADS_NAME, I32, [I32], "weak")
    module.globals[_COUNT_NAME] = f"@{_COUNT_NAME} = weak global i64 0, align 8"
    chosen = function.address_of(_COUNT_NAME)
    with function.if_(chosen.load_atomic("acquire").eq(0)):
        count = function.variable(I64, function.parameters[0].convert("sext", I64))
        with function.if_(count.get() < 1):
            count.set(_requested(function))
        with function.if_(count.get() < 1):
            count.set(_allowed(function))
        chosen.replace_atomic(0, count.get().intrinsic("smax", 1).intrinsic("smin", MAX_THREADS), "seq_cst")
    function.return_(chosen.load_atomic("acquire").convert("trunc", I32))


def define_pool(module: Module) -> None:
    for define in POOL_DEFINITIONS:
        define(module)
    room = f"[{ctypes.sizeof(Pool) + MAX_THREADS * ctypes.sizeof(Share)} x i8]"
    module.globals[POOL_NAME] = f"@{POOL_NAME} = weak global {room} zeroinitializer, align 128"

    forget = module.function(_FORGET_NAME, VOID, [])
    for field in WORKER_FIELDS:
        Record(Pool, forget.address_of(POOL_NAME))[field] = 0


def emit_pool_size(function: Function) -> Value:
    """Gets the pool ready for `looptc_parallel`."""
    pool, size = Record(Pool, function.address_of(POOL_NAME)), ctypes.sizeof(Pool)
    count = function.call(abi.SET_THREADS_NAME, I32, function.constant(I32, 0)).convert("sext", I64)
    with function.if_(pool.address("size").load_atomic("acquire").eq(0), rare=True):
        pool.address("shares").replace_atomic(0, pool.pointer.at(size).convert("ptrtoint", I64), "seq_cst")
        with function.if_(pool.address("size").replace_atomic(0, count, "seq_cst")):
            null = function.constant(POINTER, 0)
            function.call("pthread_atfork", I32, null, null, function.address_of(_FORGET_NAME))
    return count


def shared_pool_name(cpu: Cpu) -> str:
    """Objects share a pool's state only if they have the same code for it."""
    module = Module(architecture=cpu.architecture)
    for define in POOL_DEFINITIONS:
        define(module)
    return f"{POOL_NAME}_{hashlib.sha256(str(module).encode()).hexdigest()[:16]}"


def _requested(function: Function) -> Value:
    text = function.call("getenv", POINTER, function.table("looptc.setting", I8, b"LOOPTC_NUM_THREADS\0"))
    count = function.variable(I64, 0)
    with function.if_(text.ne(0)):
        count.set(function.call("strtol", I64, text, text.like(0), function.constant(I32, 10)))
    return count.get()


def _allowed(function: Function) -> Value:
    online = function.constant(I32, os.sysconf_names["SC_NPROCESSORS_ONLN"])
    count = function.call("sysconf", I64, online)
    if sys.platform == "linux":
        cpus = function.stack(affinity.CPU_SET_WORDS * WORD_BYTES)
        affinity.emit_clear(cpus)
        allowed = affinity.emit_add_allowed(cpus)
        return (allowed > 0).select(allowed, count)
    return count
