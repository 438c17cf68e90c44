"""Turns preferences into checked candidates, and runs the search over them under a progress bar."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from time import perf_counter
from typing import Any, Protocol

from tqdm import tqdm

from looptc.errors import LimitError, ScheduleError, explain
from looptc.ir.loops import LoopProgram
from looptc.schedule.cpu.preferences import Preferences
from looptc.tools.scales import Scale
from looptc.tools.tuning.agreement import agrees, rounding_allowance
from looptc.tools.tuning.bench import Bench
from looptc.tools.tuning.search import Candidate, Search


class Schedule(Protocol):
    def script(self) -> str: ...
    def compile(self) -> Callable[..., Any]: ...


def find_winner(
    loops: LoopProgram,
    plain: Schedule,
    schedule_with: Callable[[Preferences], Schedule],
    bench: Bench,
    seconds: float,
) -> Preferences | None:
    """The fastest preferences that give the answer of `plain`. None if nothing could be compared."""
    began = perf_counter()
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    # With `disable=None`, the bar shows only on a terminal.
    with tqdm(desc=f"tuning {loops.name}", total=1.0, bar_format=layout, disable=None, leave=False) as bar:
        builder = _Builder(plain, schedule_with, bench, rounding_allowance(loops))
        winner = None
        if (start := builder.build(Preferences())) is not None:
            search = Search(start, builder.build)

            def report() -> None:
                bar.n = min(1.0, (perf_counter() - began) / seconds)
                bar.set_postfix_str(f"{len(builder.scripts)} schedules, best {search.speedup:.2f}x")

            winner = search.run(began + seconds, report)
    if builder.wrong:
        cause = (
            f"tuning `{loops.name}` passed over {len(builder.wrong)} of {len(builder.scripts)} schedules, "
            f"whose results differ from the plain loops'; the first had {builder.wrong[0]}"
        )
        advice = "Unless these arguments make the result very sensitive to rounding, looptc is at fault."
        warnings.warn(explain(cause, advice), RuntimeWarning, stacklevel=3)
    return winner


class _Builder:
    def __init__(
        self,
        plain: Schedule,
        schedule_with: Callable[[Preferences], Schedule],
        bench: Bench,
        allowance: float,
    ) -> None:
        self._schedule_with, self._bench, self._allowance = schedule_with, bench, allowance
        self._references = [bench.answer(plain.compile())]
        self._scales: list[Scale] = [0.0] * len(self._references[0])
        self.scripts: set[str] = set()
        self.wrong: list[Preferences] = []

    def build(self, preferences: Preferences) -> Candidate | None:
        is_automatic = preferences == Preferences()
        consulted: set[str] = set()
        try:
            schedule = self._schedule_with(_watched(preferences, consulted))
            if schedule.script() in self.scripts:
                return None
            self.scripts.add(schedule.script())
            compiled = schedule.compile()
        except (ScheduleError, LimitError):
            if is_automatic:
                raise
            return None
        answer = self._bench.answer(compiled)
        if is_automatic and self._allowance:
            # The plain loops may be too slow to run several times more.
            self._scales = self._bench.scales(compiled)
        if not any(agrees(answer, known, self._allowance, self._scales) for known in self._references):
            if not (is_automatic and self._allowance):
                self.wrong.append(preferences)
                return None
            # The plain loops keep running totals, which drift over a long sum. The blocked sums that
            # `compile` would use anyway do not, so they are a second reference.
            self._references.append(answer)
        return Candidate(preferences, consulted, partial(self._bench.seconds, compiled))


def _watched(preferences: Preferences, consulted: set[str]) -> Preferences:
    """A copy that notes which fields are read. Changing any other would give the same schedule again."""

    class Watched(Preferences):
        def __getattribute__(self, name: str) -> Any:
            consulted.add(name)
            return super().__getattribute__(name)

    return Watched(**asdict(preferences))
