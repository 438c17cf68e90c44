"""A bounded pool of aligned blocks, for scratch and large results.

Touching fresh memory costs several times as much as filling it, so freed blocks are kept in a list, newest
first. The functions have the signatures of a NumPy memory handler (NEP 49): a pooled result is an ordinary
array that owns its data. They are called with the GIL held, which guards the list and makes a fork safe.
"""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int64, c_void_p
from functools import cache

from looptc.codegen.kernel import SCRATCH_ALIGNMENT
from looptc.codegen.llvm.builder import Module, Operand, Value
from looptc.codegen.llvm.types import I32, I64, POINTER, VOID
from looptc.runtime import abi
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.records import Record, define_function, imported

# ptr looptc_take(ptr unused, i64 bytes) gives null when there is no memory.
TAKE_NAME = "looptc_take"
# void looptc_give(ptr unused, ptr block, i64 unused) accepts null.
GIVE_NAME = "looptc_give"

# Enough for the results and scratch of a call on arrays far larger than any cache.
IDLE_BYTES_LIMIT = 256 << 20
# Keeps the search of the list short.
IDLE_BLOCKS_LIMIT = 64
# A block serves a request that is up to a quarter smaller, so that shapes which vary a little share it.
SLACK_DIVISOR = 4

# From NumPy's own threshold on, blocks are placed on huge pages, which saves page faults and TLB misses.
HUGE_BLOCK_BYTES = 4 << 20
HUGE_PAGE_BYTES = 2 << 20

# Blocks on huge pages would all start in the same cache set, and a loop that walks several together would
# evict its own lines. So successive blocks start at different offsets, both within a page and across pages.
STAGGER_BYTES = 4096 + 512
STAGGER_COUNT = 8

# No request above this can succeed, and below it the arithmetic on sizes cannot overflow.
LARGEST_BYTES = 1 << 62

_POOL_NAME = "looptc_memory"
_ZEROED_NAME = "looptc_take_zeroed"
_RESIZE_NAME = "looptc_resize"


class _Header(ctypes.Structure):
    """Lies just before a block's data."""

    _fields_ = (("next", c_void_p), ("allocation", c_void_p), ("capacity", c_int64))


class _Pool(ctypes.Structure):
    _fields_ = (("idle", c_void_p), ("limit", c_int64), ("blocks_made", c_int64))


_HEADER_BYTES = ctypes.sizeof(_Header)


class MemoryPool:
    """Lasts as long as the process, since an array can be freed at any time."""

    def __init__(self, idle_limit: int = IDLE_BYTES_LIMIT) -> None:
        definitions = (_define_trim, _define_take, _define_give, _define_take_zeroed, _define_resize)
        names = (TAKE_NAME, _ZEROED_NAME, _RESIZE_NAME, GIVE_NAME)
        self._state = _Pool(limit=idle_limit)
        self.imports = load_runtime(definitions, names, {_POOL_NAME: ctypes.addressof(self._state)})
        self.handler = abi.handler_capsule(abi.MemoryHandler(b"looptc", 1, None, *self.imports.values()))
        abi.keep_forever(self)

    def idle_sizes(self) -> list[int]:
        """The capacity of each block that waits for reuse, newest first. No other thread may be using it."""
        sizes, address = [], self._state.idle
        while address:
            header = _Header.from_address(address)
            sizes.append(header.capacity)
            address = header.next
        return sizes


@cache
def memory_pool() -> MemoryPool:
    """The process's pool. Call it with the compiler's lock held."""
    return MemoryPool()


@contextmanager
def allocating_with(handler: Value, failed: Operand) -> Iterator[None]:
    """Native code inside makes arrays with the handler, unless that is null. It may return `failed`."""
    function = handler.function
    previous = function.variable(POINTER, 0)
    with function.if_(handler.ne(0)):
        previous.set(function.call("PyDataMem_SetHandler", POINTER, handler))
        function.return_if(previous.get().eq(0), failed)
    yield
    with function.if_(previous.get().ne(0)):
        # NumPy's MemoryError, if there is one, is set aside while its allocator is put back.
        error = [function.variable(POINTER) for _ in range(3)]
        function.call("PyErr_Fetch", VOID, *(part.pointer for part in error))
        ours = function.call("PyDataMem_SetHandler", POINTER, previous.get())
        function.call("Py_DecRef", VOID, previous.get())
        function.return_if(ours.eq(0), failed)
        function.call("Py_DecRef", VOID, ours)
        function.call("PyErr_Restore", VOID, *(part.get() for part in error))


def _define_trim(module: Module) -> None:
    """`trim(limit)` keeps the newest idle blocks that fit in `limit` bytes, and frees the rest."""
    function = define_function(module, "trim", VOID, [I64])
    room = function.variable(I64, function.parameters[0])
    places = function.variable(I64, IDLE_BLOCKS_LIMIT)
    link = function.variable(POINTER, Record(_Pool, imported(function, _POOL_NAME)).address("idle"))
    with function.loop() as leave:
        here = link.get()
        block = Record(_Header, here.load(POINTER))
        leave.when(block.pointer.eq(0))
        stays = (block["capacity"] <= room.get()) & (places.get() > 0)
        with function.if_(stays):
            room.set(room.get() - block["capacity"])
            places.set(places.get() - 1)
            link.set(block.address("next"))
        with function.if_(~stays):
            here.store(block["next"])
            function.call("free", VOID, block["allocation"])


def _define_take(module: Module) -> None:
    function = define_function(module, TAKE_NAME, POINTER, [POINTER, I64], exported=True)
    size = function.parameters[1]
    pool = Record(_Pool, imported(function, _POOL_NAME))
    function.return_if(size.compare("ugt", LARGEST_BYTES), 0)

    link = function.variable(POINTER, pool.address("idle"))
    with function.loop() as leave:
        block = Record(_Header, link.get().load(POINTER))
        leave.when(block.pointer.eq(0))
        with function.if_((block["capacity"] - size).compare("ule", size.binary("udiv", SLACK_DIVISOR))):
            link.get().store(block["next"])
            function.return_(block.pointer.at(_HEADER_BYTES))
        link.set(block.address("next"))

    is_huge = size >= HUGE_BLOCK_BYTES
    pool["blocks_made"] = made = pool["blocks_made"] + 1
    offset = is_huge.select(made.binary("urem", STAGGER_COUNT) * STAGGER_BYTES, 0) + SCRATCH_ALIGNMENT
    alignment = is_huge.select(size.like(HUGE_PAGE_BYTES), SCRATCH_ALIGNMENT)
    allocation = function.variable(POINTER, 0)
    with function.loop() as leave:
        leave.when(function.call("posix_memalign", I32, allocation.pointer, alignment, offset + size).eq(0))
        function.return_if(pool["idle"].eq(0), 0)
        function.call("trim", VOID, size.like(-1))
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with function.if_(is_huge):
            advice = function.constant(I32, mmap.MADV_HUGEPAGE)
            function.call("madvise", I32, allocation.get(), offset + size, advice)
    data = allocation.get().at(offset)
    block = Record(_Header, data.at(-_HEADER_BYTES))
    block["allocation"], block["capacity"] = allocation.get(), size
    function.return_(data)


def _define_give(module: Module) -> None:
    function = define_function(module, GIVE_NAME, VOID, [POINTER, POINTER, I64], exported=True)
    data = function.parameters[1]
    pool = Record(_Pool, imported(function, _POOL_NAME))
    with function.if_(data.ne(0)):
        block = Record(_Header, data.at(-_HEADER_BYTES))
        block["next"] = pool["idle"]
        pool["idle"] = block.pointer
        function.call("trim", VOID, pool["limit"])


def _define_take_zeroed(module: Module) -> None:
    function = define_function(module, _ZEROED_NAME, POINTER, [POINTER, I64, I64], exported=True)
    unused, count, item_size = function.parameters
    # The saturating product, which `take` refuses if it has overflowed.
    size = function.call("llvm.umul.fix.sat.i64", I64, count, item_size, function.constant(I32, 0))
    data = function.call(TAKE_NAME, POINTER, unused, size)
    with function.if_(data.ne(0)):
        function.call("memset", POINTER, data, function.constant(I32, 0), size)
    function.return_(data)


def _define_resize(module: Module) -> None:
    function = define_function(module, _RESIZE_NAME, POINTER, [POINTER, POINTER, I64], exported=True)
    unused, old, size = function.parameters
    new = function.call(TAKE_NAME, POINTER, unused, size)
    with function.if_(new.ne(0) & old.ne(0)):
        kept = Record(_Header, old.at(-_HEADER_BYTES))["capacity"].intrinsic("umin", size)
        function.call("memcpy", POINTER, new, old, kept)
        function.call(GIVE_NAME, VOID, unused, old, size)
    function.return_(new)
