"""Times compiled code on a GPU, with the user's arguments kept on the card."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from looptc.graph.nodes import NDArray
from looptc.runtime.gpu.array import DeviceArray
from looptc.runtime.gpu.driver import DEFAULT_STREAM, Card, current_card
from looptc.runtime.gpu.views import DeviceView, Queue
from looptc.runtime.layouts import array_at, blank, copied_as_laid_out
from looptc.runtime.signature import ArrayArgument, Trace
from looptc.runtime.tensors import with_tensors
from looptc.support.pytrees import flatten
from looptc.tools.tuning.bench import Bench

# A turn's first calls are not timed, since the later ones are replays of them.
_COLD_CALLS, _TIMED_CALLS = 3, 5


class CardBench(Bench):
    """Answers come from copies of the arguments on the host, and times from copies on the card."""

    def __init__(self, trace: Trace, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        leaves, structure = flatten(args, kwargs)
        cards: list[Card] = []

        def download(arrays: Sequence[Any], written: set[int]) -> Iterator[Any]:
            views = [view for view in arrays if isinstance(view, DeviceView)]
            cards.extend(view.queue.device for view in views if isinstance(view.queue.device, Card))
            # A list's arrays would come back as tensors.
            return iter([_on_host(x) if isinstance(x, DeviceView) else x for x in arrays])

        leaves = [*with_tensors(download, leaves, lambda: [x.name for x in trace.arguments])]
        call: Any = structure.unflatten(leaves)
        super().__init__(trace, *call)
        self._card = cards[0] if cards else current_card()
        queue = Queue(self._card, DEFAULT_STREAM)
        self._written: list[tuple[DeviceView, DeviceView]] = []
        for position, (argument, leaf) in enumerate(zip(trace.arguments, leaves, strict=False)):
            if isinstance(leaf, np.ndarray) and isinstance(argument, ArrayArgument):
                view = _on_card(queue, leaf)
                leaves[position] = DeviceArray(view)
                self._written += [(view, view.copy())] if argument.written else []
        self._call: Any = structure.unflatten(leaves)

    def seconds(self, compiled: Callable[..., Any]) -> float:
        args, kwargs = self._call
        times = []
        for _ in range(_COLD_CALLS + _TIMED_CALLS):
            for view, original in self._written:
                view[...] = original
            times.append(self._card.seconds_of(lambda: compiled(*args, **kwargs), DEFAULT_STREAM))
        return statistics.median_low(times[_COLD_CALLS:])


def _on_card(queue: Queue, array: NDArray) -> DeviceView:
    """With the same strides, and so with the gaps between its elements."""
    if array.flags.c_contiguous:
        return DeviceView.uploaded(queue, array)
    low, high = byte_bounds(array)
    span = DeviceView.uploaded(queue, array_at(low, [high - low], np.dtype(np.uint8), [1], False, array))
    layout = blank(array.shape, array.dtype, array.strides)
    return DeviceView(queue, span.address + array.ctypes.data - low, layout, span.owner)


def _on_host(view: DeviceView) -> NDArray:
    """With the same strides."""
    (array,) = copied_as_laid_out([view.layout])
    array.flags.writeable = True
    array[...] = view.downloaded()
    return array
