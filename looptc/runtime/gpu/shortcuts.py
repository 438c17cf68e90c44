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
from looptc.runtime.gpu.replay import Replay
from looptc.runtime.gpu.streams import PER_THREAD_STREAM, home_queue
from looptc.runtime.gpu.views import Allocation, DeviceView
from looptc.runtime.signature import FloatArgument, Trace
from looptc.support.recent import Recent
from looptc.targets.gpu import VECTOR_BYTES

_MOST_KINDS = 256
_FLOAT, _BITS = struct.Struct("d"), struct.Struct("Q")


@dataclass(frozen=True)
class Shortcut:
    """`positions` are those of the replay's inputs among the leaves, and `layouts` describe its outputs."""

    card: Card
    replay: Replay
    positions: Sequence[int]
    layouts: Sequence[NDArray]


class Shortcuts:
    """`prepare` takes the general path's checks. It gives None for leaves that must go that way."""

    def __init__(self, trace: Trace, prepare: Callable[[Sequence[Any]], Shortcut | None]) -> None:
        self._returns_tuple, self._prepare = trace.returns_tuple, prepare
        self._is_free = [isinstance(x, FloatArgument) and x.pinned is None for x in trace.arguments]
        self._known: Recent[object, Shortcut | None] = Recent(_MOST_KINDS)

    def __call__(self, *leaves: Any) -> Any:
        if len(leaves) != len(self._is_free):
            return NotImplemented
        kinds: list[object] = []
        words, arrays = [], []
        for leaf, is_free in zip(leaves, self._is_free, strict=True):
            kind = type(leaf)
            if kind is float:
                word = _BITS.unpack(_FLOAT.pack(leaf))[0]
                kinds.append((kind, None if is_free else word))
            elif leaf is None or kind in (int, bool, str):
                word = 0
                kinds.append((kind, leaf))
            elif described := _described(leaf):
                word = described[0]
                kinds.append((kind, word % VECTOR_BYTES, described[1]))
                arrays.append(leaf)
            else:
                return NotImplemented
            words.append(word)
        shortcut = arrays and self._known.at_second_sight(tuple(kinds), lambda: self._prepare(leaves))
        return self._take(shortcut, arrays, words) if shortcut else NotImplemented

    def _take(self, shortcut: Shortcut, arrays: Sequence[Any], words: Sequence[int]) -> Any:
        """With arrays on several streams, the general path orders them."""
        card = shortcut.card
        one_of_each = {id(x) if type(x) is DeviceArray else type(x): x for x in arrays}.values()
        queue, *others = [
            view_of(x).owner.queue if type(x) is DeviceArray else home_queue(card, x) for x in one_of_each
        ]
        if queue is None or queue.stream == PER_THREAD_STREAM or any(other != queue for other in others):
            return NotImplemented
        card.require_same_process()
        addresses = shortcut.replay(queue.stream, [words[k] for k in shortcut.positions])
        results = [
            DeviceArray(DeviceView(queue, address, layout, Allocation(queue, address)))
            for address, layout in zip(addresses, shortcut.layouts, strict=True)
        ]
        return tuple(results) if self._returns_tuple else results[0]


def _described(leaf: Any) -> tuple[int, object] | None:
    """The address of an array on a GPU, and all else about it that the general path looks at."""
    kind = type(leaf)
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and kind in (torch.Tensor, torch.nn.Parameter):
        if not leaf.is_cuda or leaf.layout is not torch.strided or leaf.is_nested:
            return None
        flags = leaf.requires_grad, leaf.is_neg(), leaf.is_conj()
        return leaf.data_ptr(), (leaf.shape, leaf.stride(), leaf.dtype, leaf.get_device(), flags)
    if cupy and kind is cupy.ndarray:
        return leaf.data.ptr, (leaf.shape, leaf.strides, leaf.dtype, leaf.data.device_id)
    if kind is DeviceArray:
        view = view_of(leaf)
        if type(view.owner) is Allocation and not view.owner.is_shared:
            return view.address, (
                view.layout.shape,
                view.layout.strides,
                view.layout.dtype,
                view.queue.device,
            )
    return None
