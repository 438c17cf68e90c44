"""The little that a launch plan needs of a GPU. The CUDA driver and the simulator each provide it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from looptc.targets.gpu import Bytes, Dim3


class Device(Protocol):
    """Addresses and streams are ints. Work on one stream runs in order. Every failure is a `DeviceError`."""

    def allocate(self, size: int, stream: int) -> int:
        """Memory with unspecified contents, at a multiple of 256 bytes. `size` may be 0."""

    def free(self, address: int, stream: int) -> None:
        """Work that is already on the stream may still use the memory."""

    def clear(self, address: int, size: int, stream: int) -> None:
        """Writes zeros. `size` is a multiple of 4."""

    def copy_in(self, address: int, data: Bytes, stream: int) -> None:
        """`data` may be changed once this returns."""

    def copy_out(self, data: Bytes, address: int, stream: int) -> None:
        """Returns when the stream's work is done and `data` is filled."""

    def load(self, ptx: str) -> Any:
        """A module, which is unloaded when nothing refers to it."""

    def launch(
        self,
        module: Any,
        entry: str,
        grid: Dim3,
        block: Dim3,
        arguments: Sequence[int],
        stream: int,
        shared_bytes: int = 0,
    ) -> None:
        """Each of the kernel's parameters is a 64-bit integer."""
