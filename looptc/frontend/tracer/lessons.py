"""What one attempt at a trace has learnt for the next, such as that a list must live in native memory."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Hashable
from typing import Any

from looptc.errors import TraceError, is_traced


class Retrace(TraceError):
    """Something has been learnt, and the function is to be traced again."""


class Lessons:
    """If `is_plain`, containers, generators and recursion are left to Python's own evaluation, and so unroll.

    `can_grow` says whether the target has memory that grows and keeps its contents.
    """

    def __init__(self, is_plain: bool = True, can_grow: bool = False) -> None:
        self.is_plain, self.can_grow = is_plain, can_grow
        # Whether a plain attempt would differ from the latest one.
        self.was_used = False
        self._learnt: dict[Hashable, Any] = {}

    def recall(self, key: Hashable, default: Any = None) -> Any:
        return self._learnt.get(key, default)

    def note(self, key: Hashable, value: Any) -> None:
        self._learnt[key], self.was_used = value, True

    def give_up(self, key: Hashable) -> bool:
        """After a refusal, for something that was noted as in use. True if the next attempt will differ."""
        if was_in_use := bool(self.recall(key)):
            self.note(key, False)
        return was_in_use

    def learn(self, key: Hashable, value: Any) -> Retrace:
        """The error that starts the next attempt."""
        self.note(key, value)
        return Retrace()


def call_site() -> Hashable:
    """The present place in the traced code, with its callers. It is the same in every attempt.

    A caller counts once, or each level of a recursion would take attempts of its own.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)) if is_traced(frame))
    return tuple(dict.fromkeys((frame.f_code.co_filename, frame.f_lineno, frame.f_lasti) for frame in frames))
