"""The routines and classes without Python source that may run while tracing, since they have no effect.

Whatever is not listed here is taken to have one.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import copy
import functools
import inspect
import types
from enum import Enum
from typing import Any

import numpy as np

from looptc.frontend.numpy.special import formula_of
from looptc.frontend.python.bytecode import nested_code

_IMPURE_BUILTINS = {
    *("print", "input", "open", "breakpoint", "help", "exit", "quit", "memoryview"),
    *("eval", "exec", "compile", "globals", "locals", "vars", "dir", "id"),
}
PURE_BUILTINS = {
    name: value
    for name, value in vars(builtins).items()
    if name not in _IMPURE_BUILTINS
    and (isinstance(value, type | types.BuiltinFunctionType) or name in ("Ellipsis", "NotImplemented"))
}
_PURE_MODULES = {"math", "cmath", "operator", "_operator", "itertools", "_bisect", "_heapq"}
_PURE_MODULES |= {"numbers", "fractions", "collections.abc"}
_PURE = (
    *(functools.reduce, functools.partial, functools.wraps, functools.update_wrapper),
    *(collections.deque, collections.OrderedDict, collections.defaultdict, collections.Counter),
    *(collections.namedtuple, types.SimpleNamespace, copy.copy, copy.deepcopy),
    *(contextlib.nullcontext, contextlib.suppress),
)
_PURE_IDENTITIES = {*map(id, _PURE), *map(id, PURE_BUILTINS.values())}
_IMPURE_NUMPY = ("numpy.random", "numpy.testing", "numpy.ctypeslib", "numpy.lib.npyio", "numpy.lib.format")
# A date may be "now".
_IMPURE_NUMPY_CLASSES = (np.memmap, np.datetime64)
_IMMUTABLE = (type(None), bool, type(...), type(NotImplemented), np.finfo, np.iinfo)


def module_of(value: Any) -> str:
    """Where a routine or a class was defined. A method of a built-in object has no module."""
    if type(value) is np.ufunc:
        # `np.frompyfunc` makes one that calls Python.
        return "" if value.types and all("O" in types for types in value.types) else "numpy"
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
    if owner is not None and not isinstance(owner, types.ModuleType | type):
        return module_of(owner) if isinstance(owner, np.ufunc) else ""
    named = value if inspect.isroutine(value) or isinstance(value, type | type(np.sum)) else type(value)
    return str(getattr(getattr(named, "__objclass__", named), "__module__", None) or "")


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_numpy_routine(value: Any) -> bool:
    is_routine = type(value) in (np.ufunc, type(np.sum)) or inspect.isroutine(value)
    return is_routine and (_is_pure_numpy(module_of(value)) or formula_of(value) is not None)


def is_pure(value: Any) -> bool:
    """Whether traced code may be given the object itself."""
    kind = type(value)
    if issubclass(kind, _IMMUTABLE) or id(value) in _PURE_IDENTITIES:
        return True
    if issubclass(kind, Enum):
        return is_self_contained(kind)
    module = module_of(value)
    if package_of(module) == "looptc":
        # A docstring's example runs in the globals of its module.
        return kind is not types.FunctionType or not value.__code__.co_filename.startswith("<doctest")
    if not issubclass(kind, type):
        return kind is types.BuiltinFunctionType and module in _PURE_MODULES
    if issubclass(value, Enum | tuple) and not is_self_contained(value):
        return False
    if issubclass(value, Enum) or module in _PURE_MODULES:
        return True
    if issubclass(value, BaseException | tuple):
        # These must be real to be caught or flattened. A named tuple's `__new__` only packs its fields.
        makers = [vars(base).get(name) for base in value.__mro__ for name in ("__init__", "__new__")]
        written = [x for x in makers if isinstance(getattr(x, "__func__", x), types.FunctionType)]
        return issubclass(value, BaseException) or len(written) <= hasattr(value, "_fields")
    return _is_pure_numpy(module) and value not in _IMPURE_NUMPY_CLASSES


def is_self_contained(kind: type) -> bool:
    """Whether the code that Python calls unasked on a real object reads nothing that may change.

    A call of an ordinary method is seen, and traced. One of a property or of an operator is not.
    """
    bases = [base for base in kind.__mro__ if base.__module__ not in ("builtins", "enum", "typing")]
    members = [(name, member, _code_of(member)) for base in bases for name, member in vars(base).items()]
    written = [entry for entry in members if entry[2]]
    return all(member is code and not name.startswith("_") for name, member, code in written) or all(
        _reads_only_constants(code, kind) for _, _, code in written
    )


def _code_of(member: Any) -> Any:
    """The user's function in a class's member, if there is one."""
    inner = (
        getattr(member, "fget", None) or getattr(member, "__func__", None) or getattr(member, "func", member)
    )
    is_function = type(inner) is types.FunctionType
    package = package_of(inner.__globals__.get("__name__")) if is_function else ""
    is_generated = package in ("collections", "enum", "typing", "looptc") or package.startswith("namedtuple_")
    return inner if is_function and not is_generated else None


def _reads_only_constants(function: types.FunctionType, kind: type) -> bool:
    names = {name for code in nested_code(function.__code__) for name in code.co_names}
    reached = [function.__globals__[name] for name in names & function.__globals__.keys()]
    reached += [cell.cell_contents for cell in function.__closure__ or ()]
    has_effect = not names.isdisjoint({*_IMPURE_BUILTINS, "random", "save", "load"})
    return not has_effect and all(
        value.__name__ in ("numpy", *_PURE_MODULES)
        if isinstance(value, types.ModuleType)
        else value in kind.__mro__
        if isinstance(value, type)
        else is_numpy_routine(value) or (inspect.isbuiltin(value) and is_pure(value))
        for value in reached
    )


def _is_pure_numpy(module: str) -> bool:
    return package_of(module) == "numpy" and not module.startswith(_IMPURE_NUMPY)
