"""Reads `__cuda_array_interface__`, by which Numba, PyCUDA and others describe an array on a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from operator import index
from typing import Any

import numpy as np

from looptc.graph.nodes import NDArray
from looptc.runtime.gpu.driver import Card, ordinal_at
from looptc.runtime.gpu.views import DeviceView, Loan, Queue
from looptc.runtime.layouts import blank

# The number of an empty array's card, since it has no address.
ANY_CARD = -1

_NAME = "__cuda_array_interface__"
# The newest version, and the first to say which stream may have work on the array.
_VERSION = 3


@dataclass(frozen=True)
class _Description:
    address: int
    layout: NDArray
    is_read_only: bool
    version: int
    stream: int | None


def is_offered_by(leaf: object) -> bool:
    """No `__getattr__` is run, since any static argument comes this way."""
    if not hasattr(type(leaf), _NAME):
        return bool(type(leaf).__dictoffset__) and isinstance(vars(leaf).get(_NAME), dict)
    try:
        # An object whose data may be on the host raises `AttributeError` when it is.
        return hasattr(leaf, _NAME)
    except Exception:
        # The next reading reports it, with the argument's name.
        return True


def ordinal_of(producer: Any) -> int:
    """The number of the GPU that the array is on, or `ANY_CARD`."""
    array = _read(producer)
    return _known(ordinal_at(array.address), array) if array.layout.size else ANY_CARD


def borrow(producer: Any, card: Card, queue: Queue) -> DeviceView:
    """A view that is ready on the queue.

    The producer's stream may end with the producer, so no result is allocated, and later freed, on it.
    """
    array, address = _read(producer), 0
    if array.layout.size:
        address = _known(card.address_for_kernels(array.address), array)
        if array.stream is not None:
            card.order(array.stream, queue.stream)
        elif array.version < _VERSION:
            card.wait_for_all()
    return DeviceView(queue, address, array.layout, Loan(producer, None), not array.is_read_only)


def _known(answer: int | None, array: _Description) -> int:
    if answer is None:
        raise BufferError(f"its address {array.address:#x} is not in memory that CUDA knows, in this context")
    return answer


def _read(producer: Any) -> _Description:
    entries = dict(getattr(producer, _NAME))
    if missing := sorted({"shape", "typestr", "data", "version"} - entries.keys()):
        raise BufferError(f"its `{_NAME}` lacks {', '.join(map(repr, missing))}")
    version, stream, dtype = index(entries["version"]), entries.get("stream"), np.dtype(entries["typestr"])
    if version > _VERSION:
        raise BufferError(f"its `{_NAME}` is of version {version}, and looptc reads up to {_VERSION}")
    if entries.get("mask") is not None:
        raise BufferError("it has a mask")
    if stream is not None and (stream := index(stream)) <= 0:
        raise BufferError(f"{stream} is not a stream that `{_NAME}` allows")
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise BufferError(f"its type {dtype.str} is not a number in the machine's byte order")
    shape, strides = [*map(index, entries["shape"])], entries.get("strides")
    if min(shape, default=0) < 0 or (strides is not None and len(strides) != len(shape)):
        raise BufferError(f"the shape {tuple(shape)} and the strides {strides} do not describe an array")
    address, is_read_only = entries["data"]
    layout = blank(shape, dtype, None if strides is None else [*map(index, strides)])
    # Before version 2, an empty array's address could be anything.
    return _Description(index(address) if layout.size else 0, layout, bool(is_read_only), version, stream)
