"""A variant's machine code as a cache entry: a JSON header, and then the bytes that it counts."""

from __future__ import annotations

import builtins
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from looptc import errors
from looptc.codegen.kernel import CheckSite
from looptc.runtime.cache import store
from looptc.runtime.cache.keys import ProgramKey
from looptc.runtime.plan import Binary
from looptc.symbolic.index import Atom, Compound, Index
from looptc.targets.cpu import CACHE_LINE

_LENGTH_BYTES = 8


def cached_binary(key: ProgramKey, build: Callable[[], Binary]) -> Binary:
    if (stored := store.read(key.name)) is not None:
        return _decode(stored, key)
    binary = build()
    store.write(key.name, *_encode(binary, key))
    return binary


def _encode(binary: Binary, key: ProgramKey) -> list[bytes | memoryview]:
    """The trace supplies its own arrays again. Only those that the compiler made are stored."""
    parts: list[bytes | memoryview] = [binary.text.encode(), binary.code]
    positions = {id(array): position for position, array in enumerate(key.arrays)}
    constants: list[object] = []
    for array in binary.constants:
        constants.append(positions.get(id(array), [array.dtype.str, array.shape]))
        if id(array) not in positions:
            parts.append(array.reshape(-1).view(np.uint8).data)
    header = {
        "lengths": [len(part) for part in parts],
        "exports": binary.exports,
        "is_parallel": binary.is_parallel,
        "constants": constants,
        "symbols": binary.symbols,
        "sizes": [_index_data(size) for size in (binary.shared_bytes, binary.worker_bytes, binary.work)],
        "checks": [_site_data(site, key) for site in binary.checks],
    }
    text = json.dumps(header).encode()
    return [len(text).to_bytes(_LENGTH_BYTES), text, *parts]


def _decode(stored: memoryview, key: ProgramKey) -> Binary:
    end = _LENGTH_BYTES + int.from_bytes(stored[:_LENGTH_BYTES])
    header = json.loads(bytes(stored[_LENGTH_BYTES:end]))
    parts = _cut(stored[end:], header["lengths"])
    text, code = str(next(parts), "utf-8"), bytes(next(parts))
    constants = [
        key.arrays[which] if isinstance(which, int) else _array(next(parts), *which)
        for which in header["constants"]
    ]
    shared_bytes, worker_bytes, work = map(_index, header["sizes"])
    return Binary(
        text=text,
        code=code,
        exports=tuple(header["exports"]),
        is_parallel=header["is_parallel"],
        constants=tuple(constants),
        symbols=tuple(header["symbols"]),
        shared_bytes=shared_bytes,
        worker_bytes=worker_bytes,
        checks=tuple(_site(key, *site) for site in header["checks"]),
        work=work,
    )


def _cut(stored: memoryview, lengths: list[int]) -> Iterator[memoryview]:
    for length in lengths:
        yield stored[:length]
        stored = stored[length:]


def _array(data: memoryview, dtype: str, shape: list[int]) -> np.ndarray[Any, Any]:
    room = np.empty(len(data) + CACHE_LINE, np.uint8)
    aligned = room[-room.ctypes.data % CACHE_LINE :][: len(data)]
    aligned[:] = data
    return aligned.view(dtype).reshape(shape)


def _index_data(index: Index) -> object:
    return [
        [factor, *(a if isinstance(a, str) else [a.kind, *map(_index_data, (a.left, a.right))] for a in term)]
        for term, factor in index.terms.items()
    ]


def _index(data: Any) -> Index:
    def atom(part: Any) -> Atom:
        return part if isinstance(part, str) else Compound(part[0], _index(part[1]), _index(part[2]))

    return Index({tuple(map(atom, term)): factor for factor, *term in data})


def _site_data(site: CheckSite, key: ProgramKey) -> list[object]:
    data: list[object] = [site.axis, None if site.where is None else key.locations.index(site.where)]
    if site.failure is None:
        return data
    error, message = site.failure
    return [
        *data,
        key.classes.index(error) if error in key.classes else error.__name__,
        message,
        isinstance(message, errors.Explained),
    ]


def _site(
    key: ProgramKey,
    axis: int,
    line: int | None,
    error: int | str | None = None,
    message: str = "",
    is_ours: bool = False,
) -> CheckSite:
    where = None if line is None else key.locations[line]
    if error is None:
        return CheckSite(axis, where)
    # An error that is not in the trace is one that the compiler chose.
    kind = key.classes[error] if isinstance(error, int) else (vars(builtins) | vars(errors))[error]
    return CheckSite(axis, where, (kind, errors.Explained(message) if is_ours else message))
