"""The parts of CPython's and NumPy 2's binary interfaces that generated code relies on.

The structures are prefixes of those in `object.h`, `methodobject.h`, `weakrefobject.h` and `ndarraytypes.h`.
"""

from __future__ import annotations

import ctypes
import sysconfig
from collections.abc import Callable
from ctypes import c_char, c_char_p, c_int, c_int8, c_int64, c_uint8, c_void_p, py_object
from typing import Any

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from looptc.errors import Error

METH_FASTCALL = 0x80
METH_KEYWORDS = 0x2
C_CONTIGUOUS = 0x1
WRITEABLE = 0x400
# Type numbers from here on belong to user-defined dtypes, which only their number tells apart.
BUILTIN_TYPE_COUNT = 24

# Positions in NumPy's table of C functions (`__multiarray_api.h`).
_NUMPY_SLOTS = {
    "PyArray_Type": 2,
    "PyArray_Scalar": 60,
    "PyArray_NewFromDescr": 94,
    "PyDataMem_SetHandler": 304,
}

_OBJECT_HEAD = (("references", c_int64), ("type", c_void_p))


class ScalarObject(ctypes.Structure):
    """A Python float or a NumPy scalar."""

    _fields_ = (*_OBJECT_HEAD, ("value", c_int64))


class WeakReference(ctypes.Structure):
    """`referent` becomes `None` before the object's address can be used again."""

    _fields_ = (*_OBJECT_HEAD, ("referent", c_void_p))


class ArrayObject(ctypes.Structure):
    _fields_ = (
        *_OBJECT_HEAD,
        ("data", c_void_p),
        ("rank", c_int),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("base", c_void_p),
        ("dtype", c_void_p),
        ("flags", c_int),
    )


class DTypeObject(ctypes.Structure):
    _fields_ = (
        *_OBJECT_HEAD,
        ("scalar_type", c_void_p),
        ("kind", c_int8),
        ("code", c_int8),
        ("byte_order", c_int8),
        ("former_flags", c_int8),
        ("number", c_int),
        ("flags", c_int64),
        ("item_size", c_int64),
    )


class MemoryHandler(ctypes.Structure):
    """`PyDataMem_Handler`, version 1."""

    _fields_ = (
        ("name", c_char * 127),
        ("version", c_uint8),
        ("context", c_void_p),
        ("malloc", c_void_p),
        ("calloc", c_void_p),
        ("realloc", c_void_p),
        ("free", c_void_p),
    )


class MethodDefinition(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("function", c_void_p), ("flags", c_int), ("doc", c_char_p))


def require_supported_interpreter() -> None:
    if sysconfig.get_config_var("Py_GIL_DISABLED") or object.__basicsize__ != ScalarObject.value.offset:
        raise Error("looptc needs a standard 64-bit build of CPython, with the GIL")


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    # The attributes of `ctypes.pythonapi` are shared with other libraries, so their types are left alone.
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


capsule_pointer = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
is_capsule = _python_function("PyCapsule_IsValid", c_int, py_object, c_char_p)
_new_capsule = _python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_new_builtin = _python_function("PyCFunction_NewEx", py_object, c_void_p, py_object, c_void_p)
_new_method = _python_function("PyDescr_NewMethod", py_object, py_object, c_void_p)
_add_reference = _python_function("Py_IncRef", None, py_object)
# The collector finalises a cycle's objects in any order, while the others' finalisers can still use them.
# One that it cannot see is finalised only once nothing refers to it. It must not be in a cycle itself.
hide_from_collector = _python_function("PyObject_GC_UnTrack", None, py_object)


def numpy_symbols() -> dict[str, int]:
    table = ctypes.cast(capsule_pointer(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(c_void_p))
    return {name: table[slot] for name, slot in _NUMPY_SLOTS.items()}


def keep_forever(value: object) -> None:
    """Keeps `value` even through interpreter shutdown, when threads and arrays can still use it."""
    _add_reference(value)


def handler_capsule(handler: MemoryHandler) -> object:
    """The handler as `PyDataMem_SetHandler` takes it."""
    name = b"mem_handler"
    keep_forever((handler, name))
    return _new_capsule(ctypes.addressof(handler), name, None)


def define(name: str, address: int, flags: int = 0) -> MethodDefinition:
    """For a C function that takes its arguments as a vector."""
    keep_forever(definition := MethodDefinition(name.encode(), address, METH_FASTCALL | flags, None))
    return definition


def builtin(definition: MethodDefinition, owner: object) -> Callable[..., Any]:
    """A builtin function that holds `owner`, and gets it as its first C argument."""
    function: Callable[..., Any] = _new_builtin(ctypes.addressof(definition), owner, None)
    return function


def method(owner: type, definition: MethodDefinition) -> Any:
    """A method of the class, which gets the instance as its first C argument."""
    return _new_method(owner, ctypes.addressof(definition))
