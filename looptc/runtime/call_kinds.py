"""Sorts calls by what may decide whether a statement compiles, and whether that pays.

That is the arguments' types, and their sizes to a factor of 16. A function that runs in Python asks at every
call, and in Python that would take a microsecond. Two kinds that hash alike only share their regions.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import BOOL, I32, I64, POINTER
from looptc.runtime import abi
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.records import Record, define_function, imported, word
from looptc.support.lock import COMPILER_LOCK

_NAME = "looptc_call_kind"
_MULTIPLIER = 1_000_003


def _define_call_kind(module: Module) -> None:
    function = define_function(module, _NAME, POINTER, [POINTER, POINTER, I64], exported=True)
    _, arguments, count = function.parameters
    digest = function.variable(I64, 0)
    with function.for_(0, count) as position:
        argument = word(arguments, position).load(POINTER)
        array = Record(abi.ArrayObject, argument)
        kind, size = function.variable(I64, array["type"].convert("ptrtoint", I64)), function.variable(I64, 1)
        with function.if_(array["type"].eq(imported(function, "PyArray_Type"))):
            kind.set(Record(abi.DTypeObject, array["dtype"])["number"])
            with function.for_(0, array["rank"]) as axis:
                size.set(size.get() * word(array["shape"], axis).load(I64))
        with function.if_(array["type"].eq(imported(function, "PyLong_Type"))):
            number = function.call(
                "PyLong_AsLongLongAndOverflow", I64, argument, function.variable(I32).pointer
            )
            size.set(number.intrinsic("smax", -number))
        with function.if_(argument.eq(imported(function, "_Py_TrueStruct"))):
            size.set(-1)
        zeros = function.call("llvm.ctlz.i64", I64, size.get(), function.constant(BOOL, False), pure=True)
        digest.set((digest.get() * _MULTIPLIER + kind.get()) * _MULTIPLIER + (zeros >> 2))
    function.return_(function.call("PyLong_FromLongLong", POINTER, digest.get()))


@cache
def call_kinds() -> Callable[..., int]:
    """A builtin that takes a call's values."""
    with COMPILER_LOCK:
        abi.require_supported_interpreter()
        address = load_runtime([_define_call_kind], [_NAME], abi.numpy_symbols())[_NAME]
    return abi.builtin(abi.define("call_kind", address), None)
