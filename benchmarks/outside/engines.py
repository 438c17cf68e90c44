"""The two processes that time a listed function: one under `lt.jit`, and one as its authors have it."""

from __future__ import annotations

import sys
import time
import warnings
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import optree

import looptc as lt
from benchmarks.catalogue import Workload
from benchmarks.engines import OURS, Call
from benchmarks.outside.catalogue import Entry
from benchmarks.outside.inputs import GROWTH_VARIABLE
from benchmarks.outside.loading import make_importable, owner_and_name
from benchmarks.outside.observing import faults, observe
from benchmarks.outside.trial import plain_records
from benchmarks.process import EngineProcess, serve
from benchmarks.timing import SelfTimed

THEIRS = "their own"


@dataclass(frozen=True, kw_only=True)
class Job(Workload):
    """`file` is the folder of clones."""

    entry: Entry


class OutsideProcess(EngineProcess):
    server = "benchmarks.outside.engines"
    settings = ((GROWTH_VARIABLE, "10"),)


class _OutsideCall(SelfTimed):
    """Each call has fresh copies of the arrays, and the same other objects."""

    def __init__(self, entry: Entry, is_ours: bool) -> None:
        self._entry, (self._owner, self._name) = entry, owner_and_name(entry)
        self._plain = getattr(self._owner, self._name)
        self._function = lt.jit(self._plain) if is_ours else self._plain
        self._arguments = self._inputs()

    def _inputs(self) -> tuple[Any, ...]:
        np.random.seed(0)
        return self._entry.inputs(0)

    def __call__(self) -> None:
        self.seconds()

    def seconds(self) -> float:
        copies = optree.tree_map(lambda x: x.copy("K") if type(x) is np.ndarray else x, self._arguments)
        # As under a decorator, a recursive call finds the new function.
        with mock.patch.object(self._owner, self._name, self._function):
            start = time.perf_counter()
            self._function(*copies)
            return time.perf_counter() - start

    def verdict(self) -> tuple[str | None, int]:
        """What is wrong with ours, and whether theirs is Numba's."""
        if self._function is self._plain:
            return None, type(self._plain).__module__.startswith("numba")
        expected, refilled = (plain_records(self._plain, self._entry, filling, 1)[0] for filling in (0, 1))
        return next(faults(observe(self._function, self._inputs(), 0), expected, refilled), None), False


@cache
def _import_once(listed_in: str, clones: Path, is_ours: bool) -> None:
    make_importable(Entry(listed_in, "", "").repository, clones, with_numba=not is_ours)


def _prepare(is_ours: bool, job: Workload) -> Call:
    # The process starts with a trivial workload. Its own `Job` is in `__main__`, and so another class.
    if not hasattr(job, "entry"):
        return partial(lt.jit(job.function()) if is_ours else job.function(), *job.inputs())
    _import_once(job.entry.listed_in, job.file, is_ours)
    return _OutsideCall(job.entry, is_ours)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(partial(_prepare, sys.argv[1] == OURS), Connection(int(sys.argv[2])))
