"""Writes small Python functions for the path of each call, whose look-ups CPython specialises."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class Constants(dict[str, Any]):
    """The objects that a generated function uses, by their names in it. None is ever written as text."""

    def name_of(self, value: object) -> str:
        self[name := f"c{len(self)}"] = value
        return name

    def function(self, parameters: str, body: Iterable[str]) -> Callable[..., Any]:
        namespace = dict(self)
        exec(compile("\n ".join([f"def entry({parameters}):", *body]), __file__, "exec"), namespace)
        entry: Callable[..., Any] = namespace.pop("entry")
        return entry
