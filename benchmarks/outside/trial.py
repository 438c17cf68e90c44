"""Compares one function under `lt.kernel` with its plain Python, in a process of its own."""

from __future__ import annotations

import faulthandler
import os
import re
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import looptc as lt
from benchmarks.outside.catalogue import Entry
from benchmarks.outside.loading import load
from looptc.frontend.inputs import leaf_names
from looptc.runtime.layouts import with_copied_arrays
from looptc.support.pytrees import flatten
from looptc.testing.comparison import Outcome, call_differences

# Other data takes other branches of the same compiled code.
DRAWS = 5
SLOW_COMPILE_SECONDS = 10

_USERS_LINE = re.compile(r"^  (\S+\.py:\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Verdict:
    # "agrees", "refused", "WRONG", "internal error", "crash", "timed out" or "bad entry".
    status: str
    cause: str = ""
    details: str = ""
    # The CPU time of the slowest call. The inputs are so small that nearly all of it is compilation.
    compile_seconds: float = 0.0

    @property
    def is_failure(self) -> bool:
        return self.status not in ("agrees", "refused") or self.compile_seconds > SLOW_COMPILE_SECONDS


def try_in_child(entry: Entry, clones: Path, dynamic: bool, limit_seconds: float) -> Verdict:
    context = get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(theirs, entry, clones, dynamic))
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(limit_seconds) else Verdict("timed out", f"after {limit_seconds:g} s")
    except EOFError:
        child.join()
        code = child.exitcode
        return Verdict("crash", signal.Signals(-code).name if code < 0 else f"exit status {code}")
    finally:
        child.kill()
        child.join()
        ours.close()


def _serve(connection: Connection, entry: Entry, clones: Path, dynamic: bool) -> None:
    faulthandler.enable()
    os.environ["LOOPTC_CACHE_DIR"] = os.devnull
    os.environ.pop("LOOPTC_DISABLE", None)
    # The first compilation imports the back end, which no function should pay for.
    lt.kernel(lambda x: x + 1)(np.ones(2))
    try:
        verdict = _compare(entry, load(entry, clones), dynamic)
    except Exception as error:
        verdict = Verdict("bad entry", _headline(error), traceback.format_exc())
    connection.send(verdict)


def _compare(entry: Entry, function: Callable[..., Any], dynamic: bool) -> Verdict:
    """What this raises is a fault of the entry, and not of looptc."""
    kernel, seconds = lt.kernel(function, dynamic=dynamic), 0.0
    for seed in range(DRAWS):
        leaves, structure = flatten(entry.inputs(seed), {})
        plain_outcome = partial(_plain_outcome, function, structure)
        expected = plain_outcome(leaves)
        start = time.process_time()
        try:
            found = _outcome(kernel, structure, leaves)
        except Exception as error:
            return _verdict_on(error, max(seconds, time.process_time() - start))
        seconds = max(seconds, time.process_time() - start)
        if lines := call_differences(leaf_names(function, structure), found, expected, leaves, plain_outcome):
            return Verdict("WRONG", f"on draw {seed}, {lines[0]}", "\n".join(lines), seconds)
    return Verdict("agrees", compile_seconds=seconds)


def _outcome(function: Callable[..., Any], structure: Any, leaves: Sequence[Any]) -> Outcome:
    copies = with_copied_arrays(leaves)
    return Outcome(function(*structure.unflatten(copies)[0]), copies)


def _plain_outcome(function: Callable[..., Any], structure: Any, leaves: Sequence[Any]) -> Outcome:
    # Results often have a tail that is never written, and that is zero in compiled code.
    with mock.patch.multiple(np, empty=np.zeros, empty_like=np.zeros_like), np.errstate(all="ignore"):
        return _outcome(function, structure, leaves)


def _verdict_on(error: Exception, seconds: float) -> Verdict:
    """A refusal is one of looptc's own errors that names a line of the user's."""
    if isinstance(error, lt.Error) and _USERS_LINE.search(str(error)):
        return Verdict("refused", str(error).partition("\n")[0], str(error), seconds)
    return Verdict("internal error", _headline(error), "".join(traceback.format_exception(error)), seconds)


def _headline(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]
