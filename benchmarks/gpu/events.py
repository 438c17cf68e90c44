"""Times work with the card's own events."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from benchmarks.timing import SelfTimed, round_seconds
from looptc.runtime.gpu.driver import DEFAULT_STREAM, current_card
from looptc.runtime.gpu.views import Allocation, Queue

# Calls between two events. The host queues each while the card runs the one before.
BATCH = 20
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
        self._card = current_card()

    def __call__(self) -> Any:
        self._finish(result := self._call())
        self._card.wait(DEFAULT_STREAM)
        return result

    def verdict(self) -> tuple[str | None, int]:
        return self._judge(self())

    def seconds(self) -> float:
        def batch() -> None:
            for _ in range(BATCH - 1):
                self._call()
            self._finish(self._call())

        return self._card.seconds_of(batch, DEFAULT_STREAM) / BATCH


def copy_bandwidth(seconds: float) -> float:
    """The bytes that the driver's copy within the card reads and writes in a second."""
    card = current_card()
    source, target = (Allocation.of(Queue(card, DEFAULT_STREAM), COPIED_BYTES) for _ in range(2))

    def copy() -> None:
        card.call("cuMemcpyDtoDAsync", target.address, source.address, COPIED_BYTES, DEFAULT_STREAM)

    return 2 * COPIED_BYTES / round_seconds(OnCard(copy, lambda _: (None, 0)), seconds)
