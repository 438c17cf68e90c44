"""Arrays in a device's memory, with the few of NumPy's operations that a call needs around its kernels."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import gcd, prod
from typing import Any

import numpy as np

from looptc.errors import DeviceError, explain
from looptc.graph.nodes import DType, NDArray
from looptc.graph.views import ReadOnlyOp, Reshaped, SizeOf, ViewOp
from looptc.runtime.abi import hide_from_collector
from looptc.runtime.gpu.copies import copy_elements
from looptc.runtime.gpu.device import Device
from looptc.runtime.layouts import blank, placed, reach

# Far past any card's memory, and well within the address space that describes an array.
_LARGEST_BYTES = 1 << 44


@dataclass(frozen=True)
class Queue:
    """A stream of a device. `keeper` is another library's object, without which the stream may be gone."""

    device: Device
    stream: int
    keeper: object = field(default=None, compare=False)


class DeviceMemory:
    """What a view points into. It is let go when nothing refers to it.

    Between calls, any work of looptc's on it is on `queue`, or is done if that is None.
    """

    queue: Queue | None

    # Whether another library may have work on it, on a stream that looptc does not know.
    is_shared = False
    # What must be waited for first, because queued work may still be using the memory.
    waits: set[Callable[[], None]]


def _wait_for(waits: set[Callable[[], None]]) -> None:
    for wait in waits:
        wait()


class Allocation(DeviceMemory):
    """looptc's own memory, which is freed in its stream's order."""

    queue: Queue

    def __init__(self, queue: Queue, address: int) -> None:
        self.queue, self.address, self.waits, self._is_held = queue, address, set(), True
        hide_from_collector(self)

    def release(self) -> None:
        if self._is_held:
            self._is_held = False
            _wait_for(self.waits)
            self.queue.device.free(self.address, self.queue.stream)

    # `weakref.finalize` would take as long as a launch.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self.release()

    @staticmethod
    def of(queue: Queue, size: int) -> Allocation:
        _require_possible(size)
        return Allocation(queue, queue.device.allocate(size, queue.stream))


class Loan(DeviceMemory):
    """The memory of `lender`, another library's array. `queue` is where that library worked, if it said."""

    def __init__(self, lender: object, queue: Queue | None, capsule: object = None) -> None:
        self.lender, self.queue, self.waits, self._capsule = lender, queue, set(), capsule
        # A finaliser runs before the attributes are dropped, which is all that letting go takes.
        weakref.finalize(self, _wait_for, self.waits).atexit = False


@dataclass(frozen=True, eq=False, repr=False)
class DeviceView:
    """`layout` is a blank array with the view's shape, type and strides. `owner` keeps the memory alive.

    Its contents are ready for work on `queue`, where its own copies run too.
    """

    queue: Queue
    address: int
    layout: NDArray
    owner: DeviceMemory
    is_writable: bool = True

    @staticmethod
    def empty(queue: Queue, shape: Sequence[int], dtype: DType) -> DeviceView:
        return DeviceView.of(Allocation.of(queue, prod(shape) * dtype.itemsize), shape, dtype)

    @staticmethod
    def of(memory: Allocation, shape: Sequence[int], dtype: DType) -> DeviceView:
        return DeviceView(memory.queue, memory.address, blank(shape, dtype), memory)

    @staticmethod
    def uploaded(queue: Queue, array: NDArray) -> DeviceView:
        """A copy without gaps. An axis that is dense, or broadcast, stays so."""
        if array.flags.c_contiguous:
            strides, data = None, array.reshape(-1).view(np.uint8)
        else:
            strides = _packed_strides(array)
            data = np.empty(reach(array.shape, strides, array.itemsize)[1], np.uint8)
            np.ndarray(array.shape, array.dtype, data, 0, strides)[...] = array
        memory = Allocation.of(queue, data.size)
        if data.size:
            queue.device.copy_in(memory.address, data, queue.stream)
        return DeviceView(queue, memory.address, blank(array.shape, array.dtype, strides), memory)

    def downloaded(self) -> NDArray:
        """A new C-ordered array, once the queue's work is done."""
        low, high = self.span
        if high - low > self.layout.nbytes:
            return self.copy().downloaded()
        array = np.empty(self.shape, self.dtype)
        is_direct = self.layout.flags.c_contiguous
        data = array.reshape(-1).view(np.uint8) if is_direct else np.empty(high - low, np.uint8)
        if array.size:
            self.queue.device.copy_out(data, low, self.queue.stream)
        if not is_direct:
            array[...] = np.ndarray(self.shape, self.dtype, data, self.address - low, self.layout.strides)
        return array

    def contiguous(self) -> DeviceView:
        return self if self.layout.flags.c_contiguous else self.copy()

    def copy(self) -> DeviceView:
        copy = DeviceView.empty(self.queue, self.shape, self.dtype)
        copy[...] = self
        return copy

    @property
    def span(self) -> tuple[int, int]:
        """The lowest byte's address, and the one past the highest."""
        low, high = reach(self.shape, self.layout.strides, self.dtype.itemsize)
        return self.address + low, self.address + high

    @property
    def is_aligned(self) -> bool:
        """Whether each element's address is a multiple of its size, without which a kernel faults."""
        return not gcd(self.address, *self.layout.strides) % self.dtype.itemsize

    def viewed(self, take: Callable[[NDArray], NDArray]) -> DeviceView:
        view = take(self.layout)
        return replace(self, address=self.address + view.ctypes.data - self.layout.ctypes.data, layout=view)

    def after(self, view_op: ViewOp, size_of: SizeOf) -> DeviceView:
        """What the operation gives in NumPy. Only a reshape can copy."""
        if isinstance(view_op, Reshaped):
            return (self.contiguous() if view_op.is_ravel else self).reshape([*map(size_of, view_op.shape)])
        view = self.viewed(lambda array: view_op.replay(array, size_of))
        return replace(view, is_writable=False) if isinstance(view_op, ReadOnlyOp) else view

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.layout.shape)

    @property
    def dtype(self) -> DType:
        dtype: DType = self.layout.dtype
        return dtype

    def item(self) -> Any:
        return self.downloaded().item()

    # An output may say which of several results a call has.
    def __index__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __getitem__(self, key: Any) -> DeviceView:
        return self.viewed(lambda array: array[key])

    def __setitem__(self, key: Any, value: DeviceView) -> None:
        target = self[key]
        pair = (target.address, target.layout), (value.address, value.layout)
        copy_elements(self.queue.device, self.queue.stream, *pair)

    def transpose(self, axes: Sequence[int]) -> DeviceView:
        return self.viewed(lambda array: array.transpose(axes))

    def reshape(self, shape: Sequence[int]) -> DeviceView:
        try:
            return self.viewed(lambda array: array.reshape(shape, copy=False))
        except ValueError:
            return self.copy().viewed(lambda array: array.reshape(shape))

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if function is not np.broadcast_to:
            return NotImplemented
        return replace(self.viewed(lambda array: function(array, *args[1:], **kwargs)), is_writable=False)


def dense_layout(shape: Sequence[int], dtype: DType) -> NDArray:
    """That of a new array."""
    _require_possible(prod(shape) * dtype.itemsize)
    return blank(shape, dtype)


def _require_possible(size: int) -> None:
    if size > _LARGEST_BYTES:
        cause = f"there is not enough device memory for {size:,} bytes"
        raise DeviceError(explain(cause, "Use smaller arrays."))


def side_by_side(views: Sequence[DeviceView]) -> list[NDArray]:
    """Blank arrays that overlap as the views do. The views must be near each other."""
    return placed([view.layout for view in views], [view.address for view in views])


def _packed_strides(array: NDArray) -> list[int]:
    strides = [stride if stride in (0, array.itemsize) else 0 for stride in array.strides]
    step = reach(array.shape, strides, array.itemsize)[1]
    for axis in sorted(range(array.ndim), key=lambda axis: abs(array.strides[axis])):
        if strides[axis] != array.strides[axis]:
            strides[axis], step = step, step * array.shape[axis]
    return strides
