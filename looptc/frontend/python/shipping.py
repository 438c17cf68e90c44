"""The source that goes with a pickled kernel, for a receiver that lacks the file or the notebook cell."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeAlias

from looptc.frontend.python.bytecode import nested_code
from looptc.frontend.python.source import CodeKey, code_key, received_sources
from looptc.support.walk import postorder

Sources: TypeAlias = list[tuple[CodeKey, str]]


def sources_for(function: object, is_sent: Callable[[FunctionType], bool]) -> Sources:
    """The text of the file or cell of each function that is sent along with this one."""

    def is_followed(value: object) -> bool:
        return not isinstance(value, FunctionType) or is_sent(value)

    # Containers are not hashable, so the walk is over identities.
    values = {id(function): function}

    def parts(identity: int) -> list[int]:
        found = {id(x): x for x in _parts(values[identity]) if id(x) not in values and is_followed(x)}
        values.update(found)
        return list(found)

    sources: Sources = []
    texts: dict[str, str] = {}
    for identity in postorder([id(function)] if is_followed(function) else [], parts):
        if isinstance(value := values[identity], FunctionType):
            code = value.__code__
            own = "".join(linecache.getlines(code.co_filename, value.__globals__))
            # A text that is the same object is pickled once.
            sources += [
                (code_key(code), texts.setdefault(text, text))
                for text in (*received_sources.get(code_key(code), ()), own)
                if text
            ]
    return sources


def receive_sources(sources: Iterable[tuple[CodeKey, str]]) -> None:
    for key, text in sources:
        if text not in (known := received_sources.get(key, ())):
            received_sources[key] = (text, *known)


def _parts(value: Any) -> Iterator[object]:
    """What a kernel may reach, and call, from this value."""
    if isinstance(value, FunctionType):
        yield from (value.__globals__.get(name) for name in _names(value.__code__))
        yield from (value.__defaults__, value.__kwdefaults__)
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                yield cell.cell_contents
    elif isinstance(value, tuple | list | dict):
        yield from value.values() if isinstance(value, dict) else value
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, staticmethod | classmethod):
        yield value.__func__
    elif isinstance(value, type):
        yield from (*vars(value).values(), *value.__bases__) if value.__module__ == "__main__" else ()
    elif type(value).__module__ == "__main__":
        yield from (type(value), getattr(value, "__dict__", None))
    elif type(value).__module__ == "looptc.api.function":
        yield value.__wrapped__


def _names(code: CodeType) -> list[str]:
    return [name for inner in nested_code(code) for name in inner.co_names]
