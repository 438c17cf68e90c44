"""Makes an ordinary array of memory that a kernel has allocated, without a copy.

NumPy asks a memory handler (NEP 49) for a new array's data, and this one answers with the kernel's block.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from looptc.codegen.llvm.builder import Function, Module, Value
from looptc.codegen.llvm.types import I64, POINTER, VOID
from looptc.runtime import abi
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.memory import allocating_with
from looptc.runtime.records import define_function, imported, word
from looptc.support.lock import COMPILER_LOCK

_HANDLER_FUNCTIONS = (
    "looptc_block_malloc",
    "looptc_block_calloc",
    "looptc_block_realloc",
    "looptc_block_free",
)
_ADOPT_NAME = "looptc_adopt"


def _offered(function: Function) -> Value:
    """Where the block waits. The GIL is held from the offer until it is taken."""
    return imported(function, "looptc.offered")


def _define_handler(module: Module) -> None:
    malloc, calloc, realloc, free = _HANDLER_FUNCTIONS
    function = define_function(module, malloc, POINTER, [POINTER, I64], exported=True)
    # A block that has grown by doubling gives its spare room back.
    block = function.call("realloc", POINTER, _offered(function).load(POINTER), function.parameters[1])
    with function.if_(block.ne(0)):
        _offered(function).store(block.like(0))
    function.return_(block)
    for name, libc_name, first in ((calloc, "calloc", I64), (realloc, "realloc", POINTER)):
        function = define_function(module, name, POINTER, [POINTER, first, I64], exported=True)
        function.return_(function.call(libc_name, POINTER, *function.parameters[1:]))
    function = define_function(module, free, VOID, [POINTER, POINTER, I64], exported=True)
    function.call("free", VOID, function.parameters[1])


def _define_adopt(module: Module) -> None:
    function = define_function(module, _ADOPT_NAME, POINTER, [POINTER, POINTER, I64], exported=True)
    handler, arguments, count = function.parameters
    null = handler.like(0)
    block = function.call("PyLong_AsVoidPtr", POINTER, arguments.load(POINTER))
    with allocating_with(handler, failed=null):
        _offered(function).store(block)
        empty = imported(function, "looptc.empty")
        array = function.call("PyObject_Vectorcall", POINTER, empty, word(arguments, 1), count - 1, null)
        function.call("free", VOID, _offered(function).load(POINTER))
        _offered(function).store(null)
    function.return_(array)


@cache
def block_adopter() -> Callable[[int, list[int], np.dtype[Any]], Any]:
    """A builtin that takes the block's address, a shape and a type. The array then owns the block."""
    offered = ctypes.c_void_p()
    imports = {
        **abi.numpy_symbols(),
        "looptc.offered": ctypes.addressof(offered),
        "looptc.empty": id(np.empty),
    }
    with COMPILER_LOCK:
        *functions, adopt = load_runtime(
            (_define_handler, _define_adopt), (*_HANDLER_FUNCTIONS, _ADOPT_NAME), imports
        ).values()
    abi.keep_forever((offered, np.empty))
    handler = abi.handler_capsule(abi.MemoryHandler(b"looptc_block", 1, None, *functions))
    return abi.builtin(abi.define("adopt", adopt), handler)
