"""Turns preferences into checked candidates, and runs the search over them under a progress bar."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from numbers import Real
from time import perf_counter
from typing import Any

from tqdm import tqdm

from looptc.errors import LimitError, ScheduleError, explain
from looptc.pipeline import Compilation, load
from looptc.runtime.executable import Executable
from looptc.schedule.preferences import AnyPreferences
from looptc.schedule.steps import History
from looptc.tools.scales import Scale
from looptc.tools.tuning.agreement import agrees, rounding_allowance
from looptc.tools.tuning.bench import Bench
from looptc.tools.tuning.card_bench import CardBench
from looptc.tools.tuning.search import Candidate, Search


def tuned(
    compilation: Compilation, args: Sequence[Any], kwargs: Mapping[str, Any], seconds: float
) -> Compilation:
    """With the winner for these sizes as its choice, which is remembered as the latest."""
    if isinstance(seconds, bool) or not (isinstance(seconds, Real) and 0 < float(seconds) < math.inf):
        raise ValueError(explain(f"`seconds` is {seconds!r}", "It must be a finite number above 0."))
    if compilation.target.name == "cuda-sim":
        cause = "the simulator keeps no time, so its schedules cannot be tuned"
        raise ValueError(explain(cause, 'Use the target "cuda", or edit its `auto_schedule()` by hand.'))
    winners, bench = compilation.winners, CardBench if compilation.target.is_gpu else Bench
    winner = winners.at((args, kwargs)) or find_winner(
        compilation, bench(compilation.trace, args, kwargs), float(seconds)
    )
    if winner is not None:
        winners.remember((args, kwargs), winner)
    return replace(compilation, choice=winner)


def find_winner(compilation: Compilation, bench: Bench, seconds: float) -> AnyPreferences | None:
    """The fastest preferences that give the answer of the plain loops. None if nothing could be compared."""
    loops = compilation.lowered.loops
    began = perf_counter()
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    # With `disable=None`, the bar shows only on a terminal.
    with tqdm(desc=f"tuning {loops.name}", total=1.0, bar_format=layout, disable=None, leave=False) as bar:
        builder = _CandidateBuilder(compilation, bench)
        winner = None
        if (start := builder.build(builder.defaults)) is not None:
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
        warnings.warn(explain(cause, advice), RuntimeWarning, stacklevel=4)
    return winner


class _CandidateBuilder:
    def __init__(self, compilation: Compilation, bench: Bench) -> None:
        plain = compilation.lowered.loops
        self._compilation, self._bench, self._allowance = compilation, bench, rounding_allowance(plain)
        self.defaults = compilation.winners.defaults
        # One thread of a GPU would take hours over the plain loops, so the automatic schedule stands in.
        reference = self.defaults if compilation.target.is_gpu else History.of(plain)
        self._references = [bench.answer(self._load(reference))]
        self._scales: list[Scale] = [0.0] * len(self._references[0])
        self.scripts: set[str] = set()
        self.wrong: list[AnyPreferences] = []

    def _load(self, choice: History | AnyPreferences) -> Executable:
        return load(replace(self._compilation, choice=choice), self._compilation.target).executable

    def build(self, preferences: AnyPreferences) -> Candidate | None:
        is_automatic = preferences == self.defaults
        consulted: set[str] = set()
        try:
            history = replace(self._compilation, choice=_watched(preferences, consulted)).history
            if history.script in self.scripts:
                return None
            self.scripts.add(history.script)
            # A GPU schedules again for sizes that are aligned.
            compiled = self._load(preferences if self._compilation.target.is_gpu else history)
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


def _watched(preferences: AnyPreferences, consulted: set[str]) -> AnyPreferences:
    """A copy that notes which fields are read. Changing any other would give the same schedule again."""

    def note(self: object, name: str) -> Any:
        consulted.add(name)
        return object.__getattribute__(self, name)

    watched: AnyPreferences = type("Watched", (type(preferences),), {"__getattribute__": note})(
        **asdict(preferences)
    )
    return watched
