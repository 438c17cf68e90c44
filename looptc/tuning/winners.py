"""Remembers the winners of tuning, on disk.

Programs with one signature share a small JSON file, so one failed `open` shows that a program was never
tuned. The rest of the key is costly, and is worked out only when that file exists.
"""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import islpy
import llvmlite
import numpy as np
import platformdirs

from looptc.frontend.arguments import flatten
from looptc.frontend.trace import ArrayArgument, Trace
from looptc.ir.loops import LoopProgram
from looptc.runtime.lock import COMPILER_LOCK
from looptc.runtime.threads import thread_pool
from looptc.schedule.automatic.preferences import CHOICES, Preferences
from looptc.target import Cpu
from looptc.view.text import program_text

Call: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]

# A file keeps only its latest entries, so those of old versions go in time.
_MOST_ENTRIES = 64


class _Entry(NamedTuple):
    key: str
    sizes: str
    preferences: Preferences


# What could not be written still serves this process.
_unsaved: dict[Path, list[_Entry]] = {}


class Winners:
    """One program's winners on one processor, for each set of sizes that it was tuned at."""

    def __init__(self, trace: Trace, loops: LoopProgram, cpu: Cpu) -> None:
        self._loops, self._cpu = loops, cpu
        arrays = [argument for argument in trace.arguments if isinstance(argument, ArrayArgument)]
        signature = [(a.dtype.str, _fixed(a.shape), a.strides and _fixed(a.strides)) for a in arrays]
        self._file = _cache_folder() / "tuning" / f"{_digest(loops.name, signature)}.json"

    def latest(self) -> Preferences | None:
        return next((entry.preferences for entry in self._read() if entry.key == self._key), None)

    def at(self, call: Call) -> Preferences | None:
        wanted = (self._key, _sizes(call))
        return next((entry.preferences for entry in self._read() if entry[:2] == wanted), None)

    def remember(self, call: Call, preferences: Preferences) -> None:
        """Makes these preferences the latest."""
        new, old = _Entry(self._key, _sizes(call), preferences), self._read()
        entries = [new, *(entry for entry in old if entry[:2] != new[:2])][:_MOST_ENTRIES]
        if entries == old:
            return
        records = [{**entry._asdict(), "preferences": asdict(entry.preferences)} for entry in entries]
        try:
            _write_atomically(self._file, json.dumps(records, indent=1))
            _unsaved.pop(self._file, None)
        except OSError:
            _unsaved[self._file] = entries

    @cached_property
    def _key(self) -> str:
        with COMPILER_LOCK:
            text, threads = program_text(self._loops), thread_pool().size
        return _digest(text, self._loops.strict_fp, _code_version(), self._cpu, threads)

    def _read(self) -> list[_Entry]:
        """Newest first. A file that is missing or damaged has no entries."""
        if self._file in _unsaved:
            return _unsaved[self._file]
        try:
            return [
                _Entry(record["key"], record["sizes"], Preferences(**record["preferences"]))
                for record in json.loads(self._file.read_bytes())
                if _are_choices(record["preferences"])
            ]
        except (OSError, ValueError, TypeError, KeyError, RecursionError):
            return []


def _are_choices(stored: object) -> bool:
    """Only values that the search could have chosen reach the scheduler. 4.0 and True are not ints."""
    return (
        isinstance(stored, dict)
        and stored.keys() == asdict(Preferences()).keys()
        and all(
            repr(value) in map(repr, CHOICES.get(name, [getattr(Preferences, name)]))
            for name, value in stored.items()
        )
    )


def _cache_folder() -> Path:
    if chosen := os.environ.get("LOOPTC_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    try:
        return platformdirs.user_cache_path("looptc", appauthor=False)
    except RuntimeError:
        # The user has no home folder. Nothing can be read or made under this path.
        return Path(os.devnull)


def _write_atomically(file: Path, text: str) -> None:
    for folder in (file.parent.parent, file.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(suffix=".partial", dir=file.parent)
    try:
        with open(handle, "w", encoding="utf-8") as stream:
            stream.write(text)
        os.replace(temporary, file)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


@cache
def _code_version() -> str:
    """Changes with any edit to the compiler, which a release number would not."""
    sources = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        with suppress(OSError):
            sources.update(file.read_bytes())
    return _digest(sources.hexdigest(), llvmlite.__version__, islpy.__version__)


def _fixed(dims: Sequence[object]) -> list[int | None]:
    return [dim if isinstance(dim, int) else None for dim in dims]


def _sizes(call: Call) -> str:
    """An int argument counts as a size, since it may be a loop's bound."""
    leaves, structure = flatten(*call)
    described = (
        f"{leaf.dtype}{list(leaf.shape)} by {list(leaf.strides)}"
        if isinstance(leaf, np.ndarray)
        else str(leaf if isinstance(leaf, int | np.integer) else type(leaf).__name__)
        for leaf in leaves
    )
    return "; ".join([*described, str(structure.paths())])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
