"""Finds the function that `file.py:function` names."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from types import ModuleType
from typing import Any

from looptc.api.function import JitFunction, decorated_afresh
from looptc.cli.failures import CommandError, UsageError

# Not `__main__`, so that a script's own run is skipped, and not the file's name, which may be a library's.
_MODULE_NAME = "__looptc__"


def load_function(reference: str, as_kernel: bool, target: str | None = None) -> JitFunction:
    """A function with no variants. It keeps its decorator's options, but for a `target` that is given."""
    file, _, name = reference.rpartition(":")
    if not (file and name):
        raise UsageError(f"{reference!r} names no function. Write FILE:FUNCTION, as in model.py:softmax.")
    namespace = vars(_run_file(file))
    function: object = namespace.get(name)
    if not callable(function) or inspect.isclass(function):
        known = ", ".join(key for key, value in namespace.items() if _is_own_function(value)) or "none"
        raise CommandError(f"{file} has no function `{name}`\n  Its functions are: {known}.")
    return decorated_afresh(function, target, as_kernel)


def check_call(function: JitFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        advice = "Give a type and a shape for each array, as in 'float32[64,768]'."
        raise UsageError(f"cannot call {function.__name__}{signature}: {error}\n  {advice}") from None


def _run_file(file: str) -> ModuleType:
    path = os.path.abspath(file)
    try:
        with open(path, "rb") as stream:
            source = stream.read()
    except OSError as error:
        raise CommandError(f"cannot read {file}: {error.strerror}") from None
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    module.__file__ = path
    # As for a script, its neighbours can be imported.
    sys.path.insert(0, os.path.dirname(path))
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except SystemExit:
        advice = 'Put what it does as a script under `if __name__ == "__main__":`.'
        raise CommandError(f"{file} exits when it is imported\n  {advice}") from None
    return module


def _is_own_function(value: object) -> bool:
    return isinstance(value, JitFunction) or (inspect.isfunction(value) and value.__module__ == _MODULE_NAME)
