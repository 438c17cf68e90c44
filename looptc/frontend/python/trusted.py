"""Rewrites looptc's own routines. They reach NumPy through stand-ins, as users' code does, but unguarded."""

from __future__ import annotations

from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.python import support
from looptc.frontend.python.capture import Capture
from looptc.frontend.python.functions import rewritten_code
from looptc.frontend.python.purity import is_numpy_routine, package_of
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import captured_array
from looptc.frontend.tracer.stand_ins import StandIn


class _TrustedGlobals(dict[str, Any]):
    is_trusted = True

    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__(__builtins__=current().part(Capture).builtins)
        self._real = real

    def __missing__(self, name: str) -> Any:
        return _stand_in(self._real[name])


def _stand_in(value: Any) -> Any:
    if type(value) is np.ndarray:
        return captured_array(value)
    if type(value) is ModuleType:
        return StandIn(value, _stand_in) if package_of(value.__name__) == "numpy" else value
    is_scalar_type = type(value) is type and issubclass(value, np.generic)
    return current().part(Capture).wrap(value) if is_scalar_type or is_numpy_routine(value) else value


def rewritten_routine(function: FunctionType) -> FunctionType:
    code = rewritten_code(function.__code__, function.__globals__)
    if code is None:
        cause = f"the source of looptc's routine `{function.__name__}` is missing or has changed"
        raise TraceError(explain(cause, "Restart Python."))
    closure = tuple(CellType(support) for _ in code.co_freevars)
    assert not function.__closure__, "a routine is a module's function"
    copy = FunctionType(code, _TrustedGlobals(function.__globals__), None, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
