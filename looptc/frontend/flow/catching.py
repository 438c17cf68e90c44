"""`try` in compiled code: a failure that a handler takes is a jump to the end of the `try`'s body.

A `try` is Python's own until such a failure is traced, and again if the jumps cannot be compiled. Python
then makes a call that has failed again, as it does for a failure that is no test, such as a library's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from looptc.errors import Error, IntOverflow
from looptc.frontend.flow.branches import branch
from looptc.frontend.flow.state import Rules
from looptc.frontend.tracer.array import new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.traced import call
from looptc.graph.nodes import Node

JUMPS = "failures jump"


@dataclass(frozen=True)
class Handlers:
    """The errors that each takes. `jump` leads to one by its number, from 1, unless the `try` is Python's."""

    errors: Sequence[tuple[type, ...]]
    jump: Callable[[int], NoReturn] | None


class _ActiveHandlers(list[Handlers]):
    pass


def failures_jump() -> bool:
    return bool(current().part(Lessons).recall(JUMPS))


def has_handler(error: type[Exception]) -> bool:
    return any(
        issubclass(error, errors)
        for handlers in current().part(_ActiveHandlers)
        for errors in handlers.errors
    )


@contextmanager
def handling(handlers: Handlers) -> Iterator[None]:
    context = current()
    active, builder = context.part(_ActiveHandlers), context.builder
    context.caught.update(*handlers.errors)
    active.append(handlers)
    outer, builder.intercept = builder.intercept, _intercept
    try:
        yield
    finally:
        active.pop()
        builder.intercept = outer


def _intercept(error: type[Exception], condition: Callable[[], Node]) -> bool:
    context = current()
    found = (
        (handlers.jump, number)
        for handlers in reversed(context.part(_ActiveHandlers))
        for number, errors in enumerate(handlers.errors, 1)
        if issubclass(error, errors)
    )
    jump, number = next(found, (None, 0))
    # A handler of Python's own may lie in between. The compiler's own errors are not the program's.
    if not number or context.catches or issubclass(error, Error | IntOverflow):
        return False
    if jump is None:
        lessons = context.part(Lessons)
        if lessons.recall(JUMPS) is None and not lessons.is_plain:
            raise lessons.learn(JUMPS, True)
        return False
    failing = new_result(condition())
    branch(
        call(np.any, failing) if failing.ndim else failing, lambda: jump(number), dict, Rules("", "", False)
    )
    return True
