"""A line for each trial, and the counts over all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.outside.trial import SLOW_COMPILE_SECONDS, Verdict

MODES = {"static": False, "dynamic": True}
_SLOWEST_SHOWN = 8


class Row(NamedTuple):
    name: str
    mode: str
    verdict: Verdict

    def __str__(self) -> str:
        verdict = self.verdict
        seconds = f"{verdict.compile_seconds:5.1f} s" if verdict.compile_seconds else ""
        slow = "SLOW" if verdict.compile_seconds > SLOW_COMPILE_SECONDS else ""
        return f"{verdict.status:14} {seconds:7} {slow:4} {self.mode:7} {self.name}  {verdict.cause}".rstrip()


def summary(rows: Sequence[Row]) -> str:
    counts = []
    for mode in MODES:
        statuses = Counter(row.verdict.status for row in rows if row.mode == mode)
        counts.append(
            f"{mode}: " + ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        )
    refusals = {(row.name, row.verdict.cause) for row in rows if row.verdict.status == "refused"}
    causes = Counter(sorted(cause for _, cause in refusals))
    sections = {
        "Functions refused, by cause": [f"{count:3} {cause}" for cause, count in causes.most_common()],
        "Slowest compiles": sorted(rows, key=lambda row: -row.verdict.compile_seconds)[:_SLOWEST_SHOWN],
        "Failures": [row for row in rows if row.verdict.is_failure],
        "Outcomes": counts,
    }
    return "\n\n".join("\n".join([title, *map(str, lines)]) for title, lines in sections.items() if lines)
