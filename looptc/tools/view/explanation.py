"""What `explain` gives: source lines, each with where it runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from looptc.errors import Location
from looptc.tools.view.markup import card, counted, prose, table, tag

# A line that holds no statement, or that no call has reached, has none.
Mark: TypeAlias = Literal["native", "library", "Python", ""]

_COLOURS = {"native": "green", "library": "blue", "Python": "amber"}


@dataclass(frozen=True)
class MarkedLine:
    where: Location
    text: str
    mark: Mark
    reason: str = ""


@dataclass(frozen=True, repr=False)
class Explanation:
    """`lines` has the function's own, and then those of each helper that Python calls."""

    name: str
    lines: tuple[MarkedLine, ...]

    @property
    def is_native(self) -> bool:
        """Whether no part runs in Python."""
        return all(line.mark != "Python" for line in self.lines)

    def __repr__(self) -> str:
        rows, width = [], max(len(str(line.where.line)) for line in self.lines)
        for before, line in zip((None, *self.lines), self.lines, strict=False):
            rows += [""] * (
                before is not None and line.where != Location(before.where.file, before.where.line + 1)
            )
            rows.append(f"{line.where.line:{width}} {line.mark:7} {line.text}".rstrip())
            indent = len(line.text) - len(line.text.lstrip())
            rows += [f"{'':{width + 9 + indent}}^ {line.reason}"] * bool(line.reason)
        return "\n".join(rows)

    def _repr_html_(self) -> str:
        rows = [
            [
                str(line.where.line),
                line.mark and tag(f"span.badge.{_COLOURS[line.mark]}", line.mark),
                tag("span.mono", line.text, style="white-space:pre"),
                prose(line.reason),
            ]
            for line in self.lines
        ]
        in_python = sum(line.mark == "Python" for line in self.lines)
        facts = [f"{counted(in_python, 'line')} in Python" if in_python else "wholly native"]
        return card(self.name, "explanation", facts, table(["line", "runs", "source", "why"], rows, ["line"]))
