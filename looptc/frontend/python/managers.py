"""The context managers that change nothing in compiled code, since it gives no floating-point warnings."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from looptc.frontend.python.changes import refuse_effect
from looptc.frontend.tracer.context import current

_QUIET = (None, "ignore", "warn")


def errstate(**handling: Any) -> nullcontext[None]:
    if not all(action in _QUIET for action in handling.values()):
        refuse_effect("an `np.errstate` that acts on errors")
    return nullcontext()


class _Depth:
    managers = 0


class IgnoringWarnings(nullcontext[None]):
    """`warnings.catch_warnings`, for as long as it only ignores."""

    def __init__(self, *, action: str = "ignore", record: bool = False, **filters: Any) -> None:
        super().__init__()
        if record or action != "ignore":
            refuse_effect("a `catch_warnings` that does not ignore")

    def __enter__(self) -> None:
        current().part(_Depth).managers += 1

    def __exit__(self, *details: object) -> None:
        current().part(_Depth).managers -= 1


def ignore_warnings(action: str, *args: Any, **kwargs: Any) -> None:
    if action != "ignore" or not current().part(_Depth).managers:
        refuse_effect("a change to the filters of warnings")
