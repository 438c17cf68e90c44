"""Compares functions under `lt.jit` with their plain Python, in a process for each repository."""

from __future__ import annotations

import copy
import faulthandler
import inspect
import io
import os
import signal
import time
import traceback
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import looptc as lt
from benchmarks.outside.catalogue import Entry
from benchmarks.outside.loading import make_importable, owner_and_name
from benchmarks.outside.observing import Record, faults, observe
from looptc.tools.view.explanation import Explanation

# Other data takes other branches, and a method finds what its earlier calls left.
CALLS = 5
SLOW_CALL_SECONDS = 10


@dataclass(frozen=True)
class Verdict:
    # "native", "partly" or "Python" if it agrees, and "refused" if a GPU cannot run all of it. Otherwise
    # "WRONG", "internal error", "crash", "timed out" or "bad entry".
    status: str
    cause: str = ""
    details: str = ""
    # The CPU time of the slowest call. The inputs are so small that nearly all of it is compilation.
    seconds: float = 0.0
    # Whether its authors compile it with Numba.
    is_under_numba: bool = False

    @property
    def is_sound(self) -> bool:
        return self.status in ("native", "partly", "Python", "refused")

    @property
    def is_failure(self) -> bool:
        return not self.is_sound or self.seconds > SLOW_CALL_SECONDS


def try_in_child(
    entries: Sequence[Entry], clones: Path, options: Mapping[str, Any], limit_seconds: float
) -> Iterator[tuple[Entry, Verdict]]:
    """The entries are of one repository, and `options` are `lt.jit`'s.

    After a crash or a time-out, a new process takes the rest.
    """
    context, waiting = get_context("spawn"), deque(entries)
    while waiting:
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(theirs, list(waiting), clones, options))
        child.start()
        theirs.close()
        try:
            while waiting and ours.poll(limit_seconds):
                verdict = ours.recv()
                yield waiting.popleft(), verdict
            if waiting:
                yield waiting.popleft(), Verdict("timed out", f"after {limit_seconds:g} s")
        except EOFError:
            child.join()
            code = child.exitcode
            cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            yield waiting.popleft(), Verdict("crash", cause)
        finally:
            child.kill()
            child.join()
            ours.close()


def _serve(
    connection: Connection, entries: Sequence[Entry], clones: Path, options: Mapping[str, Any]
) -> None:
    faulthandler.enable()
    warnings.simplefilter("ignore")
    os.environ["LOOPTC_CACHE_DIR"] = os.devnull
    os.environ.pop("LOOPTC_DISABLE", None)
    # The first compilation imports the back end, which no function should pay for.
    lt.kernel(lambda x: x + 1)(np.ones(2))
    make_importable(entries[0].repository, clones)
    for entry in entries:
        try:
            verdict = _compare(entry, options)
        except Exception as error:
            verdict = Verdict("bad entry", _headline(error), traceback.format_exc())
        connection.send(verdict)


def _compare(entry: Entry, options: Mapping[str, Any]) -> Verdict:
    """What this raises is a fault of the entry, and not of looptc."""
    owner, name = owner_and_name(entry)
    plain = getattr(owner, name)
    expected, refilled = (plain_records(plain, entry, filling) for filling in (0, 1))
    if all(record["error"] != "none" for record in expected):
        return Verdict("bad entry", expected[0]["error"])
    jitted, times, refusals = lt.jit(plain, **options), [], []

    def noting_refusals(*args: Any) -> Any:
        try:
            return jitted(*args)
        except (lt.TraceError, lt.LimitError) as error:
            refusals.append(error)
            raise

    # As under a decorator, a recursive call finds the new function.
    with mock.patch.object(owner, name, jitted):
        for call, args in enumerate(_calls(entry)):
            if expected[call]["error"] == "none":
                example = copy.deepcopy(args)
            start = time.process_time()
            found = observe(noting_refusals, args, call)
            times.append(time.process_time() - start)
            # Every call takes the simulator a while, and that is not compilation.
            seconds = max(times) - (min(times) if options["target"] == "cuda-sim" and call else 0)
            if refusals and options["target"] != "cpu":
                return Verdict("refused", str(refusals[0]).partition("\n")[0], str(refusals[0]), seconds)
            if lines := list(faults(found, expected[call], refilled[call])):
                cause = f"in call {call + 1}, {lines[0]}".partition("\n")[0]
                return Verdict("WRONG", cause, "\n".join(lines), seconds)
        # It comes last, since it may call the function.
        try:
            with redirect_stdout(io.StringIO()):
                verdict = _verdict_on(jitted.explain(*example), seconds)
            return replace(verdict, is_under_numba=_has_jit_decorator(plain))
        except Exception as error:
            return Verdict("internal error", _headline(error), traceback.format_exc(), seconds)


def _has_jit_decorator(function: Any) -> bool:
    lines = takewhile(lambda line: not line.lstrip().startswith("def "), inspect.getsourcelines(function)[0])
    return any("jit" in line for line in lines)


def _calls(entry: Entry) -> Iterator[tuple[Any, ...]]:
    """All the calls of a method are on the first object that is drawn."""
    kept = ()
    for seed in range(CALLS):
        np.random.seed(seed)
        args = entry.inputs(seed)
        kept = kept or args[: entry.is_method]
        yield *kept, *args[len(kept) :]


def plain_records(function: Any, entry: Entry, filling: int, calls: int = CALLS) -> list[Record]:
    def filled(make: Any) -> Any:
        def make_and_fill(*args: Any, **kwargs: Any) -> np.ndarray:
            array = make(*args, **kwargs)
            array.fill(filling)
            return array

        return make_and_fill

    with mock.patch.multiple(np, empty=filled(np.empty), empty_like=filled(np.empty_like)):
        return [observe(function, args, call) for call, args in enumerate(islice(_calls(entry), calls))]


def _verdict_on(explanation: Explanation, seconds: float) -> Verdict:
    if explanation.is_native:
        return Verdict("native", seconds=seconds)
    lines = explanation.lines
    reasons = [line.reason for line in lines if line.mark == "Python" and line.reason]
    # Most functions start with a line that is merely small.
    reason = min(reasons, key=lambda reason: "too little work" in reason)
    has_native = any(line.mark in ("native", "library") or "` is native" in line.reason for line in lines)
    cause = reason.partition("; `")[0].partition("\n")[0]
    return Verdict("partly" if has_native else "Python", cause, repr(explanation), seconds)


def _headline(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]
