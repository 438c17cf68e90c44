"""Arguments that share memory, described as views of one array so that the tracer orders their accesses."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import gcd, prod
from typing import Any

import numpy as np

from looptc.graph.nodes import NDArray


@dataclass(frozen=True)
class VectorView:
    """A view of a vector. `lowest` is the element at its lowest address, and `strides` count elements."""

    lowest: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def is_nested(self) -> bool:
        """Whether slices and a reshape can make it. That holds for any slice or transpose of an array."""
        spans = zip(self._axes[1:], self._units, strict=False)
        return all((self.shape[k] - 1) * abs(self.strides[k]) < unit for k, unit in spans)

    @property
    def stop(self) -> int:
        """The length that the vector needs, which includes the gap after the view's last row."""
        return self.lowest + prod(self._frame)

    def of(self, vector: Any) -> Any:
        axes = self._axes
        steps = [abs(self.strides[k]) // unit for k, unit in zip(axes, self._units, strict=True)]
        key = [slice(0, (self.shape[k] - 1) * step + 1, step) for k, step in zip(axes, steps, strict=True)]
        view = vector[self.lowest : self.stop].reshape(self._frame)[(*key, 0, ...)]
        view = view.transpose([axes.index(k) for k in sorted(axes)])
        turns = [
            slice(None, None, 1 if stride > 0 else -1) if k in axes else None
            for k, stride in enumerate(self.strides)
        ]
        view = view[(*turns, ...)]
        return view if view.shape == self.shape else np.broadcast_to(view, self.shape)

    @property
    def _axes(self) -> list[int]:
        """The axes that move through memory, the longest stride first."""
        moving = [k for k, stride in enumerate(self.strides) if stride and self.shape[k] > 1]
        return sorted(moving, key=lambda k: -abs(self.strides[k]))

    @property
    def _units(self) -> list[int]:
        return list(accumulate((abs(self.strides[k]) for k in self._axes), gcd))

    @property
    def _frame(self) -> tuple[int, ...]:
        """The shape of the dense array that the view is a slice of."""
        units = self._units
        if not units:
            return (1,)
        return self.shape[self._axes[0]], *(outer // inner for outer, inner in pairwise(units)), units[-1]


@dataclass(frozen=True)
class Alias:
    """The leaf at `position` is the array at `source`, or a `window` on it."""

    position: int
    source: int
    window: VectorView | None

    def of(self, source: Any) -> Any:
        return source if self.window is None else self.window.of(source)


def call_key(structure: Hashable, aliases: tuple[Alias, ...]) -> Hashable:
    """What tells one way of passing the arguments from another."""
    return (structure, aliases) if aliases else structure


def windows_of(arrays: Sequence[NDArray]) -> list[VectorView] | None:
    """The arrays as windows on one vector, if their types and addresses allow it."""
    size = arrays[0].itemsize
    lows = [np.lib.array_utils.byte_bounds(array)[0] for array in arrays]
    windows = []
    for array, low in zip(arrays, lows, strict=True):
        strides = [stride * (extent > 1) for stride, extent in zip(array.strides, array.shape, strict=True)]
        if array.dtype != arrays[0].dtype or any(bytes_ % size for bytes_ in (low - min(lows), *strides)):
            return None
        windows.append(VectorView((low - min(lows)) // size, array.shape, tuple(x // size for x in strides)))
    return windows if all(window.is_nested for window in windows) else None
