"""Prepares a call that writes to an argument which shares memory with another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from looptc.graph.nodes import NDArray
from looptc.runtime.aliases import Alias, VectorView, windows_of
from looptc.runtime.gpu.views import DeviceView, side_by_side
from looptc.runtime.layouts import array_at
from looptc.runtime.mismatch import share_memory
from looptc.runtime.signature import ArrayArgument, Trace
from looptc.support.pytrees import flatten_tree, with_leaves


class _Copy:
    """A private vector that holds overlapping arrays as they lie in the caller's memory.

    The kernel may touch all of it, which it must not do to the gaps between the caller's elements.
    """

    def __init__(self, arrays: Sequence[NDArray], windows: Sequence[VectorView]) -> None:
        self.vector = np.zeros(max(window.stop for window in windows), arrays[0].dtype.newbyteorder("="))
        self._pairs = [(array, at.of(self.vector)) for array, at in zip(arrays, windows, strict=True)]
        for (array, view), window in zip(self._pairs, windows, strict=True):
            # A broadcast view is read-only.
            target = view[_once(window)]
            target.flags.writeable = True
            target[...] = array[_once(window)]

    def write_back(self) -> None:
        for array, view in self._pairs:
            if array.flags.writeable:
                array[...] = view

    def original(self, value: Any) -> Any:
        """A result that is a view of the vector, as the same view of the caller's memory."""
        if not (isinstance(value, np.ndarray) and np.may_share_memory(value, self.vector)):
            return value
        for array, view in self._pairs:
            if _is_same_view(value, view):
                return array
        low, high = byte_bounds(value)
        array, view = next(
            pair for pair in self._pairs if byte_bounds(pair[1])[0] <= low and high <= byte_bounds(pair[1])[1]
        )
        address = array.ctypes.data + value.ctypes.data - view.ctypes.data
        dtype = value.dtype if array.dtype.isnative else array.dtype
        is_writable = value.flags.writeable and array.flags.writeable
        return array_at(address, value.shape, dtype, value.strides, is_writable, array)


class _DeviceCopy:
    """The same on a device."""

    def __init__(self, arrays: Sequence[DeviceView], windows: Sequence[VectorView]) -> None:
        length = max(window.stop for window in windows)
        self.vector = DeviceView.empty(arrays[0].queue, [length], arrays[0].dtype)
        self._pairs = [
            (array[_once(at)], at.of(self.vector)[_once(at)])
            for array, at in zip(arrays, windows, strict=True)
        ]
        for array, view in self._pairs:
            view[...] = array

    def write_back(self) -> None:
        for array, view in self._pairs:
            if array.is_writable:
                array[...] = view

    def original(self, value: Any) -> Any:
        if not (isinstance(value, DeviceView) and value.owner is self.vector.owner):
            return value
        low, high = value.span
        array, view = next(pair for pair in self._pairs if pair[1].span[0] <= low and high <= pair[1].span[1])
        address, is_writable = array.address + value.address - view.address, array.is_writable
        return replace(
            array, address=address, layout=value.layout, is_writable=is_writable and value.is_writable
        )


def _once(window: VectorView) -> tuple[Any, ...]:
    """The subscript that takes one of a broadcast view's copies."""
    return *(slice(None if stride else 1) for stride in window.strides), ...


class SharedCall:
    """`leaves` has one array for each set of overlapping arguments, and `aliases` says what each becomes.

    A set that cannot be described is left as it is, for `check_overlap` to refuse.
    """

    def __init__(self, trace: Trace, leaves: Sequence[Any]) -> None:
        self.leaves = list(leaves)
        self.aliases: tuple[Alias, ...] = ()
        self._copies: list[_Copy | _DeviceCopy] = []
        for group in _overlapping(trace, leaves):
            arrays = [leaves[position] for position in group]
            is_on_device = isinstance(arrays[0], DeviceView)
            windows: Sequence[VectorView | None] | None
            if all(array is arrays[0] for array in arrays):
                source, windows = arrays[0], [None] * len(group)
            elif windows := windows_of(side_by_side(arrays) if is_on_device else arrays):
                self._copies.append((_DeviceCopy if is_on_device else _Copy)(arrays, windows))
                source = self._copies[-1].vector
            else:
                continue
            for position, window in zip(group, windows, strict=True):
                self.leaves[position] = source if position == group[0] else None
                self.aliases += (Alias(position, group[0], window),)

    def finish(self, result: Any) -> Any:
        for copy in self._copies:
            copy.write_back()
            result = with_leaves(result, {id(x): copy.original(x) for x in flatten_tree(result)[0]})
        return result


def arrays_among(trace: Trace, leaves: Sequence[Any]) -> list[Any]:
    """None stands for any other leaf. Of records and dates, native code has only the views that follow."""
    return [
        x if isinstance(own, ArrayArgument) else None for own, x in zip(trace.arguments, leaves, strict=False)
    ]


def repeated_arrays(leaves: Sequence[Any]) -> list[set[int]]:
    """The positions of each array that is passed more than once."""
    positions: dict[int, set[int]] = {}
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, np.ndarray | DeviceView):
            positions.setdefault(id(leaf), set()).add(position)
    return [group for group in positions.values() if len(group) > 1]


def _overlapping(trace: Trace, leaves: Sequence[Any]) -> list[list[int]]:
    """The sets of positions that a written argument joins, or that an `is` could find to be one array."""
    leaves = arrays_among(trace, leaves)
    groups = repeated_arrays(leaves) if trace.tests_identity else []
    for position in trace.overlap_guard.written:
        group = {other for other, leaf in enumerate(leaves) if share_memory(leaves[position], leaf)}
        joined = group.union(*(earlier for earlier in groups if earlier & group))
        groups = [earlier for earlier in groups if not earlier & group] + [joined]
    return [sorted(group) for group in groups if len(group) > 1]


def _is_same_view(first: NDArray, second: NDArray) -> bool:
    return first.__array_interface__ == second.__array_interface__
