"""Which functions of which public repositories are run, and on what."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

BUNDLED = "benchmarks.outside.repositories"

# It runs once the clone can be imported, so it may use the clone's types. A method's object comes first.
InputMaker = Callable[[np.random.Generator], tuple[Any, ...]]


@dataclass(frozen=True)
class Repository:
    url: str
    commit: str
    # The input makers, by module and then by function.
    functions: Mapping[str, Mapping[str, InputMaker]]
    # Modules that the clone imports, but that those functions do not need.
    unneeded: tuple[str, ...] = ()
    # Packages whose `__init__.py` those functions do need.
    initialised: tuple[str, ...] = ()
    # The clone's folder that holds its package.
    source: str = "."

    @property
    def folder(self) -> str:
        """The name that `git clone` gives it."""
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Entry:
    """A function, by names alone, so that it can be sent to another process."""

    listed_in: str
    module: str
    function: str

    @property
    def name(self) -> str:
        return f"{self.module}:{self.function}"

    @property
    def is_method(self) -> bool:
        return "." in self.function

    @property
    def repository(self) -> Repository:
        return importlib.import_module(self.listed_in).REPOSITORY

    def inputs(self, seed: int) -> tuple[Any, ...]:
        return self.repository.functions[self.module][self.function](np.random.default_rng(seed))


def entries_of(package: str) -> list[Entry]:
    listings = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return [
        Entry(listing.name, module, function)
        for listing in listings
        for module, functions in importlib.import_module(listing.name).REPOSITORY.functions.items()
        for function in functions
    ]
