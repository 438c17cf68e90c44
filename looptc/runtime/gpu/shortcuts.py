"""The entry for a call that is like an earlier one: it reads the arguments' addresses, and replays.

DLPack costs tens of microseconds for each array. So the general path checks the first calls with some types,
shapes and strides, and later ones only compare those, through the libraries' own attributes.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from looptc.graph.nodes import NDArray
from looptc.runtime.gpu.array import DeviceArray, view_of
from looptc.runtime.gpu.driver import Card
from looptc.runtime.gpu.replay import LaunchReplay
from looptc.runtime.gpu.streams import PER_THREAD_STREAM, home_queue
from looptc.runtime.gpu.views import Allocation, DeviceView, Queue
from looptc.runtime.pytorch import is_torch_tensor
from looptc.runtime.results import Fixed, FromOutput
from looptc.runtime.signature import FloatArgument, Trace
from looptc.runtime.tensors import report_write
from looptc.support.recent import Recent
from looptc.targets.gpu import VECTOR_BYTES

_MOST_KINDS = 256
_FLOAT, _BITS = struct.Struct("d"), struct.Struct("Q")
_PLAIN = frozenset([type(None), int, bool, str])


@dataclass(frozen=True)
class Shortcut:
    """`positions` are those of the replay's inputs among the leaves, and `layouts` describe its outputs.

    `spans` has the bytes that each array reaches from its address, by its position.
    """

    card: Card
    replay: LaunchReplay
    positions: Sequence[int]
    layouts: Sequence[NDArray]
    spans: dict[int, tuple[int, int]]


def has_shortcuts(trace: Trace) -> bool:
    """Whether the kernels do all the work, with no view to take, number to read or array to copy back."""
    finish = trace.finish
    recipes = finish.recipes if finish else ()
    is_plain = all(
        isinstance(x, Fixed) or (isinstance(x, FromOutput) and not x.is_python_number) for x in recipes
    )
    return is_plain and not (trace.tests_identity or (finish and finish.written))


class Shortcuts:
    """`prepare` takes the general path's checks. It gives None for leaves that must go that way."""

    def __init__(
        self, trace: Trace, written: set[int], prepare: Callable[[Sequence[Any]], Shortcut | None]
    ) -> None:
        self._trace, self._written, self._prepare = trace, written, prepare
        self._is_free = [isinstance(x, FloatArgument) and x.pinned is None for x in trace.arguments]
        self._known: Recent[object, Shortcut | None] = Recent(_MOST_KINDS)

    def __call__(self, *leaves: Any) -> Any:
        if len(leaves) != len(self._is_free):
            return NotImplemented
        kinds: list[object] = []
        words: list[int] = []
        for leaf in leaves:
            kind = type(leaf)
            if kind is float:
                word = _BITS.unpack(_FLOAT.pack(leaf))[0]
                kinds += kind, None if self._is_free[len(words)] else word
            elif kind in _PLAIN:
                word = 0
                kinds += kind, leaf
            elif described := _described(leaf, kind):
                word, details = described
                kinds += kind, word % VECTOR_BYTES, details
            else:
                return NotImplemented
            words.append(word)
        shortcut = self._known.at_second_sight(tuple(kinds), self._prepare, leaves)
        if shortcut is None or (queue := _only_queue(shortcut, leaves)) is None:
            return NotImplemented
        if self._written and _may_overlap(shortcut, self._written, words):
            return NotImplemented
        try:
            addresses = shortcut.replay(queue.stream, [words[k] for k in shortcut.positions])
        finally:
            for position in self._written:
                report_write(leaves[position])
        results = []
        for address, layout in zip(addresses, shortcut.layouts, strict=True):
            results.append(DeviceArray(DeviceView(queue, address, layout, Allocation(queue, address))))
        if any(map(is_torch_tensor, leaves)):
            results = [*map(sys.modules["torch"].from_dlpack, results)]
        return self._trace.result_of(leaves, results)


def _described(leaf: Any, kind: type) -> tuple[int, object] | None:
    """The address of an array on a GPU, and all else about it that the general path looks at."""
    if kind is DeviceArray:
        view = view_of(leaf)
        if type(view.owner) is not Allocation or view.owner.is_shared:
            return None
        layout = view.layout
        return view.address, (layout.shape, layout.strides, layout.dtype, view.is_writable, view.queue.device)
    torch = sys.modules.get("torch")
    if torch and (kind is torch.Tensor or kind is torch.nn.Parameter):
        if not leaf.is_cuda or leaf.layout is not torch.strided or leaf.is_nested:
            return None
        flags = leaf.requires_grad and torch.is_grad_enabled(), leaf.is_neg(), leaf.is_conj()
        return leaf.data_ptr(), (leaf.shape, leaf.stride(), leaf.dtype, leaf.get_device(), flags)
    cupy = sys.modules.get("cupy")
    if cupy and kind is cupy.ndarray:
        return leaf.data.ptr, (leaf.shape, leaf.strides, leaf.dtype, leaf.data.device_id)
    return None


def _only_queue(shortcut: Shortcut, leaves: Sequence[Any]) -> Queue | None:
    """None if the arrays are on several streams, which the general path then orders."""
    only = asked = None
    for position in shortcut.spans:
        array = leaves[position]
        if type(array) is asked:
            continue
        if type(array) is DeviceArray:
            queue = view_of(array).owner.queue
        else:
            queue, asked = home_queue(shortcut.card, array), type(array)
        if queue is None or queue.stream == PER_THREAD_STREAM or (only and queue.stream != only.stream):
            return None
        only = only or queue
    return only


def _may_overlap(shortcut: Shortcut, written: set[int], words: Sequence[int]) -> bool:
    for one in written:
        low, high = shortcut.spans[one]
        for other, (other_low, other_high) in shortcut.spans.items():
            if other != one and other_low - high < words[one] - words[other] < other_high - low:
                return True
    return False
