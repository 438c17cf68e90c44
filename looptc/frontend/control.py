"""`lt.while_loop`, `lt.fori_loop` and `lt.cond`: control flow that stays in the compiled code."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from looptc.errors import TraceError, explain
from looptc.frontend.flow.branches import branch
from looptc.frontend.flow.loops import Trip, loop
from looptc.frontend.flow.paths import Values
from looptc.frontend.flow.state import Rules
from looptc.frontend.python.capture import Capture
from looptc.frontend.tracer.context import current, is_tracing
from looptc.frontend.tracer.operands import as_dim

T = TypeVar("T")

_LOOP_RULES = Rules("before the loop", "after its body", promotes=False)
_BRANCH_RULES = Rules("from `if_true`", "from `if_false`", promotes=False)


def while_loop(cond: Callable[[T], Any], body: Callable[[T], T], init: T) -> T:
    """Applies `body` to the state for as long as `cond` holds for it, and returns the last state.

    Args:
        cond: Gives one bool for a state.
        body: Gives the next state. Its nesting, ranks and types stay the same; its extents may change.
        init: Arrays and numbers, alone or in tuples, lists and dicts.

    >>> while_loop(lambda s: s[0] < 100, lambda s: (2 * s[0], s[1] + 1), (1, 0))
    (128, 7)
    """
    cond, body = _function(cond, "`cond` of lt.while_loop"), _function(body, "`body` of lt.while_loop")
    if not is_tracing():
        while cond(init):
            init = body(init)
        return init

    def trip(this: Trip, values: Values) -> Values:
        this.leave_unless(_single(cond(values["state"]), "`cond` of lt.while_loop returned"), values)
        return {"state": body(values["state"])}

    result: T = loop("trip", None, {"state": init}, trip, _LOOP_RULES)["state"]
    return result


def fori_loop(lo: Any, hi: Any, body: Callable[[Any, T], T], init: T) -> T:
    """Sets `state = body(i, state)` for each `i` in `range(lo, hi)`, and returns the last state.

    Args:
        lo: The first value of the counter. Either bound may be array data.
        hi: One more than the last.
        body: Gives the next state, as in `while_loop`. It can use `i` in subscripts and slices.
        init: The first state.

    >>> fori_loop(0, 5, lambda i, total: total + i, 0)
    10
    """
    name = _counter_name(body)
    body = _function(body, "`body` of lt.fori_loop")
    if not is_tracing():
        for counter in range(operator.index(lo), operator.index(hi)):
            init = body(counter, init)
        return init

    def trip(this: Trip, values: Values) -> Values:
        return {"state": body(this.counter, values["state"])}

    result: T = loop(name, (as_dim(lo), as_dim(hi)), {"state": init}, trip, _LOOP_RULES)["state"]
    return result


def cond(pred: Any, if_true: Callable[..., T], if_false: Callable[..., T], *operands: Any) -> T:
    """Calls one of the two functions with the operands. Only that one runs.

    Args:
        pred: One bool or number.
        if_true: The function for a true `pred`.
        if_false: The other. Its result has the same nesting, ranks and types; the extents may differ.
        operands: The arguments of either function.

    >>> cond(2 > 1, lambda x: x + 1, lambda x: x - 1, 10)
    11
    """
    if_true, if_false = (
        _function(if_true, "`if_true` of lt.cond"),
        _function(if_false, "`if_false` of lt.cond"),
    )
    if not is_tracing():
        return if_true(*operands) if pred else if_false(*operands)
    result: T = branch(
        _single(pred, "`pred` of lt.cond is"),
        lambda: {"result": if_true(*operands)},
        lambda: {"result": if_false(*operands)},
        _BRANCH_RULES,
    )["result"]
    return result


def _function(function: Callable[..., T], role: str) -> Callable[..., T]:
    if not callable(function):
        raise TraceError(explain(f"{role} must be a function, but is {function!r}", "Wrap it in a `lambda`."))
    wrapped: Callable[..., T] = current().part(Capture).wrap(function) if is_tracing() else function
    return wrapped


def _single(condition: Any, role: str) -> Any:
    """Python would take any of these for a fixed answer, which is never what was meant."""
    if condition is None or isinstance(condition, tuple | list | dict):
        raise TraceError(explain(f"{role} a {type(condition).__name__}, not one bool"))
    return condition


def _counter_name(body: Callable[..., Any]) -> str:
    try:
        return next(iter(inspect.signature(body).parameters), "i")
    except (TypeError, ValueError):
        return "i"
