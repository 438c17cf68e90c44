"""The rewritten code of a function that is traced."""

from __future__ import annotations

import inspect
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from looptc.frontend.python.desugaring import is_simple_generator
from looptc.frontend.python.rewrite import rewrite
from looptc.frontend.python.source import find_definition
from looptc.frontend.python.syntax import SUPPORT, compiled

SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# By the original and its file, which its equality leaves out. A function is often traced several times.
_rewritten: WeakKeyDictionary[CodeType, dict[str, CodeType]] = WeakKeyDictionary()


def rewritten_code(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    """None for a function without source, or a generator that is not simple. Their loops unroll."""
    known, file = _rewritten.setdefault(code, {}), code.co_filename
    if file not in known and not code.co_flags & SUSPENDING & ~inspect.CO_GENERATOR:
        definition = find_definition(code, namespace)
        if definition and (not code.co_flags & inspect.CO_GENERATOR or is_simple_generator(definition)):
            known[file] = compiled(rewrite(definition, code.co_freevars), [*code.co_freevars, SUPPORT], file)
    return known.get(file)
