"""Reads and writes DLPack's capsules. The structures are those of `dlpack.h`."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np

from looptc.graph.dtypes import BFLOAT16
from looptc.graph.nodes import NDArray
from looptc.runtime import abi
from looptc.runtime.gpu.views import DeviceView, Loan, Queue
from looptc.runtime.layouts import array_at, blank

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13

_VERSION = (1, 0)
_LEGACY_NAME, _VERSIONED_NAME = b"dltensor", b"dltensor_versioned"
_READ_ONLY, _IS_COPY = 1, 2
_UNSIGNED, _BFLOAT = 1, 4
_KINDS = {0: "i", _UNSIGNED: "u", 2: "f", 5: "c", 6: "b"}


class _Tensor(ctypes.Structure):
    """A legacy capsule's structure starts with this."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("type_code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def borrow(producer: Any, queue: Queue, home: Queue | None) -> DeviceView:
    """A view that is ready on the queue. `home` is the current queue of PyTorch or CuPy, for their arrays.

    The capsule is kept and never marked as used, so its own destructor calls the deleter.
    """
    try:
        capsule = producer.__dlpack__(stream=queue.stream, max_version=_VERSION)
    except TypeError:
        capsule = producer.__dlpack__(stream=queue.stream)
    tensor, flags = _contents(capsule)
    kind = _KINDS.get(tensor.type_code)
    if not (kind or _is_bfloat16(tensor)) or tensor.lanes != 1 or tensor.bits % 8:
        raise BufferError("NumPy has no such type")
    dtype = np.dtype(f"{kind}{tensor.bits // 8}") if kind else BFLOAT16
    shape = tensor.shape[: tensor.rank]
    steps = [step * dtype.itemsize for step in tensor.strides[: tensor.rank]] if tensor.strides else None
    address = (tensor.data or 0) + tensor.byte_offset
    # A legacy capsule cannot say that it is read-only, as JAX's are.
    is_writable = home is not None if flags is None else not flags & (_READ_ONLY | _IS_COPY)
    return DeviceView(queue, address, blank(shape, dtype, steps), Loan(producer, home, capsule), is_writable)


def in_host_memory(producer: Any) -> NDArray:
    """`np.from_dlpack`, which is shown a bfloat16 as the integer with its bits."""
    exporter = _AsIntegers(producer)
    array = np.from_dlpack(exporter)
    return array.view(BFLOAT16) if exporter.has_changed_type else array


class _AsIntegers:
    def __init__(self, producer: Any) -> None:
        self._producer, self.has_changed_type = producer, False

    def __dlpack__(self, /, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        if _is_bfloat16(tensor := _contents(capsule)[0]):
            tensor.type_code, self.has_changed_type = _UNSIGNED, True
        return capsule


def _is_bfloat16(tensor: _Tensor) -> bool:
    return (tensor.type_code, tensor.bits) == (_BFLOAT, 16)


def is_legacy(max_version: tuple[int, int] | None) -> bool:
    return max_version is None or max_version[0] < _VERSION[0]


def lend(view: DeviceView, ordinal: int, max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """NumPy makes the capsule, with a deleter that is safe on any thread. Its address is then changed."""
    # A stride may be negative only where it is never taken, and even there consumers need not see one.
    layout = blank(view.shape, view.dtype, [*map(abs, view.layout.strides)])
    dtype = np.dtype(np.uint16) if view.dtype == BFLOAT16 else view.dtype
    holder = array_at(layout.ctypes.data, view.shape, dtype, layout.strides, view.is_writable, view)
    capsule = holder.__dlpack__(max_version=max_version)
    tensor, flags = _contents(capsule)
    tensor.data, tensor.byte_offset, tensor.device_type, tensor.device_id = view.address, 0, CUDA, ordinal
    tensor.type_code = _BFLOAT if view.dtype == BFLOAT16 else tensor.type_code
    if is_copy and flags is not None:
        _Versioned.from_address(abi.capsule_pointer(capsule, _VERSIONED_NAME)).flags |= _IS_COPY
    return capsule


def _contents(capsule: object) -> tuple[_Tensor, int | None]:
    """The tensor, and the flags if it has any."""
    if abi.is_capsule(capsule, _LEGACY_NAME):
        return _Tensor.from_address(abi.capsule_pointer(capsule, _LEGACY_NAME)), None
    if not abi.is_capsule(capsule, _VERSIONED_NAME):
        raise BufferError("its `__dlpack__` did not give an unused DLPack capsule")
    managed = _Versioned.from_address(abi.capsule_pointer(capsule, _VERSIONED_NAME))
    if managed.major != _VERSION[0]:
        raise BufferError(f"its capsule is of DLPack {managed.major}, and looptc reads DLPack {_VERSION[0]}")
    return managed.tensor, managed.flags
