"""Makes the calls that `lt.jit` could not compile whole, and remembers how for the next of their kind."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from looptc.api.regions import Plan, Shared, describe
from looptc.errors import EffectError, LimitError
from looptc.frontend.origin import Decorated

# Each has its own regions to settle. Calls of further kinds share the plan that was made last.
_MOST_KINDS = 64


def kind_of_call(values: Iterable[Any]) -> Hashable:
    """What may decide whether a statement compiles and pays: types, and sizes to a factor of 16."""
    kind: list[object] = []
    for value in values:
        own = type(value)
        if own is np.ndarray:
            kind += value.dtype, value.size.bit_length() >> 2
        elif own is int:
            kind.append(value.bit_length() >> 2)
        else:
            kind.append(value and "true" if own is bool else own)
    return tuple(kind)


@dataclass(frozen=True)
class Route:
    """`plan` is None for a function that runs as it is."""

    reason: str
    plan: Plan | None


class Fallback:
    def __init__(self, decorated: Decorated, owner: Any) -> None:
        self.routes: dict[Hashable, Route] = {}
        self.shared = Shared(decorated, owner)
        self._function = decorated.function
        self.plain, self._rebuild = _unwrapped(decorated.function)

    def function(self, route: Route) -> Callable[..., Any]:
        if route.plan is None:
            return self._function
        split = route.plan.function(self.plain, is_entry=True)
        return split if self._rebuild is None else self._rebuild(split)

    def first_call(self, errors: list[BaseException], is_refusal: bool, /, *args: Any, **kwargs: Any) -> Any:
        """The one error says why compiled code would not do. It is let go of, with the trace in it."""
        kind, error = kind_of_call((*args, *kwargs.values())), errors.pop()
        route = self.routes.get(kind) or self._route(error)
        if len(self.routes) < _MOST_KINDS:
            self.routes[kind] = route
        else:
            route = next(reversed(self.routes.values()))
        is_lasting = isinstance(error, EffectError | LimitError) and is_refusal
        del error
        try:
            return self.function(route)(*args, **kwargs)
        except Exception:
            # The arguments may have been at fault, and the next ones may compile.
            if not is_lasting:
                self.routes.pop(kind, None)
            raise

    def _route(self, error: BaseException) -> Route:
        outline = self.shared.outline(self.plain) if type(self.plain) is FunctionType else None
        plan = Plan(outline, self.shared, {}) if outline else None
        # Its first region would take as long to refuse.
        if plan and plan.lengths and isinstance(error, LimitError) and plan.blames(0, error):
            plan.refuse(0, error)
        return Route(describe(error), plan)


def _unwrapped(function: Any) -> tuple[Any, Callable[[Any], Any] | None]:
    """The Python function inside a callable, and what puts another in its place."""
    if type(function) is MethodType:
        return function.__func__, lambda split: MethodType(split, function.__self__)
    if type(function) is partial and type(function.func) is FunctionType:
        return function.func, lambda split: partial(split, *function.args, **function.keywords)
    if type(member := vars(type(function)).get("__call__")) is FunctionType:
        return member, lambda split: MethodType(split, function)
    return function, None
