"""Remembers the winners of tuning, on disk.

Programs with one signature share a small JSON file, so one failed `open` shows that a program was never
tuned. The rest of the key is costly, and is worked out only when that file exists.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from looptc.runtime.cache.folder import file_in, read_private, write_atomically
from looptc.runtime.cache.keys import outline_key
from looptc.runtime.signature import ArrayArgument, Trace
from looptc.runtime.tensors import is_tensor
from looptc.runtime.threads import thread_pool
from looptc.schedule.analysis.choices import choices_of
from looptc.schedule.cpu.preferences import Preferences
from looptc.schedule.gpu.preferences import GpuPreferences
from looptc.schedule.preferences import AnyPreferences
from looptc.support.lock import COMPILER_LOCK
from looptc.support.pytrees import flatten
from looptc.targets.cpu import Cpu
from looptc.targets.gpu import Gpu

Call: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]

# A file keeps only its latest entries, so those of old versions go in time.
_MOST_ENTRIES = 64


class _Winner(NamedTuple):
    key: str
    sizes: str
    preferences: AnyPreferences


# What could not be written still serves this process.
_unsaved: dict[Path, list[_Winner]] = {}


class Winners:
    """One program's winners on one processor, for each set of sizes that it was tuned at."""

    def __init__(self, trace: Trace, processor: Cpu | Gpu) -> None:
        self._trace, self._processor, self._known_key = trace, processor, ""
        self.defaults: AnyPreferences = GpuPreferences() if isinstance(processor, Gpu) else Preferences()
        arrays = [argument for argument in trace.arguments if isinstance(argument, ArrayArgument)]
        signature = [(a.dtype.str, _fixed(a.shape), a.strides and _fixed(a.strides)) for a in arrays]
        self._file = file_in(
            "tuning", _digest(trace.graph.name, signature, *["gpu"] * isinstance(processor, Gpu))
        )

    def latest(self) -> AnyPreferences | None:
        return next((entry.preferences for entry in self._read() if entry.key == self._key), None)

    def at(self, call: Call) -> AnyPreferences | None:
        wanted = (self._key, _sizes(call))
        return next((entry.preferences for entry in self._read() if entry[:2] == wanted), None)

    def remember(self, call: Call, preferences: AnyPreferences) -> None:
        """Makes these preferences the latest."""
        new, old = _Winner(self._key, _sizes(call), preferences), self._read()
        entries = [new, *(entry for entry in old if entry[:2] != new[:2])][:_MOST_ENTRIES]
        if entries == old:
            return
        records = [{**entry._asdict(), "preferences": asdict(entry.preferences)} for entry in entries]
        try:
            write_atomically(self._file, json.dumps(records, indent=1).encode())
            _unsaved.pop(self._file, None)
        except OSError:
            _unsaved[self._file] = entries

    @property
    def _key(self) -> str:
        # Python 3.11's `cached_property` would take a lock of its own around this one, which can deadlock.
        with COMPILER_LOCK:
            threads = [thread_pool().size] if isinstance(self._processor, Cpu) else []
            self._known_key = self._known_key or outline_key(self._trace, self._processor, *threads)
            return self._known_key

    def _read(self) -> list[_Winner]:
        """Newest first. A file that is missing or damaged has no entries."""
        if self._file in _unsaved:
            return _unsaved[self._file]
        try:
            return [
                _Winner(record["key"], record["sizes"], replace(self.defaults, **record["preferences"]))
                for record in json.loads(read_private(self._file))
                if _are_choices(record["preferences"], self.defaults)
            ]
        except (OSError, ValueError, TypeError, KeyError, RecursionError):
            return []


def _are_choices(stored: object, defaults: AnyPreferences) -> bool:
    """Only values that the search could have chosen reach the scheduler. 4.0 and True are not ints."""
    return (
        isinstance(stored, dict)
        and stored.keys() == asdict(defaults).keys()
        and all(repr(value) in map(repr, choices_of(defaults)[name]) for name, value in stored.items())
    )


def _fixed(dims: Sequence[object]) -> list[int | None]:
    return [dim if isinstance(dim, int) else None for dim in dims]


def _sizes(call: Call) -> str:
    """An int argument counts as a size, since it may be a loop's bound."""
    leaves, structure = flatten(*call)
    described = (
        f"{leaf.dtype}{list(leaf.shape)} by {list(leaf.strides)}"
        if isinstance(leaf, np.ndarray)
        else f"{leaf.dtype}{list(leaf.shape)}"
        if is_tensor(leaf) and hasattr(leaf, "dtype") and hasattr(leaf, "shape")
        else str(leaf if isinstance(leaf, int | np.integer) else type(leaf).__name__)
        for leaf in leaves
    )
    return "; ".join([*described, str(structure.paths())])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
