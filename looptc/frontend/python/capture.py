"""Copies the user's functions so that their globals and closures hold stand-ins and traced arrays.

NumPy's protocols alone would miss `np.zeros(n)`, `np.float32(x)` and `table[subscripts]`. The real
`numpy` module, and the user's own objects, are never changed.
"""

from __future__ import annotations

import builtins
import dis
import inspect
import sys
import sysconfig
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from looptc.errors import Location, TraceError, explain
from looptc.frontend.python.source import nested_code
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import is_tracing
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import can_capture, captured_array, map_nested
from looptc.frontend.tracer.stand_ins import (
    NumpyFunction,
    NumpyIndexer,
    RandomSource,
    StandIn,
    real_object,
    scalar_type,
)
from looptc.graph.dtypes import is_supported

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})
_SCALAR_TYPE_NAMES = (np.sctypeDict.keys() & vars(np).keys()) - {"bool"}
_FORWARDED_METHODS = ("__call__", "__getitem__", "__setitem__", "__len__", "__iter__", "__contains__")
# Traced code never calls these, and dataclasses make most of them.
_INERT_METHODS = {
    "__replace__",
    "__getstate__",
    "__setstate__",
    "__annotate_func__",
    "__init__",
    "__post_init__",
    "__repr__",
    "__eq__",
    "__hash__",
    "__setattr__",
    "__delattr__",
}


class _Globals(dict[str, Any]):
    """Wraps each global when it is used. It holds only what the traced code has assigned."""

    def __init__(self, real: dict[str, Any], capture: Capture) -> None:
        shared: dict[str, Any] = {
            name: real[name] for name in ("__name__", "__package__", "__spec__") if name in real
        }
        super().__init__(shared, __builtins__=capture.builtins)
        self.real = real
        self.wrap = capture.wrap
        self.initial = dict(self)

    def __missing__(self, name: str) -> Any:
        return self.wrap(self.real[name])


class Capture:
    """The stand-ins of one trace. One real object always has the same stand-in."""

    def __init__(self) -> None:
        self.builtins = {
            **vars(builtins),
            "len": _length,
            "issubclass": _is_subclass,
            "__import__": self._import,
        }
        self.tests_identity = False
        self._packages: set[str] = set()
        self._wrapped: dict[int, tuple[Any, Any]] = {}
        self._globals: dict[int, _Globals] = {}
        self._cells: dict[int, tuple[CellType, CellType, Any]] = {}

    def entry(self, function: Callable[..., Any]) -> Any:
        """A function given to `jit`. Its package is user code, even if it is installed."""
        inner = function
        while isinstance(inner, partial):
            inner = inner.func
        self._packages.add(_package(getattr(inner, "__module__", None)))
        return self.wrap(function)

    def wrap(self, value: Any) -> Any:
        if type(value) in (int, float, bool, str, type(None)) or not is_tracing():
            return value
        if id(value) not in self._wrapped:
            self._remember(value, value)  # A container may hold itself.
            self._remember(value, self._stand_in(value))
        return self._wrapped[id(value)][1]

    def _remember(self, value: Any, stand_in: Any) -> None:
        self._wrapped[id(value)] = value, stand_in  # Keeping the value keeps its id from being reused.

    def _stand_in(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            return captured_array(value) if can_capture(value) else value
        if issubclass(kind, tuple | list | dict):
            return self._container(value)
        if issubclass(kind, StandIn | Tracer):
            return value
        if value is np.r_ or value is np.c_:
            return NumpyIndexer(value, self.wrap)
        module = _module_of(value)
        if module.startswith("numpy.random"):
            return RandomSource(value, self.wrap)
        if issubclass(kind, ModuleType):
            ours = _package(module) == "numpy" or self._is_user_code(module, getattr(value, "__file__", None))
            return StandIn(value, self.wrap) if ours else value
        if issubclass(kind, type):
            concrete = value in np.sctypeDict.values() and is_supported(np.dtype(value))
            return scalar_type(value) if concrete else value
        if _package(module) == "numpy" and (inspect.isroutine(value) or kind in (np.ufunc, type(np.sum))):
            return NumpyFunction(value, self.wrap)
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            return MethodType(self.wrap(value.__func__), self.wrap(value.__self__))
        if kind is partial:
            return partial(self.wrap(value.func), *self.wrap(value.args), **self.wrap(value.keywords))
        return self._instance(value)

    def _is_user_code(self, module: str | None, file: str | None) -> bool:
        package = _package(module)
        # A docstring's example runs in the globals of its module.
        if file is None or (package in ("numpy", "looptc") and not file.startswith("<doctest")):
            return False
        is_library = file.startswith((*_INSTALLED, "<frozen")) or "site-packages" in file
        return package in self._packages or not is_library

    def _container(self, value: Any) -> Any:
        """The container itself unless it holds something to wrap, so that appending to a list works."""
        kind = type(value)
        items = list(value.values() if isinstance(value, dict) else value)
        wrapped = [self.wrap(item) for item in items]
        if all(new is old for new, old in zip(wrapped, items, strict=True)):
            return value
        if kind in (dict, OrderedDict):
            return kind(zip(value, wrapped, strict=True))
        if hasattr(kind, "_make"):
            return kind._make(wrapped)
        return kind(wrapped) if kind in (tuple, list) else value

    def _instance(self, value: Any) -> Any:
        """A plain object of a user's class, such as a model that holds its weights."""
        kind = type(value)
        classes = [base for base in kind.__mro__ if base.__module__ not in ("abc", "typing")][:-1]
        if kind is not SimpleNamespace and not (classes and all(map(self._is_user_class, classes))):
            return value
        special = {
            name: member
            for base in reversed(classes if kind is not SimpleNamespace else [])
            for name, member in vars(base).items()
            if name.startswith("__") and type(member) is FunctionType and name not in _INERT_METHODS
        }
        if not special.keys() <= set(_FORWARDED_METHODS):
            return value  # It takes part in protocols that a stand-in would hide.
        methods = {name: self.wrap(member) for name, member in special.items()}
        return type(kind.__name__, (StandIn,), methods)(value, self.wrap)

    def _is_user_class(self, kind: type) -> bool:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return kind.__module__ == "__main__" or self._is_user_code(kind.__module__, file)

    def _function(self, function: FunctionType) -> FunctionType:
        real, code = function.__globals__, function.__code__
        if isinstance(real, _Globals) or not self._is_user_code(real.get("__name__"), code.co_filename):
            return function
        if id(real) not in self._globals:
            self._globals[id(real)] = _Globals(real, self)
        namespace = self._globals[id(real)]
        for inner in nested_code(code):
            _refuse_type_identity(inner)
            self.tests_identity |= _tests_identity(inner)
            if not inner.co_flags & inspect.CO_OPTIMIZED:
                # A class body reads its globals without calling `__missing__`.
                names = {name: namespace[name] for name in inner.co_names if name in real}
                namespace.initial.update({name: x for name, x in names.items() if name not in namespace})
                namespace.update(names)
        fresh = [cell for cell in function.__closure__ or () if id(cell) not in self._cells]
        self._cells.update({id(cell): (cell, CellType(), None) for cell in fresh})
        closure = tuple(self._cells[id(cell)][1] for cell in function.__closure__ or ())
        copy = FunctionType(code, namespace, function.__name__, None, closure)
        self._remember(function, copy)  # Before the closure is filled, since it may hold the function.
        for cell in fresh:
            with suppress(ValueError):  # The cell is empty.
                own = self._cells[id(cell)][1]
                own.cell_contents = self.wrap(cell.cell_contents)
                self._cells[id(cell)] = cell, own, own.cell_contents
        copy.__defaults__ = self.wrap(function.__defaults__)
        copy.__kwdefaults__ = self.wrap(function.__kwdefaults__)
        copy.__dict__ = function.__dict__
        return copy

    def _import(self, *args: Any, **kwargs: Any) -> Any:
        return self.wrap(builtins.__import__(*args, **kwargs))

    def let_go(self) -> None:
        """Stand-ins form cycles, which would keep the user's objects until the next garbage collection."""
        self._wrapped.clear()

    def publish_assignments(self) -> None:
        """Makes the function's `global` and `nonlocal` assignments, which went to the copies, for real."""
        for namespace in self._globals.values():
            for name, value in namespace.items():
                if name not in namespace.initial or namespace.initial[name] is not value:
                    namespace.real[name] = map_nested(_untraced, value)
        for real, own, initial in self._cells.values():
            with suppress(ValueError):  # The cell is empty.
                if own.cell_contents is not initial:
                    real.cell_contents = map_nested(_untraced, own.cell_contents)


def real_globals(function: FunctionType) -> dict[str, Any] | None:
    """The globals behind a copy of a user's function. None for any other function."""
    return function.__globals__.real if isinstance(function.__globals__, _Globals) else None


def _untraced(value: Any) -> Any:
    """A table that the function builds once and keeps stays usable after the trace."""
    if isinstance(value, Tracer) and value.origin in (Provenance.INDEX, Provenance.CAPTURED):
        array = value.context.evaluator.value(value.node).copy()
        return array[()] if value.is_scalar else array
    return real_object(value)


def _length(value: Any, /) -> Any:
    """`len`, which through `__len__` could only give a real int."""
    return value.shape[0] if isinstance(value, Tracer) and value.ndim else len(value)


def _is_subclass(kind: Any, others: Any, /) -> bool:
    return issubclass(real_object(kind), others)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _module_of(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    if type(value) is np.ufunc:
        return "numpy"
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
    if owner is not None and not isinstance(owner, ModuleType | type):
        is_numpy = isinstance(owner, np.ufunc) or type(owner).__module__.startswith("numpy.random")
        return type(owner).__module__ if is_numpy else ""
    named = value if inspect.isroutine(value) or isinstance(value, type | type(np.sum)) else type(value)
    return getattr(named, "__module__", None) or ""


def _tests_identity(code: CodeType) -> bool:
    """Whether it has an `is` with more than a constant or a global on its right."""
    return dis.opmap["IS_OP"] in code.co_code[::2] and any(
        test.opname == "IS_OP" and load.opname not in ("LOAD_CONST", "LOAD_GLOBAL")
        for load, test in pairwise(dis.get_instructions(code))
    )


def _refuse_type_identity(code: CodeType) -> None:
    """`x.dtype.type is np.float32` would be false without a word, since `np.float32` is a stand-in."""
    if "type" not in code.co_names:
        return
    for load, test in pairwise(dis.get_instructions(code)):
        if test.opname == "IS_OP" and load.opname.startswith("LOAD") and load.argval in _SCALAR_TYPE_NAMES:
            where = Location(
                code.co_filename, (test.positions and test.positions.lineno) or code.co_firstlineno
            )
            cause = f"`is np.{load.argval}` cannot be traced"
            raise TraceError(explain(cause, f"Write `x.dtype == np.{load.argval}`.", where))
