"""Imports a function from a clone as plain Python, without Numba or the clone's other dependencies."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from benchmarks.outside.catalogue import Entry


def load(entry: Entry, clones: Path) -> Callable[..., Any]:
    """It changes how this process imports, for good."""
    repository = entry.repository
    package = entry.module.partition(".")[0]
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(clones / repository.folder))
    sys.meta_path.insert(0, _Importer(package, ("numba", *repository.unneeded)))
    numba = importlib.import_module("numba")
    numba.prange, numba.pndindex = range, np.ndindex
    # Its argument is the function to overload, and not the one to decorate.
    importlib.import_module("numba.extending").overload = lambda *args, **kwargs: _Placeholder()
    return attrgetter(entry.function)(importlib.import_module(entry.module))


class _Placeholder:
    """Serves as a type, a signature, a base class, or a decorator that changes nothing."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return args[0] if args and isinstance(args[0], FunctionType) else self

    def __getattr__(self, name: str) -> _Placeholder:
        return _placeholder_for(name)

    def __getitem__(self, key: Any) -> _Placeholder:
        return self

    __or__ = __ror__ = __getitem__

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[()]:
        return ()


def _placeholder_for(name: str) -> _Placeholder:
    # Python and `inspect` probe for these.
    if name.startswith("__"):
        raise AttributeError(name)
    return _Placeholder()


class _Importer:
    """Runs no `__init__.py` of the package, since those import everything, and no unneeded module."""

    def __init__(self, package: str, unneeded: Sequence[str]) -> None:
        self._package = package
        self._unneeded = unneeded

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if any(_is_within(name, unneeded) for unneeded in self._unneeded):
            return ModuleSpec(name, self, is_package=True)
        spec = PathFinder.find_spec(name, path) if _is_within(name, self._package) else None
        if spec is not None and spec.submodule_search_locations is not None:
            spec.loader = self
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def submodule_or_placeholder(name: str) -> Any:
            submodule = f"{module.__name__}.{name}"
            if PathFinder.find_spec(submodule, module.__path__):
                return importlib.import_module(submodule)
            return _placeholder_for(name)

        module.__getattr__ = submodule_or_placeholder


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")
