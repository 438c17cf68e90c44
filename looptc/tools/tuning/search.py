"""A local search over the scheduler's preferences, against the clock."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from looptc.schedule.analysis.choices import choices_of
from looptc.schedule.preferences import AnyPreferences

# The rest of the budget is kept for the final.
_SEARCH_SHARE = 0.85
_FINALISTS = 4
_HEAT_ROUNDS = 3
_FINAL_ROUNDS = 15
# A smaller gain is as likely to be noise, so the leader stays.
_CLEAR_GAIN = 0.98
# Noise does not explain a candidate this much slower than the leader, so it gets no more rounds.
_HOPELESS = 2.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """`consulted` names the preferences that shaped it. `time` gives a call's seconds, measured afresh."""

    preferences: AnyPreferences
    consulted: Collection[str]
    time: Callable[[], float]


class Search:
    """Changes one preference of the leader at a time, and moves on from whichever candidate is faster.

    `build` gives None for preferences that lead to a wrong schedule, or to one that was tried already.
    """

    def __init__(self, start: Candidate, build: Callable[[AnyPreferences], Candidate | None]) -> None:
        self._start = self._leader = start
        self._build = build
        self._tried = {start.preferences}
        # Times as shares of the start's. Each was taken beside the leader's, so a slow spell cancels out.
        self._shares = {start: 1.0}

    @property
    def speedup(self) -> float:
        return 1 / self._shares[self._leader]

    def run(self, deadline: float, report: Callable[[], object]) -> AnyPreferences | None:
        """The winner, or None if time ran out before there was anything to compare."""
        now = perf_counter()
        search_deadline, longest_step = now + (deadline - now) * _SEARCH_SHARE, 0.0
        while (preferences := self._next()) is not None:
            began = perf_counter()
            if began + longest_step >= search_deadline:
                return self._final(deadline) if len(self._shares) > 1 else None
            self._tried.add(preferences)
            if (candidate := self._build(preferences)) is not None:
                self._challenge(candidate, search_deadline)
            longest_step = max(longest_step, perf_counter() - began)
            report()
        return self._final(deadline)

    def _next(self) -> AnyPreferences | None:
        # Two changes may pay only together, so the runner-up's neighbours follow the leader's.
        origins = [self._leader, *self._ranking()[:2]]
        return next((p for origin in origins for p in _neighbours(origin) if p not in self._tried), None)

    def _ranking(self) -> list[Candidate]:
        return sorted(self._shares, key=self._shares.__getitem__)

    def _challenge(self, candidate: Candidate, deadline: float) -> None:
        _, share = _race([self._leader, candidate], _HEAT_ROUNDS, deadline)
        self._shares[candidate] = share * self._shares[self._leader]
        if share < _CLEAR_GAIN:
            self._leader = candidate
        # Only possible finalists keep their code.
        kept = [self._start, self._leader, *self._ranking()[:_FINALISTS]]
        self._shares = {each: self._shares[each] for each in kept}

    def _final(self, deadline: float) -> AnyPreferences:
        """The best of many is partly the luckiest, so the finalists are timed again from nothing."""
        finalists = list(self._shares)
        if len(finalists) > 1:
            self._shares = dict(zip(finalists, _race(finalists, _FINAL_ROUNDS, deadline), strict=True))
            best = self._ranking()[0]
            self._leader = best if self._shares[best] < _CLEAR_GAIN else self._start
        return self._leader.preferences


def _neighbours(candidate: Candidate) -> Iterator[AnyPreferences]:
    """The preferences that differ in one choice, with every small change before any large one."""
    changes: list[tuple[int, dict[str, Any]]] = []
    for name, values in choices_of(candidate.preferences).items():
        if name in candidate.consulted:
            here = values.index(getattr(candidate.preferences, name))
            changes += [(abs(at - here), {name: value}) for at, value in enumerate(values) if at != here]
    for _, change in sorted(changes, key=lambda pair: pair[0]):
        yield replace(candidate.preferences, **change)


def _race(candidates: Sequence[Candidate], rounds: int, deadline: float) -> list[float]:
    """Each one's time as a share of the first's: the median over rounds in which they take turns."""
    shares: list[list[float]] = []
    # Alternate directions, so that none always runs in the same one's wake.
    for order in itertools.islice(itertools.cycle([candidates, candidates[::-1]]), rounds):
        began = perf_counter()
        times = {candidate: candidate.time() for candidate in order}
        shares.append([times[candidate] / times[candidates[0]] for candidate in candidates])
        decided = len(shares) > 1 and all(min(row[1:]) > _HOPELESS for row in shares)
        if decided or 2 * perf_counter() - began > deadline:
            break
    return [statistics.median(column) for column in zip(*shares, strict=True)]
