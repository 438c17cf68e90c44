"""Recursion unrolls while it is traced. This finds the call to blame when that does not end in time."""

from __future__ import annotations

import sys
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

from looptc.errors import LimitError, Location, explain, is_traced
from looptc.frontend.tracer.context import current

# Both sides of a branch are traced, so a recursion under branches grows exponentially, as a bisection does.
_MOST_BRANCHES = 500
# A branch on symbolic sizes becomes a condition of the program, which slows all reasoning after it.
_CONDITION_WEIGHT = 5
# A function that is on the stack less often than this may just be a shared decorator, or a helper's helper.
_FEWEST_CALLS = 4


def count_branch(on_sizes: bool = False) -> None:
    """Call it for each branch that is traced."""
    context = current()
    if _recursive_call(traceback.walk_stack(sys._getframe())):
        context.recursive_branches += _CONDITION_WEIGHT if on_sizes else 1
    if context.recursive_branches > _MOST_BRANCHES:
        cause = "a recursion unrolls to too many branches"
        raise LimitError(explain(cause, "Write it as a loop."))


@contextmanager
def blaming_recursion(definition: Location | None) -> Iterator[None]:
    """Reports a limit that tracing meets inside a recursion at the recursive call."""
    try:
        yield
    except (RecursionError, LimitError) as error:
        is_stack = isinstance(error, RecursionError)
        cause = str(error).partition("\n")[0]
        if is_stack:
            cause = f"tracing needs more than Python's {sys.getrecursionlimit():,} stack frames"
        if call := _recursive_call(traceback.walk_tb(error.__traceback__)):
            name, where = call
            advice = "A recursion is unrolled, so its depth cannot follow the data. Write it as a loop."
            raise LimitError(explain(f"`{name}` calls itself too often: {cause}", advice, where)) from None
        if is_stack:
            advice = "Write a very long expression as several statements."
            raise LimitError(explain(cause, advice, definition)) from None
        raise


def _recursive_call(stack: Iterable[tuple[FrameType, int]]) -> tuple[str, Location] | None:
    """A function that the frames enter again and again. If the outermost is first, the line is its call."""
    frames = [(frame.f_code, line) for frame, line in stack if is_traced(frame)]
    entered: Counter[int] = Counter()
    for place, (code, _) in enumerate(frames):
        entered[id(code)] += 1
        if entered[id(code)] == _FEWEST_CALLS:
            caller, line = frames[place - 1]
            return code.co_name, Location(caller.co_filename, line)
    return None
