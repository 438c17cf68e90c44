"""Prepares a call that writes to an argument which shares memory with another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from looptc.frontend.arguments import flatten_tree
from looptc.frontend.evaluation import NDArray
from looptc.frontend.overlap import Alias, Window, windows_of
from looptc.frontend.trace import ArrayArgument, Trace
from looptc.runtime.mismatch import share_memory


class _Copy:
    """A private vector that holds overlapping arrays as they lie in the caller's memory.

    The kernel may touch all of it, which it must not do to the gaps between the caller's elements.
    """

    def __init__(self, arrays: Sequence[NDArray], windows: Sequence[Window]) -> None:
        self.vector = np.zeros(max(window.stop for window in windows), arrays[0].dtype.newbyteorder("="))
        self._pairs = [(array, at.of(self.vector)) for array, at in zip(arrays, windows, strict=True)]
        for array, view in self._pairs:
            # A broadcast view is read-only, and one of its copies is enough.
            once = tuple(slice(None if stride else 1) for stride in view.strides)
            target = view[(*once, ...)]
            target.flags.writeable = True
            target[...] = array[(*once, ...)]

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
        layout = {"shape": value.shape, "strides": value.strides, "typestr": dtype.str, "version": 3}
        is_writable = value.flags.writeable and array.flags.writeable
        return np.asarray(_Memory(array, {**layout, "data": (address, not is_writable)}))


class _Memory:
    """Lets NumPy make an array at an address, and keeps that memory's owner alive."""

    def __init__(self, owner: NDArray, interface: dict[str, Any]) -> None:
        self._owner = owner
        self.__array_interface__ = interface


class SharedCall:
    """`leaves` has one array for each set of overlapping arguments, and `aliases` says what each becomes.

    A set that cannot be described is left as it is, for `check_overlap` to refuse.
    """

    def __init__(self, trace: Trace, leaves: Sequence[Any]) -> None:
        self.leaves = list(leaves)
        self.aliases: tuple[Alias, ...] = ()
        self._copies: list[_Copy] = []
        for group in _overlapping(trace, leaves):
            arrays = [leaves[position] for position in group]
            windows: Sequence[Window | None] | None
            if all(array is arrays[0] for array in arrays):
                source, windows = arrays[0], [None] * len(group)
            elif windows := windows_of(arrays):
                self._copies.append(_Copy(arrays, windows))
                source = self._copies[-1].vector
            else:
                continue
            for position, window in zip(group, windows, strict=True):
                self.leaves[position] = source if position == group[0] else None
                self.aliases += (Alias(position, group[0], window),)

    def finish(self, result: Any) -> Any:
        values, structure = flatten_tree(result)
        for copy in self._copies:
            copy.write_back()
            values = [copy.original(value) for value in values]
        return structure.unflatten(values)


def _overlapping(trace: Trace, leaves: Sequence[Any]) -> list[list[int]]:
    """The sets of positions that a written argument joins."""
    groups: list[set[int]] = []
    for position, argument in enumerate(trace.arguments):
        if isinstance(argument, ArrayArgument) and argument.written:
            group = {
                other
                for other, leaf in enumerate(leaves)
                if isinstance(leaf, np.ndarray) and share_memory(leaves[position], leaf)
            }
            joined = group.union(*(earlier for earlier in groups if earlier & group))
            groups = [earlier for earlier in groups if not earlier & group] + [joined]
    return [sorted(group) for group in groups if len(group) > 1]


def _is_same_view(first: NDArray, second: NDArray) -> bool:
    return first.__array_interface__ == second.__array_interface__
