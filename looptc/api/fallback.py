"""Makes the calls that `lt.jit` could not compile whole, and remembers how for the next of their kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from types import FunctionType, MethodType
from typing import Any

from looptc.api.regions import SPLIT, Plan, Shared, describe
from looptc.errors import EffectError, LimitError
from looptc.frontend.origin import Decorated
from looptc.runtime.call_kinds import call_kinds

# Each has its own regions to settle. Calls of further kinds share the plan that was made last.
_MOST_KINDS = 64
# After this many calls of a kind have been refused and have then raised, it is no longer traced whole.
_MOST_DOUBTS = 8


@dataclass
class Route:
    """`plan` is None for a function that runs as it is. `run` makes a call, unless the plan has changed."""

    reason: str
    plan: Plan | None
    run: Callable[..., Any]


class Fallback:
    def __init__(self, decorated: Decorated, owner: Any) -> None:
        self.routes: dict[int, Route] = {}
        self.shared = Shared(decorated, owner)
        self.plain, self._rebuild = _unwrapped(decorated.function)
        self._function, self._restarts = decorated.function, dict[int, Route]()
        self._doubts = Counter[int]()

    @cached_property
    def kind_of(self) -> Callable[..., int]:
        return call_kinds()

    def updated(self, route: Route) -> Callable[..., Any]:
        if route.plan is not None:
            split = route.plan.function(self.plain, is_entry=True)
            route.run = split if self._rebuild is None else self._rebuild(split)
        return route.run

    def first_call(self, errors: list[BaseException], is_refusal: bool, /, *args: Any, **kwargs: Any) -> Any:
        """The one error says why compiled code would not do. It is let go of, with the trace in it."""
        kind, error = self.kind_of(*args, *kwargs.values()), errors.pop()
        # After a restart, the compiled code still serves the calls that it does not fail.
        routes = self.routes if is_refusal else self._restarts
        if kind not in routes:
            routes[kind] = (
                next(reversed(routes.values())) if len(routes) >= _MOST_KINDS else self._route(error)
            )
        route = routes[kind]
        is_lasting = isinstance(error, EffectError | LimitError)
        del error
        try:
            return self.updated(route)(*args, **kwargs)
        except Exception:
            # The arguments may have been at fault, and the next ones may compile.
            self._doubts[kind] += 1
            if is_refusal and not is_lasting and self._doubts[kind] <= _MOST_DOUBTS:
                routes.pop(kind, None)
            raise

    def _route(self, error: BaseException) -> Route:
        outline = self.shared.outline(self.plain) if type(self.plain) is FunctionType else None
        plan = Plan(outline, self.shared, {}) if outline else None
        if plan:
            SPLIT.add(self.plain)
        # Its first region would take as long to refuse.
        if plan and plan.lengths and isinstance(error, LimitError) and plan.blames(0, error):
            plan.refuse(0, error)
        return Route(describe(error), plan, self._function)


def _unwrapped(function: Any) -> tuple[Any, Callable[[Any], Any] | None]:
    """The Python function inside a callable, and what puts another in its place."""
    if type(function) is MethodType:
        return function.__func__, lambda split: MethodType(split, function.__self__)
    if type(function) is partial and type(function.func) is FunctionType:
        return function.func, lambda split: partial(split, *function.args, **function.keywords)
    if type(member := vars(type(function)).get("__call__")) is FunctionType:
        return member, lambda split: MethodType(split, function)
    return function, None
