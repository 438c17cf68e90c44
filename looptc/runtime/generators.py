"""The state of the real random generators as arrays, which compiled code takes as written arguments.

No layout is assumed. It is found in a scratch object whose state is known, and is None if it is not there.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from looptc.graph.nodes import NDArray
from looptc.runtime.layouts import array_at

# Making the arrays takes some microseconds, so those of the latest generators are kept.
_REMEMBERED = 64


class EngineMemory(NamedTuple):
    """See `codegen/random/engines.py`."""

    words: NDArray
    cursor: NDArray


def state_arrays(engine: Any) -> EngineMemory:
    """Copies, through the public interface, for a bit generator or a `random.Random`."""
    if not hasattr(engine, "capsule"):
        *keys, position = engine.getstate()[1]
        return EngineMemory(np.array(keys, np.uint32), np.array([position], np.uint32))
    state = engine.state
    inner = state["state"]
    if "key" in inner:
        return EngineMemory(inner["key"], np.array([inner["pos"]], np.uint32))
    halves = [x >> shift & 2**64 - 1 for x in inner.values() for shift in (0, 64)] if "inc" in inner else None
    cursor = np.array([state["has_uint32"], state["uinteger"]], np.uint32)
    return EngineMemory(np.array(halves or inner["state"], np.uint64), cursor)


def _offset(owner: object, contents: bytes) -> int | None:
    memory = ctypes.string_at(id(owner), type(owner).__basicsize__)
    return memory.find(contents) if memory.count(contents) == 1 else None


@cache
def layout_of(kind: type) -> tuple[tuple[int, NDArray], ...] | None:
    """Where each array lies in an object, and an example of it. It must be the same in two states."""
    found = []
    for count in (77, 333):
        scratch = kind(count)
        if hasattr(scratch, "capsule"):
            np.random.Generator(scratch).random(count, np.float32)
        else:
            scratch.getrandbits(32 * count)
        arrays = state_arrays(scratch)
        found.append([_offset(scratch, x.tobytes()) for x in arrays])
    offsets = [offset for offset, again in zip(*found, strict=True) if offset is not None and offset == again]
    return tuple(zip(offsets, arrays, strict=True)) if len(offsets) == len(arrays) else None


@lru_cache(maxsize=_REMEMBERED)
def memory_of(engine: Any) -> EngineMemory:
    layout = layout_of(engine.__class__)
    assert layout is not None
    return EngineMemory(*(_inside(engine, offset, example) for offset, example in layout))


def _inside(owner: object, offset: int, like: NDArray) -> NDArray:
    return array_at(id(owner) + offset, like.shape, like.dtype, like.strides, True, owner)


@cache
def spare_offset() -> int | None:
    scratch = np.random.RandomState(1)
    scratch.standard_normal()
    return _offset(scratch, struct.pack("i4xd", 1, scratch.get_state(legacy=False)["gauss"]))


@lru_cache(maxsize=_REMEMBERED)
def spare_of(legacy: np.random.RandomState) -> NDArray:
    """The gaussian that is left of a pair, after a flag that says if there is one."""
    offset = spare_offset()
    assert offset is not None
    return _inside(legacy, offset, np.empty(2))


class SpareGaussian:
    """The same for a `random.Random`, whose attribute is moved into `array` while it is held."""

    def __init__(self, owner: Any) -> None:
        self._owner, self.array = owner, np.zeros(2)

    def acquire(self) -> None:
        value, self._owner.gauss_next = self._owner.gauss_next, None
        self.array[0], self.array[1] = value is not None, 0.0 if value is None else value

    def release(self) -> None:
        has_value, value = self.array.tolist()
        self._owner.gauss_next = value if has_value else None


spare_gaussian_of = lru_cache(maxsize=_REMEMBERED)(SpareGaussian)


def holding(native: Callable[..., Any], positions: Sequence[int]) -> Callable[..., Any]:
    """Holds the locks among the leaves during a call. All threads take them in one order."""

    def with_one(*leaves: Any) -> Any:
        (lock := leaves[positions[0]]).acquire()
        try:
            return native(*leaves)
        finally:
            lock.release()

    def with_several(*leaves: Any) -> Any:
        held = []
        try:
            for lock in sorted({leaves[k] for k in positions}, key=id):
                lock.acquire()
                held.append(lock)
            return native(*leaves)
        finally:
            for lock in held:
                lock.release()

    return with_one if len(positions) == 1 else with_several
