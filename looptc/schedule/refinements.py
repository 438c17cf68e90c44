"""Primitives that change neither the loops nor their order."""

from __future__ import annotations

from looptc.schedule import arguments
from looptc.schedule.precision import widen
from looptc.schedule.prefetch import prefetch
from looptc.schedule.steps import Steps, _call


class Refinements(Steps):
    def widen(self, block: str) -> None:
        """`s: float32; s += x` becomes `s: float64; s += float64(x)`, and `s` is rounded when it is read."""
        self._apply(_call("widen", block), lambda draft: widen(draft, block))

    def prefetch(self, array: object, at: str, ahead: str) -> str:
        """While loop `at` walks along a row, fetches the row of `array` for the next iteration of `ahead`.

        It is only a hint to the processor, and never faults. Returns the new block.
        """
        name = arguments.array_name(array)
        return self._apply(_call("prefetch", name, at, ahead), lambda draft: prefetch(draft, name, at, ahead))
