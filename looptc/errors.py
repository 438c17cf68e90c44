"""The errors that looptc raises, and the user's line that they point at."""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType

import numpy as np

_LIBRARY_FOLDERS = (os.path.dirname(__file__) + os.sep, os.path.dirname(np.__file__) + os.sep)
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep
_COMMAND_FOLDER = os.path.join(os.path.dirname(__file__), "cli", "")


@dataclass(frozen=True, slots=True)
class Location:
    """A line of the user's source."""

    file: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def cell(self) -> str | None:
        """`In[3]`, if the line is in a notebook's cell, whose file has a meaningless name."""
        ipython = sys.modules.get("IPython.core.getipython")
        shell = ipython and ipython.get_ipython()
        named = shell and shell.compile.format_code_name(self.file)
        return named[1] if named else None

    @property
    def place(self) -> str:
        return f"{self.cell or os.path.basename(self.file)}:{self.line}"

    def __str__(self) -> str:
        return f"{self.place}    {self.text}".rstrip()


def user_location() -> Location | None:
    """The innermost line on the stack that belongs to neither looptc nor NumPy.

    If that is in an installed library which traced code called, it is the line of that call.
    """
    frame: FrameType | None = sys._getframe(1)
    in_library = None
    # Outside the `looptc` command there is only what launched it.
    while frame is not None and not (file := frame.f_code.co_filename).startswith(_COMMAND_FOLDER):
        # A context manager of looptc's raises from inside `contextlib`.
        if not file.startswith(_LIBRARY_FOLDERS) and file != contextlib.__file__:
            if not _is_installed(file) and (in_library is None or is_traced(frame)):
                return Location(file, frame.f_lineno)
            in_library = in_library or Location(file, frame.f_lineno)
        frame = frame.f_back
    return in_library


def is_traced(frame: FrameType) -> bool:
    """Traced code runs on stand-ins for its globals."""
    return type(frame.f_globals) is not dict


def _is_installed(file: str) -> bool:
    return "site-packages" in file or file.startswith((_STANDARD_FOLDER, "<frozen "))


class Explained(str):
    """A text of looptc's own, of which only the first line is what Python would say."""


def explain(cause: str, advice: str = "", where: Location | None = None) -> str:
    """An error's text: the cause, the user's line (by default the one now running), and what to do."""
    where = where or user_location()
    return Explained("\n  ".join(part for part in (cause, str(where or ""), advice) if part))


# While a function is traced, the errors that it must not catch: Python would not have raised them there.
tracers_errors: ContextVar[list[BaseException] | None] = ContextVar("looptc_errors", default=None)


def watch(error: BaseException) -> None:
    if (watched := tracers_errors.get()) is not None:
        watched.append(error)


class Error(Exception):
    """The base of looptc's own errors."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        watch(self)


class TraceError(Error, TypeError):
    """The function does something that cannot be compiled."""


class ShapeError(Error, ValueError):
    """Shapes do not fit together."""


class ScheduleError(Error):
    """A loop transformation would change the answer, or does not apply."""


class LimitError(Error):
    """The program is past one of the compiler's stated limits."""


class DeviceError(Error):
    """A GPU is missing or has failed, or the simulator has found a fault in a kernel."""


class EffectError(TraceError):
    """The function has an effect, or calls what may have one. No other way of tracing it would help."""


class UnusableArgument(TraceError):
    """An argument cannot even be looked at, as a tensor that needs gradients cannot."""


class NeedsPython(LimitError):
    """The compiled code has met a case that it leaves to Python, such as an int to a negative power."""


class CallbackError(Exception):
    """Python has raised `pending.error` in a call back from compiled code. The whole call raises that."""

    pending = threading.local()


class IntOverflow(OverflowError):
    """A Python int has outgrown the 64 bits of compiled code."""


class SizeOverflow(MemoryError):
    """Arithmetic on a call's sizes and ints would overflow. Nothing has run."""


class PerformanceWarning(RuntimeWarning):
    """A line keeps a loop in Python, or a function is compiled again and again."""
