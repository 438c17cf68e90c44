"""A line for each trial, and the counts over all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.outside.trial import SLOW_CALL_SECONDS, Verdict

_SLOWEST_SHOWN = 8


class Row(NamedTuple):
    name: str
    verdict: Verdict

    def __str__(self) -> str:
        verdict = self.verdict
        seconds = f"{verdict.seconds:5.1f} s" if verdict.seconds else ""
        slow = "SLOW" if verdict.seconds > SLOW_CALL_SECONDS else ""
        return f"{verdict.status:14} {seconds:7} {slow:4} {self.name}  {verdict.cause}".rstrip()


def summary(rows: Sequence[Row]) -> str:
    statuses = Counter(row.verdict.status for row in rows)
    reasons = Counter(sorted(verdict.cause for _, verdict in rows if verdict.is_sound and verdict.cause))
    theirs = Counter(row.verdict.status for row in rows if row.verdict.is_under_numba)
    sections = {
        "First reasons for Python, or for a refusal": [
            f"{count:3} {reason}" for reason, count in reasons.most_common()
        ],
        "Slowest calls": sorted(rows, key=lambda row: -row.verdict.seconds)[:_SLOWEST_SHOWN],
        "Failures": [row for row in rows if row.verdict.is_failure],
        "Of those that their authors compile with Numba": [_counted(theirs)] if theirs else [],
        "Outcomes": [_counted(statuses)],
    }
    return "\n\n".join("\n".join([title, *map(str, lines)]) for title, lines in sections.items() if lines)


def _counted(statuses: Counter[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in statuses.most_common())
