"""The loops of two schedules side by side, with the lines that differ marked."""

from __future__ import annotations

from itertools import zip_longest

from looptc.ir.loops import LoopProgram
from looptc.tools.view.differences import matched, signed_html
from looptc.tools.view.excerpts import first_lines
from looptc.tools.view.markup import card, counted, tag
from looptc.tools.view.text import Line

_MARKS = {"equal": " ", "replace": "|", "delete": "<", "insert": ">"}


class ScheduleComparison:
    """What `Schedule.compare` returns. In a terminal, the mark between the columns is as `diff -y` has it."""

    def __init__(self, left: LoopProgram, right: LoopProgram) -> None:
        self._name = " and ".join(dict.fromkeys([left.name, right.name]))
        self._rows: list[tuple[Line | None, str, Line | None]] = []
        for action, old, new in matched(first_lines(left), first_lines(right)):
            for one, other in zip_longest(old, new):
                mark = _MARKS["insert" if one is None else "delete" if other is None else action]
                self._rows.append((one, mark, other))

    def __repr__(self) -> str:
        width = max(len(str(left or "")) for left, _, _ in self._rows)
        rows = (f"{left or ''!s:{width}} {mark} {right or ''}" for left, mark, right in self._rows)
        return "\n".join(row.rstrip() for row in rows)

    def _repr_html_(self) -> str:
        cells = [
            tag("div") if line is None else signed_html(" " if mark == " " else sign, line)
            for left, mark, right in self._rows
            for sign, line in (("-", left), ("+", right))
        ]
        differing = counted(sum(mark != " " for _, mark, _ in self._rows), "different line")
        return card(self._name, "two schedules", [differing], tag("div.code.columns", cells))
