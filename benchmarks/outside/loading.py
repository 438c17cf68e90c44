"""Imports a function from a clone without its other dependencies, and as plain Python without Numba."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from benchmarks.outside.catalogue import Entry, Repository


def make_importable(repository: Repository, clones: Path, with_numba: bool = False) -> None:
    """It changes how this process imports, for good."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(clones / repository.folder / repository.source))
    sys.meta_path.insert(0, _Importer(repository, with_numba))
    if with_numba:
        return
    numba = importlib.import_module("numba")
    numba.prange, numba.pndindex = range, np.ndindex
    # Its argument is the function to overload, and not the one to decorate.
    importlib.import_module("numba.extending").overload = lambda *args, **kwargs: _Placeholder()


def owner_and_name(entry: Entry) -> tuple[Any, str]:
    """The module or class that holds the function, and its name there."""
    module = importlib.import_module(entry.module)
    class_name, _, name = entry.function.rpartition(".")
    return getattr(module, class_name) if class_name else module, name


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
    """Runs no unneeded module, and only the listed `__init__.py` files, since most import everything."""

    def __init__(self, repository: Repository, with_numba: bool) -> None:
        self._package = next(iter(repository.functions)).partition(".")[0]
        self._unneeded = repository.unneeded if with_numba else ("numba", *repository.unneeded)
        self._initialised = repository.initialised

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if any(_is_within(name, unneeded) for unneeded in self._unneeded):
            return ModuleSpec(name, self, is_package=True)
        spec = PathFinder.find_spec(name, path) if _is_within(name, self._package) else None
        if spec is not None and spec.submodule_search_locations is not None and name not in self._initialised:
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
