"""A list from outside whose length has changed between calls, as that of a history does.

Guards on all its items would fail at every call. So it is first tried as a list of which only the length and
some items are read. Any other use is refused, and the next attempt has the whole list.
"""

from __future__ import annotations

import operator
from typing import Any

from looptc.frontend.python.changes import refuse_effect
from looptc.frontend.python.objects import Instance, Wrapper, stand_in_class
from looptc.frontend.python.state import Place
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons

READ_IN_PART = "lists are read in part"


class GrowingList(stand_in_class(list, Instance)):  # type: ignore[misc]
    def __getitem__(self, index: Any) -> Any:
        real, capture, place = self._looptc_real, self._looptc_capture, self._looptc_place
        # A `TypeError` of Python's own, as for a slice, is one that the traced code could catch.
        index = operator.index(index) if hasattr(type(index), "__index__") else None
        if index is None or not -len(real) <= index < len(real):
            refuse_effect(f"this subscript of `{place.label}`")
        capture.reads.require(place, f"len({{0}}) > {max(index, ~index)}")
        return capture.wrap(real[index], capture.reads.item(place, index))

    def __len__(self) -> int:
        """For C code, which may take a refusal to mean that there is no length."""
        self._looptc_capture.reads.require(self._looptc_place, f"len({{0}}) == {len(self._looptc_real)}")
        return len(self._looptc_real)

    def _looptc_length(self) -> Any:
        capture = self._looptc_capture
        return capture.wrap(len(self._looptc_real), _length_at(capture, self._looptc_place))

    def __bool__(self) -> bool:
        self._looptc_capture.reads.require(self._looptc_place, "{0}" if self._looptc_real else "not {0}")
        return bool(self._looptc_real)


def growing_list(real: list[Any], capture: Wrapper, place: Place) -> GrowingList | None:
    """None where the whole list is to be read."""
    lessons = current().part(Lessons)
    has_grown = capture.reads.has_changed(_length_at(capture, place), len(real))
    if not has_grown or lessons.recall(READ_IN_PART) is False:
        return None
    lessons.note(READ_IN_PART, True)
    return GrowingList(real, capture, place)


def length_of(growing: GrowingList) -> Any:
    return growing._looptc_length()


def _length_at(capture: Wrapper, place: Place) -> Place:
    return Place(f"len({capture.reads.variable(place)})", f"len({place.label})")
