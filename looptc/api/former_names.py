"""Lets a stored pickle find what has moved or gone since it was written."""

from __future__ import annotations

import sys
import traceback
from functools import partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from looptc.api.function import JitFunction
from looptc.frontend.compute import elements, tensors  # noqa: F401 (they are given old names below)
from looptc.frontend.origin import Decorated


class _FormerModules(Loader):
    """Stands in for the modules that have gone since a function was sent whole.

    cloudpickle has a function import each loaded `looptc.x` for which it mentions any `x`, as in `a.view`.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
        is_stored = name.startswith("looptc.") and "subimport" in callers
        return ModuleSpec(name, self, is_package=True) if is_stored else None

    def exec_module(self, module: ModuleType) -> None:
        pass


def _decorate(
    is_kernel: bool, function: Any, dynamic: bool | None, strict_fp: bool, target: str | None = None
) -> Any:
    return JitFunction(Decorated(function, is_kernel, strict_fp, dynamic, target))


_jit_with, _kernel_with = partial(_decorate, False), partial(_decorate, True)

# A function that is sent whole takes its globals along, such as a reduce axis or `from looptc import jit`.
# Those name their classes and functions by module. These have moved since format 1 began.
_FORMER_NAMES = {
    "jit": {
        "jit": "jit",
        "kernel": "kernel",
        "JitFunction": "api.former_names._jit_with",
        "KernelFunction": "api.former_names._kernel_with",
    },
    "lower": {"lower": "lower"},
    "frontend.arguments": {"tensor": "tensor"},
    "frontend.traced": {"call": "frontend.tracer.traced.call"},
    "frontend.compute.elements": {
        "Element": "frontend.compute.elements.IndexedValue",
        "Table": "frontend.compute.tensors.Table",
    },
    "frontend.compute.expressions": {
        "Axis": "frontend.compute.calls.Axis",
        **{name: f"api.former_calls.{name}" for name in ("Scalar", "Apply", "Read", "Reduction")},
    },
    "frontend.compute.tensors": {"Recipe": "api.former_calls.Recipe"},
    "frontend.compute.build": {"build": "api.former_calls.build"},
    "frontend.compute.replay": {name: f"api.former_calls.{name}" for name in ("run_call", "run_part")},
    "shapes.functions": {name: f"symbolic.sympy_functions.{name}" for name in ("Remainder", "CommonExtent")},
}


def _moved(names: dict[str, str], name: str) -> Any:
    if name not in names:
        raise AttributeError(name)
    module, _, name = names[name].rpartition(".")
    return getattr(import_module(f"looptc.{module}".rstrip(".")), name)


# It is asked last, and so only for what is missing.
sys.meta_path.append(_FormerModules())
for _module, _names in _FORMER_NAMES.items():
    # One that has gone is not imported, since that would hide the package's function of the same name.
    _home = sys.modules.setdefault(f"looptc.{_module}", ModuleType(f"looptc.{_module}"))
    vars(_home)["__getattr__"] = partial(_moved, _names)
