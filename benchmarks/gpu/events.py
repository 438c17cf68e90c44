"""Times work with the card's own events."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from benchmarks.timing import SelfTimed, round_seconds
from looptc.runtime.gpu.driver import DEFAULT_STREAM, current_card
from looptc.runtime.gpu.views import Allocation, Queue

# Calls between two events. The host queues each while the card runs the one before.
BATCH = 20
# A batch of slow calls ends about here. The host's share of its first call is then already lost in it.
_BATCH_SECONDS = 0.02
# Many times any card's cache.
COPIED_BYTES = 512 << 20


class OnCard(SelfTimed):
    """A call that works on the default stream. An engine with streams of its own gives `finish`, to wait."""

    def __init__(
        self,
        call: Callable[[], Any],
        judge: Callable[[Any], tuple[str | None, int]],
        finish: Callable[[Any], object] = lambda result: None,
    ) -> None:
        self._call, self._judge, self._finish = call, judge, finish
        self._card, self._calls = current_card(), 1

    def __call__(self) -> Any:
        self._finish(result := self._call())
        self._card.wait(DEFAULT_STREAM)
        return result

    def verdict(self) -> tuple[str | None, int]:
        return self._judge(self())

    def seconds(self) -> float:
        def batch() -> None:
            for _ in range(self._calls - 1):
                self._call()
            self._finish(self._call())

        seconds = self._card.seconds_of(batch, DEFAULT_STREAM) / self._calls
        self._calls = BATCH if seconds * BATCH <= _BATCH_SECONDS else math.ceil(_BATCH_SECONDS / seconds)
        return seconds


def copy_bandwidth(seconds: float) -> float:
    """The bytes that the driver's copy within the card reads and writes in a second."""
    card = current_card()
    source, target = (Allocation.of(Queue(card, DEFAULT_STREAM), COPIED_BYTES) for _ in range(2))

    def copy() -> None:
        card.call("cuMemcpyDtoDAsync", target.address, source.address, COPIED_BYTES, DEFAULT_STREAM)

    return 2 * COPIED_BYTES / round_seconds(OnCard(copy, lambda _: (None, 0)), seconds)
