"""NumPy arrays that only describe memory, so that NumPy's own rules on layouts and views apply to it."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from looptc.graph.nodes import DType, NDArray

# Speed depends on where an array starts within a page: that decides its cache lines and cache sets.
_PAGE_BYTES = 4096
# Each array of each call on a GPU needs a blank one, and a program has few layouts.
_REMEMBERED_LAYOUTS = 1024


def reach(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The offsets from an array's first element to its lowest byte, and to the one past its highest."""
    if 0 in shape:
        return 0, 0
    ends = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends) + itemsize


def blank(shape: Sequence[int], dtype: DType, strides: Sequence[int] | None = None) -> NDArray:
    """Read-only zeros, by default in C order. They take no memory, and are safe to print."""
    return _blank(tuple(shape), dtype, None if strides is None else tuple(strides))


@lru_cache(maxsize=_REMEMBERED_LAYOUTS)
def _blank(shape: tuple[int, ...], dtype: DType, strides: tuple[int, ...] | None) -> NDArray:
    strides = strides or tuple(prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
    low, high = reach(shape, strides, dtype.itemsize)
    return np.ndarray(shape, dtype, _zero_pages((high - low).bit_length()), -low, strides)


def placed(layouts: Sequence[NDArray], addresses: Sequence[int]) -> list[NDArray]:
    """Blank arrays that lie relative to each other as arrays at these addresses do."""
    spans = [
        [address + end for end in reach(layout.shape, layout.strides, layout.itemsize)]
        for layout, address in zip(layouts, addresses, strict=True)
    ]
    low = min(span[0] for span in spans)
    pages = _zero_pages((max(span[1] for span in spans) - low).bit_length())
    return [
        np.ndarray(layout.shape, layout.dtype, pages, address - low, layout.strides)
        for layout, address in zip(layouts, addresses, strict=True)
    ]


def copied_as_laid_out(arrays: Sequence[NDArray]) -> list[NDArray]:
    """Copies with the arrays' strides, alignment and writability, which overlap as the arrays do."""
    spans: list[list[int]] = []
    for low, high in sorted(byte_bounds(array) for array in arrays if array.size):
        if spans and low < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    rooms = [(low, high, np.empty(high - low + _PAGE_BYTES, np.uint8)) for low, high in spans]

    def copy_of(array: NDArray) -> NDArray:
        if not array.size:
            return array
        address = array.ctypes.data
        low, room = next((low, room) for low, high, room in rooms if low <= address < high)
        offset = (low - room.ctypes.data) % _PAGE_BYTES + address - low
        copy: NDArray = np.ndarray(array.shape, array.dtype, room, offset, array.strides)
        copy[...] = array
        copy.flags.writeable = array.flags.writeable
        return copy

    return [copy_of(array) for array in arrays]


def with_copied_arrays(leaves: Sequence[Any]) -> list[Any]:
    """A call's leaves, with its arrays `copied_as_laid_out`. One that is passed twice stays one."""
    arrays = {
        id(leaf): leaf
        for leaf in leaves
        if type(leaf) in (np.ndarray, np.memmap) and not leaf.dtype.hasobject
    }
    copies = dict(zip(arrays, copied_as_laid_out(list(arrays.values())), strict=True))
    return [copies.get(id(leaf), leaf) for leaf in leaves]


def array_at(
    address: int, shape: Sequence[int], dtype: DType, strides: Sequence[int], is_writable: bool, owner: object
) -> NDArray:
    """An array at an address, which keeps that memory's owner alive."""
    layout = {"shape": tuple(shape), "strides": tuple(strides), "typestr": dtype.str, "version": 3}
    return np.asarray(_Memory(owner, {**layout, "data": (address, not is_writable)})).view(dtype)


class _Memory:
    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self._owner = owner
        self.__array_interface__ = interface


@cache
def _zero_pages(bits: int) -> mmap.mmap:
    return mmap.mmap(-1, 1 << bits, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
