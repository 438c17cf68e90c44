"""Checksummed entries of compiled code. When they pass a limit, those unused for longest go."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.runtime import abi
from looptc.runtime.cache.folder import entries, file_in, read_private, write_atomically
from looptc.runtime.cache.version import versioned_key
from looptc.targets.cpu import host_cpu

# A kernel takes tens of kilobytes, but a model's packed weights can take tens of megabytes.
MOST_BYTES = 512 << 20
# Every write lists the folder, and this many entries take a few milliseconds.
MOST_ENTRIES = 2048
# No one entry may push out more than this share of the others.
_LARGEST_SHARE = 4

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read(key: str) -> memoryview | None:
    """None unless the entry is there and whole."""
    file = file_in("code", key)
    try:
        stored = memoryview(read_private(file))
    except OSError:
        return None
    if stored[:_CHECKSUM_BYTES] != _checksum(key, stored[_CHECKSUM_BYTES:]):
        return None
    with suppress(OSError):
        os.utime(file)
    return stored[_CHECKSUM_BYTES:]


def write(key: str, *parts: bytes | memoryview) -> None:
    """Stores the parts end to end, if the folder allows."""
    if sum(map(len, parts)) * _LARGEST_SHARE <= MOST_BYTES:
        with suppress(OSError):
            write_atomically(file_in("code", key), _checksum(key, *parts), *parts)
            _trim()


def remembered(build: Callable[[], bytes], *key_parts: object) -> bytes:
    """The parts' `repr`s must hold all that `build` depends on, beyond the compiler itself."""
    key = versioned_key(*key_parts)
    if (stored := read(key)) is not None:
        return bytes(stored)
    code = build()
    write(key, code)
    return code


def runtime_code(*definitions: Callable[[Module], None]) -> bytes:
    """The object code of some of the runtime's own functions."""

    def build() -> bytes:
        module = Module(architecture=host_cpu().architecture)
        for define in definitions:
            define(module)
        return engine.object_code(str(module), host_cpu())

    return remembered(build, [(define.__module__, define.__name__) for define in definitions], host_cpu())


def load_runtime(
    definitions: Iterable[Callable[[Module], None]],
    exports: Sequence[str],
    imports: Mapping[str, int] | None = None,
) -> dict[str, int]:
    """The addresses of `exports`. The code stays for as long as the process."""
    library = engine.load(runtime_code(*definitions), exports, imports)
    abi.keep_forever(library)
    return {name: library.address(name) for name in exports}


def _checksum(key: str, *parts: bytes | memoryview) -> bytes:
    """It covers the key, so that an entry under another's name is damaged too."""
    digest = hashlib.sha256(key.encode())
    for part in parts:
        digest.update(part)
    return digest.digest()


def _trim() -> None:
    room = MOST_BYTES
    newest_first = sorted(entries("code"), key=lambda entry: -entry[1].st_mtime_ns)
    for count, (path, status) in enumerate(newest_first, 1):
        room -= status.st_size
        if room < 0 or count > MOST_ENTRIES:
            with suppress(OSError):
                os.unlink(path)
