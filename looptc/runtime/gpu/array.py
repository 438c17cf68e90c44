"""A result that stays on the GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from looptc.errors import explain
from looptc.graph.nodes import DType, NDArray
from looptc.runtime.gpu import dlpack
from looptc.runtime.gpu.driver import DEFAULT_STREAM, Card
from looptc.runtime.gpu.streams import hand_over, is_current, working_on
from looptc.runtime.gpu.views import DeviceView

_NO_STREAM = -1
# XLA's kernels take no argument that is aligned less well.
_JAX_ALIGNMENT = 16


class DeviceArray:
    """An array in a GPU's memory. Pass it to a compiled function, or to any library's `from_dlpack`."""

    def __init__(self, view: DeviceView) -> None:
        assert isinstance(view.queue.device, Card)
        self._view, self._card = view, view.queue.device

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents, as for a NumPy array."""
        return self._view.shape

    @property
    def dtype(self) -> DType:
        """The elements' NumPy type."""
        return self._view.dtype

    def numpy(self) -> NDArray:
        """Waits for the GPU, and copies the array to the host."""
        with self._ready() as view:
            return view.downloaded()

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._card.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule that is ready for work on the consumer's `stream`, as the array API standard asks.

        With `copy=None`, it is of a copy only if the consumer cannot take the memory itself.
        """
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != (dlpack.CPU, 0) or copy is False:
                raise BufferError(f"{self!r} cannot be given to device {dl_device} without a copy")
            return self.numpy().__dlpack__(max_version=max_version)
        if stream is not None and (type(stream) is not int or stream < _NO_STREAM):
            raise ValueError(f"{stream!r} is not a CUDA stream")
        view, card, stream = self._view, self._card, stream or DEFAULT_STREAM
        obstacle = None if copy else _why_not_shared(view, card, stream, dlpack.is_legacy(max_version))
        if obstacle and copy is False:
            cause = f"{self!r} cannot be exported without a copy: {obstacle}"
            raise BufferError(explain(cause, "Leave out `copy=False`."))
        is_copy = bool(copy or obstacle)
        if is_copy:
            with self._ready() as source:
                view = source.copy()
            # Such a consumer orders its own work, and knows nothing of the copy.
            if stream == _NO_STREAM:
                card.wait(view.queue.stream)
        hand_over(card, view.owner, None if stream == _NO_STREAM else stream)
        return dlpack.lend(view, card.ordinal, max_version, is_copy)

    @contextmanager
    def _ready(self) -> Iterator[DeviceView]:
        with working_on(self._card, [self._view.owner]) as queue:
            yield replace(self._view, queue=queue)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(explain(f"{self!r} is not in the host's memory", "Copy it there with `.numpy()`."))

    def __bool__(self) -> NoReturn:
        self.__array__()

    def __reduce__(self) -> NoReturn:
        self.__array__()

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} on GPU {self._card.ordinal}>"


def _why_not_shared(view: DeviceView, card: Card, stream: int, is_legacy: bool) -> str | None:
    layout = view.layout
    if layout.size and any(n > 1 and step < 0 for n, step in zip(view.shape, layout.strides, strict=True)):
        return "it has a negative stride, on which PyTorch aborts"
    if not view.is_aligned:
        return "its elements' addresses are not multiples of their size"
    if not is_legacy:
        return None
    if not view.is_writable:
        return "it is read-only, which a capsule from before DLPack 1.0 cannot say"
    # JAX asks for such a capsule on a stream of its own. Old releases of PyTorch and CuPy may write to one.
    suits_jax = layout.flags.c_contiguous and not view.address % _JAX_ALIGNMENT
    if suits_jax or stream in (_NO_STREAM, DEFAULT_STREAM) or is_current(card, stream):
        return None
    return f"JAX needs C order, at a multiple of {_JAX_ALIGNMENT} bytes"


def view_of(array: DeviceArray) -> DeviceView:
    return array._view
