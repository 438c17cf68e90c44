"""A native `__call__` for decorated functions. One that is written in Python takes as long as a small kernel.

It tries the entries for positional arguments, and leaves every other call to the method that it replaces.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from looptc.codegen.llvm.builder import Function, Module, Value
from looptc.codegen.llvm.types import I32, I64, POINTER, VOID
from looptc.runtime import abi
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.float_errors import SETTINGS, harmless
from looptc.runtime.records import define_function, imported

_NAME = "looptc_call"


def native_call_method(
    owner: type,
    general: Callable[..., Any],
    tracing: ContextVar[Any],
    failures: tuple[type[Exception], ...],
) -> Any:
    """For a class whose instances have `_variants.positional`.

    `general` makes the calls while `tracing` holds a value. After one of the `failures`, what
    `_after(failure)` gives makes the call.
    """
    objects = {
        **{name: sys.intern(name) for name in ("_variants", "positional", "_after")},
        "general": general,
        "tracing": tracing,
        "failures": failures,
        "settings": SETTINGS,
        "harmless": harmless,
    }
    imports = {f"looptc.{name}": id(value) for name, value in objects.items()}
    address = load_runtime((_define_after_failure, _define_call), [_NAME], imports)[_NAME]
    abi.keep_forever(objects)
    return abi.method(owner, abi.define("__call__", address, abi.METH_KEYWORDS))


def _given(function: Function, name: str) -> Value:
    return imported(function, f"looptc.{name}")


def _holds(function: Function, variable: str, expected: Value) -> Value:
    value = function.variable(POINTER, 0)
    function.call("PyContextVar_Get", I32, _given(function, variable), expected.like(0), value.pointer)
    function.call("Py_DecRef", VOID, value.get())
    return value.get().eq(expected)


def _define_after_failure(module: Module) -> None:
    """Python makes the call with no error in hand, so that its own errors have no context of looptc's."""
    function = define_function(module, "after_failure", POINTER, [POINTER, POINTER, I64])
    decorated, arguments, count = function.parameters
    null, error = decorated.like(0), [function.variable(POINTER) for _ in range(3)]
    function.return_if(function.call("PyErr_ExceptionMatches", I32, _given(function, "failures")).eq(0), null)
    for step in ("PyErr_Fetch", "PyErr_NormalizeException"):
        function.call(step, VOID, *(part.pointer for part in error))
    pair = function.words([decorated, error[1].get()])
    resume = function.call(
        "PyObject_VectorcallMethod", POINTER, _given(function, "_after"), pair, count.like(2), null
    )
    for part in error:
        function.call("Py_DecRef", VOID, part.get())
    function.return_if(resume.eq(0), null)
    result = function.call("PyObject_Vectorcall", POINTER, resume, arguments, count, null)
    function.call("Py_DecRef", VOID, resume)
    function.return_(result)


def _define_call(module: Module) -> None:
    function = define_function(module, _NAME, POINTER, [POINTER, POINTER, I64, POINTER], exported=True)
    decorated, arguments, count, keywords = function.parameters
    null, zero = decorated.like(0), count.like(0)
    usual_settings = function.call("PyList_GetItem", POINTER, _given(function, "harmless"), zero)
    is_idle = _holds(function, "tracing", imported(function, "_Py_NoneStruct"))
    with function.if_(keywords.eq(0) & is_idle & _holds(function, "settings", usual_settings)):
        variants = function.call("PyObject_GetAttr", POINTER, decorated, _given(function, "_variants"))
        function.return_if(variants.eq(0), null)
        entries = function.call("PyObject_GetAttr", POINTER, variants, _given(function, "positional"))
        function.call("Py_DecRef", VOID, variants)
        function.return_if(entries.eq(0), null)
        with function.for_(0, function.call("PyTuple_Size", I64, entries)) as position:
            entry = function.call("PyTuple_GetItem", POINTER, entries, position)
            result = function.call("PyObject_Vectorcall", POINTER, entry, arguments, count, null)
            with function.if_(result.ne(imported(function, "_Py_NotImplementedStruct"))):
                function.call("Py_DecRef", VOID, entries)
                function.return_if(result.ne(0), result)
                function.return_(function.call("after_failure", POINTER, decorated, arguments, count))
            function.call("Py_DecRef", VOID, result)
        function.call("Py_DecRef", VOID, entries)
    method = function.call("PyMethod_New", POINTER, _given(function, "general"), decorated)
    function.return_if(method.eq(0), null)
    result = function.call("PyObject_Vectorcall", POINTER, method, arguments, count, keywords)
    function.call("Py_DecRef", VOID, method)
    function.return_(result)
