"""Makes the rewritten copy of a kernel, or of a helper that it calls."""

from __future__ import annotations
import __future__

import inspect
from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from looptc.errors import Location, TraceError, explain
from looptc.frontend.python.capture import real_globals
from looptc.frontend.python.rewrite import SUPPORT, enclosed, rewrite
from looptc.frontend.python.source import find_definition, nested_code
from looptc.frontend.tracer.context import current

_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def rewritten(
    function: Callable[..., Any], support: ModuleType, is_required: bool = False
) -> Callable[..., Any]:
    """A helper that has no source runs as it is, as under `lt.jit`. Rewritten code calls `support`."""
    if type(function) is MethodType:
        return MethodType(rewritten(function.__func__, support, is_required), function.__self__)
    if type(function) is partial:
        return partial(rewritten(function.func, support, is_required), *function.args, **function.keywords)
    if type(function) is not FunctionType or (namespace := real_globals(function)) is None:
        if is_required:
            cause = f"`lt.kernel` takes a function that is written in Python, but got {function!r}"
            raise TraceError(explain(cause, "Call it from such a function, or use `lt.jit`."))
        return function
    original, known = function.__code__, current().rewritten
    if original.co_flags & _SUSPENDING and not is_required:
        return function
    if id(original) not in known:
        new = _rewritten_code(original, namespace)
        known[id(original)] = original, new
        known.update({id(inner): (inner, inner) for inner in (nested_code(new) if new else ())})
    code = known[id(original)][1]
    if code is None and is_required:
        cause = f"`lt.kernel` needs the source of `{function.__name__}`, which is missing or has been edited"
        advice = "Define it in a file or a notebook cell, and import or run that again after a change."
        raise TraceError(explain(cause, advice, Location(original.co_filename, original.co_firstlineno)))
    if code is None or code is original:
        return function
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[SUPPORT] = CellType(support)
    closure = tuple(cells[name] for name in code.co_freevars)
    copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _rewritten_code(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    definition = find_definition(code, namespace)
    if definition is None:
        return None
    module = enclosed(rewrite(definition, code.co_filename), [*code.co_freevars, SUPPORT])
    compiled = compile(module, code.co_filename, "exec", __future__.annotations.compiler_flag, True)
    return nested_code(compiled)[2]
